"""From a value of --db to a database that a server may use."""

import re
import sys

import pytest

from runwatch.shared.errors import SetupError
from runwatch_server import admin
from runwatch_server.drivers import postgres_url
from runwatch_server.drivers.connect import connect as open_database
from runwatch_server.drivers.connect import migrate
from runwatch_server.sql.schema import VERSION_TABLE
from tests.replicas.faults import sessions
from tests.support.postgres import sql
from tests.support.servers import eventually, run_command


def prepare(db):
    with open_database(db, create=True) as database:
        migrate(database)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg", " POSTGRES"])
def test_each_spelling_of_the_url_works(postgres, scheme):
    db = postgres.create_database()
    prepare(db.replace("postgresql", scheme, 1))
    assert sql(db, "SELECT revision FROM counter") == [(0,)]


@pytest.mark.slow
def test_of_several_hosts_the_one_that_answers_is_used(postgres, closed_port):
    name = postgres.create_database().rpartition("/")[2]
    hosts = f"host=127.0.0.1:{closed_port}&host=127.0.0.1:{postgres.port}"
    prepare(f"postgresql://runwatch@/{name}?{hosts}")
    assert sql(postgres.url(name), "SELECT revision FROM counter") == [(0,)]


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch, closed_port):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SetupError, match=r"pip install 'runwatch\[postgres\]'"):
        prepare(f"postgresql://127.0.0.1:{closed_port}/runwatch")


@pytest.mark.slow
def test_replicas_that_migrate_at_the_same_moment_share_one_log(postgres, start_server, connect):
    db = postgres.create_database()
    with open_database(db, create=True) as database, database.for_operator() as connection:
        # Both find it empty, and are let go together.
        database.lock_schema(connection)
        servers = [start_server(db=db, wait=False) for _ in range(2)]
        eventually(lambda: len(sessions(db, "wait_event = 'advisory'")) == 2, 60)
        connection.rollback()
    a, b = (connect(server.wait_until_serving()) for server in servers)
    assert [a.create().revision, b.create().revision] == [1, 2]
    assert a.List().log_id == b.List().log_id
    assert sql(db, "SELECT count(*) FROM receipt_keys") == [(1,)]


@pytest.mark.slow
def test_a_server_refuses_a_database_from_a_newer_release(db):
    prepare(db)
    with open_database(db, create=False) as database, database.for_operator() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = 'future'")
    refused = run_command("serve", "--db", db, "--listen", "127.0.0.1:0", check=False)
    assert refused.returncode != 0
    assert "newer release" in refused.stderr
    with pytest.raises(SetupError, match="newer release"):
        admin.mark_restored(db)


def test_another_programs_database_is_left_alone(db):
    with open_database(db, create=True) as database, database.for_operator() as connection:
        connection.exec_driver_sql("CREATE TABLE events (what text)")
    with pytest.raises(SetupError, match="another program's table 'events'"):
        prepare(db)
    with pytest.raises(SetupError, match="not a Runwatch database"):
        admin.mark_restored(db)


@pytest.mark.slow
def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    sql(postgres.url(), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(SetupError, match="encoding LATIN1"):
        prepare(postgres.url("latin"))


@pytest.mark.slow
def test_a_read_only_database_such_as_a_standby_is_refused(postgres):
    db = postgres.create_database()
    prepare(db)
    sql(db, f"ALTER DATABASE {db.rpartition('/')[2]} SET default_transaction_read_only = on")
    with pytest.raises(SetupError, match="read-only"):
        prepare(db)


@pytest.mark.slow
def test_writes_are_flushed_whatever_the_databases_default(postgres):
    db = postgres.create_database()
    prepare(db)
    sql(db, f"ALTER DATABASE {db.rpartition('/')[2]} SET synchronous_commit = off")
    with open_database(db, create=False) as database, database.for_operator() as connection:
        database.session(connection).lock_counter()
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


@pytest.mark.slow
def test_a_session_that_a_pooler_left_listening_hoards_no_notifications(postgres):
    with (
        open_database(postgres.create_database(), create=True) as database,
        database.for_operator() as connection,
    ):
        connection.exec_driver_sql("LISTEN runwatch")
        connection.exec_driver_sql("NOTIFY runwatch")
        assert not connection.connection.driver_connection._notifies_backlog


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("u@a:5432,b:5433/d", {"user": "u", "host": "a,b", "port": "5432,5433", "dbname": "d"}),
        ("[::1]:1,[::2]:2/d", {"host": "::1,::2", "port": "1,2", "dbname": "d"}),
        ("u@%2Fsocket%2Fdir/d", {"user": "u", "host": "/socket/dir", "dbname": "d"}),
        ("/d?host=/socket/dir", {"host": "/socket/dir", "dbname": "d"}),
        ("h:1/d?user=a@b", {"host": "h", "port": "1", "dbname": "d", "user": "a@b"}),
        ("h/d?password=a+b", {"host": "h", "dbname": "d", "password": "a+b"}),
        ("h/d?options=-c+x%3Dy", {"host": "h", "dbname": "d", "options": "-c x=y"}),
        ("u:a/b@h/d", {"user": "u", "password": "a/b", "host": "h", "dbname": "d"}),
        ("u:50%@h/d", {"user": "u", "password": "50%", "host": "h", "dbname": "d"}),
        ("/d?host=a:1&host=b:2", {"host": "a,b", "port": "1,2", "dbname": "d"}),
    ],
)
def test_every_url_of_libpq_is_read_and_so_are_sqlalchemys(url, meant):
    assert postgres_url.read_url(f"postgresql://{url}") == meant


@pytest.mark.slow
def test_each_hosts_cause_is_given_under_its_true_name(postgres, closed_port, monkeypatch):
    monkeypatch.setenv("PGHOST", "127.0.0.1,127.0.0.1")
    monkeypatch.setenv("PGPORT", f"{postgres.port},{closed_port}")
    with pytest.raises(SetupError) as refusal:
        prepare("postgresql://runwatch@/missing")
    label, _, causes = str(refusal.value).partition("/missing: ")
    assert label.endswith(f"at 127.0.0.1:{postgres.port},127.0.0.1:{closed_port}")
    assert re.search('"missing" does not exist.*refused', causes)
    assert "\n" not in causes


@pytest.mark.slow
def test_a_url_is_not_taken_for_a_backups_file(tmp_path):
    refused = run_command("db", "backup", "postgresql://u:secret@h/d", check=False)
    assert "pg_dump" in refused.stderr
    assert "secret" not in refused.stderr
