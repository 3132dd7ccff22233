"""On a full disk, SQLite's server starts, serves reads, and can be given room by deleting."""

import subprocess

import pytest

from runwatch import StoreUnavailable
from tests.support.processes import RUNWATCH
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

LARGE = {"input": {"string_value": "x" * 100_000}}


@pytest.fixture(params=["a small file system", "a limit on file size"])
def disk(request, tmp_path, program):
    """Gives the words that run a command on a disk of 16 MiB, and the disk's folder."""
    (folder := tmp_path / "disk").mkdir()
    if "limit" in request.param:
        yield [program("prlimit"), f"--fsize={16 << 20}"], folder
        return
    script = f"mount -t tmpfs -o size=16m tmpfs {folder} && echo mounted && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program("unshare"), "-rm", "sh", "-c", script], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        yield [program("nsenter"), f"-t{holder.pid}", "-U", "-m", "--preserve-credentials"], folder


def fill(api, group):
    """Writes until that is refused, and returns how many operations it has made."""
    made = []
    with pytest.raises(StoreUnavailable, match="disk is full"):
        made += (api.Cancel(id=api.create(group_id=group, **LARGE).id) for _ in range(1000))
    return len(made)


def test_reads_go_on_and_a_purge_or_retention_makes_room(disk, start_server, connect):
    on_disk, folder = disk
    options = {"db": folder / "runwatch.db", "command": [*on_disk, RUNWATCH], "fork": False}
    server = start_server(**options)
    api = connect(server)
    claim = api.Create(spec={"id": "live"}, lease={}).claim_token
    assert fill(api, "first") > 50
    assert not api.Heartbeat(claim_tokens=[claim]).lost_tokens

    assert server.stop() == 0
    if "nsenter" in on_disk[0]:
        subprocess.run([*on_disk, "cp", "/dev/zero", folder / "another program's"], check=False)
    server.start()
    assert len(api.list(group_id="first")) > 50
    assert api.Purge(filter={"group_id": "first"}).purged > 50
    assert fill(api, "second") > 40

    server.kill()
    api = connect(server := start_server("--keep-operations", "0.1s", **options))
    eventually(lambda: not api.list(done=True))
    api.report("live", {"succeed": {}}, claim_token=claim)
    assert api.create(**LARGE).revision
    assert "Traceback" not in server.log
