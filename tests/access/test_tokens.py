"""Tokens are made, listed and revoked beside running servers."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from runwatch import BadToken, Client, Error, NotAllowed
from runwatch.shared.errors import SetupError
from runwatch_server import admin
from runwatch_server.drivers import connect
from runwatch_server.transport import listener
from tests.replicas.faults import sessions, synced_watch
from tests.support.altered import cannot_bind, faulty
from tests.support.api import Api
from tests.support.servers import eventually, run_command


def refuses(api):
    try:
        api.GetBalance()
    except BadToken:
        return True
    return False


@pytest.mark.slow
def test_the_commands_make_list_and_revoke_a_token(guarded_sqlite):
    db = guarded_sqlite.db
    flags = ["--workspace", "lab, shop", "--environment", "test", "--allow", "Submit"]
    made = run_command("token", "create", " robot ", *flags, RUNWATCH_DB=db)
    (token,) = made.stdout.splitlines()
    with Client(guarded_sqlite.address, token=token) as rw:
        id = rw.create_run().id
        assert [event.actor for event in rw.events(id)] == ["robot"]
        assert rw.with_options(workspace="lab", environment="test").get(id).id == id
        assert rw.with_options(workspace="shop").create_run().state == "queued"
        with pytest.raises(NotAllowed, match="environment main"):
            rw.with_options(environment="main").get(id)
    run_command("token", "revoke", "robot", "--db", db)
    listed = run_command("token", "list", "--json", "--db", db).stdout
    robot = json.loads(listed.splitlines()[-1])
    assert robot.pop("created_at") <= robot.pop("revoked_at")
    assert robot == {
        "name": "robot",
        "workspaces": ["lab", "shop"],
        "environments": ["test"],
        "permissions": ["read", "submit"],
        "expires_at": None,
    }
    with Api(guarded_sqlite.address, token=token) as api:
        eventually(lambda: refuses(api))


@pytest.mark.slow
def test_a_token_expires_with_its_open_calls_and_frees_its_name(guarded, workspace):
    create = "token", "create", workspace, "--if-missing", "--db", guarded.db
    with Api(
        guarded.address, token=run_command(*create, "--expires", "1.5 S").stdout.strip()
    ) as api:
        with pytest.raises(BadToken, match="has expired"), api.Watch() as stream:
            list(stream)
        assert refuses(api)
    made = admin.list_tokens(guarded.db)[-1]
    assert made.expires_at - made.created_at == 1_500_000
    listed = run_command("token", "list", "--db", guarded.db).stdout
    expires_at = datetime.fromtimestamp(made.expires_at // 1_000_000, UTC)
    assert listed.endswith(f"expires_at={expires_at:%Y-%m-%dT%H:%M:%SZ}\n")
    with Api(guarded.address, token=run_command(*create).stdout.strip()) as api:
        assert not api.WhoAmI().HasField("expires_at")


@pytest.mark.slow
def test_of_replicas_that_start_together_with_if_missing_one_makes_the_token(db):
    create = "token", "create", "admin", "--if-missing", "--db", db
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run_command(*create), range(3)))
    assert sorted(run.stdout[:3] for run in runs) == ["", "", "rw_"]
    assert sum("the token admin exists" in run.stderr for run in runs) == 2
    assert len(admin.list_tokens(db)) == 1


def test_a_plain_token_has_the_default_workspace_and_every_environment(guarded):
    with Api(guarded.address, token=guarded.issue()) as api:
        scope = api.create().scope
        assert (scope.workspace, scope.environment) == ("default", "main")
        assert api.Create(scope={"environment": "test"}).operation.scope.environment == "test"
        with pytest.raises(NotAllowed, match="workspace lab"):
            api.Create(scope={"workspace": "lab"})


def test_only_a_hash_is_stored(guarded):
    token = guarded.issue()
    with connect.connect(guarded.db, create=False) as database, database.for_operator() as reader:
        stored = str(reader.exec_driver_sql("SELECT * FROM tokens").all())
    assert admin.list_tokens(guarded.db)[-1].sha256 in stored
    assert token.removeprefix("rw_") not in stored


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("first", [], [], []), "named first exists"),
        (("a b", [], [], []), "NAME is"),
        (("new", [""], [], []), "--workspace is required"),
        (("new", [], ["a/b"], []), "--environment is"),
        (("new", [], [], ["write"]), "'write' is unknown; use read, submit"),
    ],
)
def test_a_token_that_cannot_be_made_is_refused_with_the_cause(guarded_sqlite, arguments, cause):
    before = admin.list_tokens(guarded_sqlite.db)
    with pytest.raises(Error, match=cause):
        admin.create_token(guarded_sqlite.db, *arguments)
    assert admin.list_tokens(guarded_sqlite.db) == before


def test_revoking_names_what_is_missing_and_makes_no_database(guarded_sqlite, tmp_path):
    with pytest.raises(SetupError, match="no live token is named 'nobody'"):
        admin.revoke_token(guarded_sqlite.db, "nobody")
    with pytest.raises(SetupError, match="there is no database at"):
        admin.revoke_token(str(tmp_path / "mistyped.db"), "first")
    assert not list(tmp_path.iterdir())


def test_revoking_ends_that_tokens_streams_and_waits_and_no_others(guarded, workspace):
    with (
        Api(guarded.address, token=guarded.issue([workspace], name=workspace)) as api,
        Api(guarded.address, token=guarded.issue([workspace])) as other,
        ThreadPoolExecutor(8) as pool,
        synced_watch(other) as spared,
    ):
        api.create("task", group_id="group", generation={"image_count": 1})
        calls = [
            pool.submit(list, api.Watch()),
            pool.submit(api.get, "task", wait_seconds=50),
            pool.submit(api.WaitImages, id="task", wait_seconds=50),
            pool.submit(api.GetGroup, group_id="group", wait_seconds=50),
            *(pool.submit(api.Claim, filter={"names": ["a"]}, wait_seconds=50) for _ in range(2)),
        ]
        eventually(lambda: guarded.metric("runwatch_watchers") == len(calls) + 1)
        admin.revoke_token(guarded.db, workspace)
        assert {type(call.exception(10)) for call in calls} == {BadToken}
        other.create("later")
        spared.until(lambda response: "later" in [event.operation.id for event in response.events])


@pytest.mark.slow
def test_tokens_take_effect_on_every_replica_however_slow_its_reads_are(
    guarded_postgres, start_server, workspace
):
    db = guarded_postgres.db
    replica = start_server(db=db)
    token = guarded_postgres.issue([workspace], name=workspace)
    with (
        Api(guarded_postgres.address, token=token) as a,
        Api(replica.address, token=token) as b,
        ThreadPoolExecutor(12) as pool,
        psycopg.connect(db) as blocker,
    ):
        watches = [pool.submit(list, synced_watch(api)) for api in (a, b)]
        blocker.execute("LOCK TABLE balances")
        for _ in range(8):
            pool.submit(b.GetBalance)
        eventually(lambda: len(sessions(db, "wait_event = 'relation'")) == 4)
        admin.revoke_token(db, workspace)
        assert {type(watch.exception(10)) for watch in watches} == {BadToken}


@pytest.mark.slow
def test_the_first_token_closes_an_open_server_for_good(start_server):
    server = start_server()
    with Api(server.address) as api, synced_watch(api) as watch:
        admin.create_token(server.db, "only", [], [], [])
        with pytest.raises(BadToken, match="now needs a token"):
            list(watch)
        admin.revoke_token(server.db, "only")
        server.kill()
        server.start()
        assert refuses(api)
    assert Path(server.db).stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_without_a_token_a_server_refuses_to_listen_beyond_loopback(tmp_path):
    # Even were the guard broken, this process could open no port.
    flags = ["--listen", "0.0.0.0:0", "--db", tmp_path / "runwatch.db"]
    command = [*faulty(cannot_bind), "serve", *flags]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1
    assert "refusing to listen on 0.0.0.0:0" in refused.stderr
    assert "runwatch token create" in refused.stderr


def test_only_loopback_addresses_count_as_loopback():
    hosts = ["127.0.0.1", "127.8.0.1", "[::1]", "0.0.0.0", "[::]", "0"]
    found = [listener.resolve(f"{host}:1", "--listen").loopback for host in hosts]
    assert found == [True] * 3 + [False] * 3


@pytest.mark.slow
def test_an_empty_value_makes_no_token_and_no_database(tmp_path):
    flags = ("--workspace", "--environment", "--allow", "--expires")
    for flag, value in (*((flag, "") for flag in flags), ("--workspace", ","), ("--allow", " ")):
        db = tmp_path / "runwatch.db"
        refused = run_command("token", "create", "a", flag, value, "--db", db, check=False)
        assert (bool(refused.returncode), refused.stdout) == (True, "")
        assert flag in refused.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_tickets_end_with_their_own_key_and_not_with_those_of_receipts(start_server, db):
    server, token = start_server(db=db), admin.create_token(db, "shop", [], [], [])
    with Api(server.address, token=token) as api:
        api.create("a")
        with Api(server.address, token=api.CreateTicket(ids=["a"]).ticket) as holder:
            admin.revoke_receipt_key(db, admin.rotate_receipt_key(db))
            # A new token makes the server read its keys again.
            with Api(server.address, token=admin.create_token(db, "b", [], [], [])) as later:
                later.WhoAmI()
            watch = holder.Watch()
            assert next(watch).events
            run_command("tickets", "rotate", "--db", db)
            with pytest.raises(BadToken):
                list(watch)
            with pytest.raises(BadToken):
                holder.get("a")
        with Api(server.address, token=api.CreateTicket(ids=["a"]).ticket) as holder:
            assert holder.get("a").id == "a"


@pytest.mark.slow
def test_a_rotated_token_keeps_its_name_so_a_repeated_write_counts_once(db, start_server):
    server = start_server(db=db)
    old = server.token("ci", "--allow", "submit")
    with Api(server.address, token=old) as api:
        made = api.Create(request_id="once").operation
        new = run_command("token", "rotate", "ci", "--db", db).stdout.strip()
        with Api(server.address, token=new) as renewed:
            assert renewed.Create(request_id="once").operation == made
            assert renewed.WhoAmI().permissions == ["read", "submit"]
            assert not renewed.WhoAmI().HasField("expires_at")
        with api.Watch() as stream:
            assert next(stream).synced
            run_command("token", "rotate", "ci", "--overlap", "10ms", "--db", db)
            with pytest.raises(BadToken, match="expired"):
                list(stream)
