"""What the commands make of a restored database, and of a clock that is stepped."""

from datetime import UTC, datetime, timedelta

import pytest

from runwatch import Client, LogReplaced
from runwatch.cli.views.changes import ChangeDescriber
from tests.ops.manual import example
from tests.support.faketime import WallClock
from tests.support.servers import eventually
from tests.support.shell import run_script

pytestmark = pytest.mark.slow

COMMANDS = {"sqlite": ("db backup", "db restore m"), "postgres": ("pg_dump", "pg_restore")}


def test_followers_start_over_after_a_restore(
    cli, backend, db, start_server, workspace, program, tmp_path
):
    back_up, restore = map(example, COMMANDS[backend])
    programs = [program("postgres")] if backend == "postgres" else []
    server = start_server(db=db)
    cli.variables["RUNWATCH_ADDRESS"] = server.address
    with Client(server.address, workspace=workspace) as rw:
        run = rw.reporter(rw.create_run(id="r", group="g").id)
        run.log("kept")
        run.start()
        run_script(back_up, tmp_path, *programs, RUNWATCH_DB=db)
        run.log("lost")
        run.save_checkpoint(1)
        following, waiting = cli.start("logs", "r", "-f"), cli.start("wait", "--group", "g")
        assert [following.stdout.readline() for _ in range(2)] == ["kept\n", "lost\n"]
        *_, lost = rw.output("r")
        eventually(lambda: server.metric("runwatch_watchers"))
        server.kill()
        run_script(restore, tmp_path, *programs, RUNWATCH_DB=db)
        server.start()
        run.log("new")
        run.succeed()
        with pytest.raises(LogReplaced):
            list(rw.output("r", after=lost.position))
        *_, new = rw.output("r")
        assert not list(rw.output("r", after=new.position))
    stdout, stderr = following.communicate()
    assert (following.returncode, stdout, waiting.wait(30)) == (0, "kept\nnew\n", 0)
    assert "the database was restored, and lost some output of r; starting over" in stderr


def test_a_step_of_the_clock_shows_as_neither_spend_nor_time(
    cli, start_server, workspace, tmp_path
):
    clock = WallClock(tmp_path)
    server = start_server(fork=False, **clock.environment)
    cli.variables["RUNWATCH_ADDRESS"] = server.address
    with Client(server.address, workspace=workspace) as rw:
        job = rw.reporter(rw.create_job(id="j").id)
        job.machine_up("gpu", cost_per_hour=2, at=datetime.now(UTC) - timedelta(hours=1))
        job.start()
        clock.set(-10_800)
        eventually(lambda: round(server.metric("runwatch_clock_skew_seconds")) == 10_800)
        job.save_checkpoint(1)
        job.exit(0)
        assert rw.get("j").ended_at < rw.get("j").started_at
        changes = ChangeDescriber()
        told = [changes.describe(event.proto) for event in rw.events("j")]
    assert told[-2:] == ["checkpoint saved", "machine gpu down"]
    assert "up for 1h" in cli("get", "j").stdout
