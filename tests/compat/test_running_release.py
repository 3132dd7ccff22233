"""Against a release's own code: what it stored still matches, and a migration stops it."""

import subprocess
import sys
import tarfile

import pytest

from runwatch.shared.errors import StoreUnavailable
from runwatch_server.drivers import connect
from tests.replicas.faults import health, synced_watch
from tests.support.altered import faulty, migrates_slowly
from tests.support.api import Api
from tests.support.postgres import sql
from tests.support.programs import ROOT
from tests.support.servers import eventually, run_command

pytestmark = pytest.mark.slow

FORMAT_0001, FORMAT_0002 = "b1f78da", "908d6a0"


@pytest.fixture
def release(request, tmp_path, program):
    """The options with which `start_server` runs a release's code, by default the first's."""
    commit = getattr(request, "param", FORMAT_0001)
    archive = tmp_path / "release.tar"
    command = [program("git"), "archive", "-o", archive, commit, "client", "server"]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"this clone lacks the commit {commit}: git fetch --unshallow")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    # This hides today's entry points, which name modules that a release does not have.
    (metadata := tmp_path / "client/runwatch-0.dist-info").mkdir()
    commands = "[runwatch.commands]\nserver = runwatch_server.cli:commands\n"
    (metadata / "entry_points.txt").write_text(commands)
    path = f"{tmp_path / 'client'}:{tmp_path / 'server'}"
    return {"command": (sys.executable, "-m", "runwatch"), "fork": False, "PYTHONPATH": path}


def test_a_released_replica_stops_serving_and_does_not_end_the_migration(
    postgres, release, start_server
):
    db = postgres.create_database()
    old = start_server(db=db, **release)
    assert sql(db, "TABLE runwatch_version") == [("0001",)]
    with Api(old.address) as before, synced_watch(before) as watch:
        claim = before.Create(spec={"id": "work", "group_id": "g"}, lease={}).claim_token
        before.create("waiting")
        refused = run_command("token", "list", "--db", db, check=False)
        assert "a server of an earlier release is using" in refused.stderr
        with Api(start_server(db=db, command=faulty(migrates_slowly)).address) as after:
            after.report("work", {"progress": {"current": 1}}, claim_token=claim)
            assert after.Claim().operation.id == "waiting"
            assert dict(after.GetGroup(group_id="g").group.counts) == {"running": 1}
        assert health(before) == "NOT_SERVING"
        for call in (before.create, before.list, lambda: before.get("work"), lambda: [*watch]):
            with pytest.raises(StoreUnavailable):
                call()
    assert "froze" not in old.log


@pytest.mark.parametrize("release", [FORMAT_0002], indirect=True)
def test_a_releases_orders_are_repeats_after_their_name_has_got_a_price(db, release, start_server):
    def order_all(api):
        ids = []
        for number, stated in enumerate(["", "0", "1.50"]):
            spec = {"name": "flux", "generation": {"image_count": 2, "points_per_image": stated}}
            ids.append(api.create(f"task-{number}", **spec).id)
            ids.append(api.Create(spec=spec, request_id=f"one-{number}").operation.id)
            ids += api.BatchCreate(specs=[spec, {}], request_id=f"many-{number}").ids
        return ids

    old = start_server(db=db, **release)
    with Api(old.address) as api:
        ids = order_all(api)
    old.stop()
    with Api(start_server(db=db).address) as api:
        api.SetPrice(name="flux", points_per_image="2.5")
        assert order_all(api) == ids
        assert len(api.list()) == len(ids)


def test_a_server_notices_a_later_migration_by_itself(db, start_server):
    server = start_server(db=db)
    with Api(server.address) as api, synced_watch(api) as watch:
        with connect.connect(db, create=False) as database, database.for_operator() as connection:
            connection.exec_driver_sql(f"UPDATE {connect.VERSION_TABLE} SET version_num = 'later'")
        with pytest.raises(StoreUnavailable):
            api.create()
        eventually(lambda: "upgrade this server" in server.log and health(api) == "NOT_SERVING")
        for call in (lambda: api.get("any"), lambda: [*watch]):
            with pytest.raises(StoreUnavailable):
                call()


@pytest.mark.parametrize("release", [FORMAT_0002], indirect=True)
def test_a_releases_accounts_take_turns_and_slots(db, release, start_server):
    old = start_server(db=db, **release)
    with Api(old.address) as api:
        api.SetGroup(group_id="g", limits={"max_parallel": 9})
        token = api.Create(spec={"id": "held", "account": "a"}, lease={}).claim_token
        api.report(api.create(account="a").id, {"start": {}})
        for id in ("a0", "a1", "a2", "b0", "b1"):
            api.create(id, account=id[0], group_id="g" if id < "b" else "")
    old.stop()
    with Api(start_server(db=db).address) as api:
        assert api.SetAccount(account="a", max_parallel=3).account.active == 2
        api.report("held", {"succeed": {}}, claim_token=token)
        assert [api.Claim().operation.id for _ in range(5)] == ["a0", "b0", "a1", "b1", ""]
