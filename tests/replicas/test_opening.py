"""From a value of --db to a database that a server may use."""

import sys

import pytest

from runwatch_server import admin
from runwatch_server.problems import SetupError
from runwatch_server.store import opening
from tests.replicas.faults import sessions
from tests.support.postgres import sql
from tests.support.servers import eventually, free_port, run_command


def migrate(db):
    with opening.connect(db, create=True) as database:
        opening.migrate(database)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg", " POSTGRES"])
def test_each_spelling_of_the_url_works(postgres, scheme):
    db = postgres.create_database()
    migrate(db.replace("postgresql", scheme, 1))
    assert sql(db, "SELECT revision FROM counter") == [(0,)]


@pytest.mark.slow
def test_of_several_hosts_the_one_that_answers_is_used(postgres):
    name = postgres.create_database().rpartition("/")[2]
    hosts = f"host=127.0.0.1:{free_port()}&host=127.0.0.1:{postgres.port}"
    migrate(f"postgresql://runwatch@/{name}?{hosts}")
    assert sql(postgres.url(name), "SELECT revision FROM counter") == [(0,)]


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SetupError, match=r"pip install 'runwatch\[postgres\]'"):
        migrate(f"postgresql://127.0.0.1:{free_port()}/runwatch")


@pytest.mark.slow
def test_replicas_that_migrate_at_the_same_moment_share_one_log(postgres, start_server, connect):
    db = postgres.create_database()
    with opening.connect(db, create=True) as database, database.for_operator() as connection:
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
    migrate(db)
    with opening.connect(db, create=False) as database, database.for_operator() as connection:
        connection.exec_driver_sql(f"UPDATE {opening.VERSION_TABLE} SET version_num = 'future'")
    refused = run_command("serve", "--db", db, "--listen", "127.0.0.1:0", check=False)
    assert refused.returncode != 0
    assert "newer release" in refused.stderr
    with pytest.raises(SetupError, match="newer release"):
        admin.mark_restored(db)


def test_another_programs_database_is_left_alone(db):
    with opening.connect(db, create=True) as database, database.for_operator() as connection:
        connection.exec_driver_sql("CREATE TABLE events (what text)")
    with pytest.raises(SetupError, match="another program's table 'events'"):
        migrate(db)
    with pytest.raises(SetupError, match="not a Runwatch database"):
        admin.mark_restored(db)


@pytest.mark.slow
def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    sql(postgres.url(), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(SetupError, match="encoding LATIN1"):
        migrate(postgres.url("latin"))


@pytest.mark.slow
def test_a_read_only_database_such_as_a_standby_is_refused(postgres):
    db = postgres.create_database()
    migrate(db)
    sql(db, f"ALTER DATABASE {db.rpartition('/')[2]} SET default_transaction_read_only = on")
    with pytest.raises(SetupError, match="read-only"):
        migrate(db)


@pytest.mark.slow
def test_writes_are_flushed_whatever_the_databases_default(postgres):
    db = postgres.create_database()
    migrate(db)
    sql(db, f"ALTER DATABASE {db.rpartition('/')[2]} SET synchronous_commit = off")
    with opening.connect(db, create=False) as database, database.for_operator() as connection:
        database.lock_counter(connection)
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


@pytest.mark.slow
def test_a_session_that_a_pooler_left_listening_hoards_no_notifications(postgres):
    with (
        opening.connect(postgres.create_database(), create=True) as database,
        database.for_operator() as connection,
    ):
        connection.exec_driver_sql("LISTEN runwatch")
        connection.exec_driver_sql("NOTIFY runwatch")
        assert not connection.connection.driver_connection._notifies_backlog
