"""A server that is running when its database is migrated goes out of service."""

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

FORMAT_0001 = "b1f78da"


@pytest.fixture
def release(tmp_path, program):
    """The options with which `start_server` runs the first release's code."""
    archive = tmp_path / "release.tar"
    command = [program("git"), "archive", "-o", archive, FORMAT_0001, "client", "server"]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"this clone lacks the commit {FORMAT_0001}: git fetch --unshallow")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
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
