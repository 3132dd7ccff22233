"""Work about which the server decides nothing goes on without it, and the record catches up."""

import asyncio
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from decimal import Decimal

import pytest

import runwatch
from runwatch._worker import backlog
from tests.support.proxy import Proxy
from tests.support.servers import Server, clean_environment
from tests.workers.flavours import done, soon, within

pytestmark = pytest.mark.slow


@pytest.fixture
def away(tmp_path):
    """A server that has yet to be started."""
    server = Server(tmp_path / "runwatch.db", tmp_path)
    yield server
    server.kill()


@pytest.fixture
def reader(away, workspace):
    with runwatch.Client(away.address, workspace=workspace) as client:
        yield client


async def caught_up():
    await soon(lambda: not backlog._busy)


async def test_work_runs_with_no_server_and_is_recorded_later(connect, away, reader, caplog):
    rw, result = connect(away.address), {"pages": 2}
    async with within(rw.track("crawl", input={"site": "a"}, tags={"team": "x"})) as op:
        assert (op.input, op.attempt, op.operation.name) == ({"site": "a"}, 1, "crawl")
        op.log("first")
        op.metrics(loss=0.5)
        op.progress(1, 2, "half")
        for page in range(3000):
            await done(op.add_spend("0.001"))
            kept = await done(op.save_checkpoint({"page": page}))
        await done(op.spend("2", key="api"))
        await done(op.spend("1", key="api"))
        await done(op.artifact("index", "https://example.com/index"))
        await done(op.flush())
        op.raise_if_stopped()
        op.result = result
    result["pages"] = "changed after the block"
    with pytest.raises(ValueError, match="no such size"):
        async with within(rw.track("resize")) as failed:
            raise ValueError("no such size")
    assert "kept" in kept.notice
    assert backlog._held_bytes < 100_000
    await done(rw.close())

    away.start()
    await caught_up()
    ended = reader.get(op.id)
    assert (ended.state, ended.result, ended.input) == ("succeeded", {"pages": 2}, {"site": "a"})
    assert (ended.cost_usd, ended.progress.message, ended.tags) == (5, "half", {"team": "x"})
    assert [artifact.name for artifact in ended.artifacts] == ["index"]
    assert [chunk.text for chunk in reader.output(op.id)] == ["first\n"]
    reader.rerun(op.id, from_checkpoint=True)
    with reader.claim() as rerun:
        assert rerun.checkpoint == {"page": 2999}
    assert reader.get(failed.id).failure.code == "value_error"
    [warning] = caplog.messages
    assert "the work goes on" in warning


@pytest.mark.parametrize("before", [True, False], ids=["at the start", "in the middle"])
async def test_a_frozen_server_holds_up_no_work(connect, away, reader, before, caplog):
    away.start()
    rw = connect(away.address)

    @rw.track("double")
    async def double(number):
        return number * 2

    before and away.freeze()
    async with within(rw.track("train")) as op:
        away.freeze()
        await done(op.add_spend("0.25"))
        op.result = await double(21)
    away.thaw()
    await caught_up()
    assert (reader.result(op.id), reader.get(op.id).cost_usd) == (42, Decimal("0.25"))
    assert [run.result for run in reader.list(names="double")] == [42]
    assert len(caplog.messages) == 1


async def test_work_that_began_unrecorded_is_held_and_hears_a_cancel(connect, away, reader):
    with pytest.raises(runwatch.Stopped):  # noqa: PT012
        async with within(connect(away.address).track("long", kind="job", lease=1)) as op:
            op.progress(1, 4)
            op.log("early")
            away.start()
            await caught_up()
            first = reader.get(op.id).holder.expires_at
            await soon(lambda: reader.get(op.id).holder.last_heard_at > first)
            assert (reader.get(op.id).state, reader.get(op.id).progress.total) == ("running", 4)
            assert [chunk.text for chunk in reader.output(op.id)] == ["early\n"]
            reader.cancel(op.id)
            await done(op.wait_until_stopped(20))
            op.raise_if_stopped()
    assert reader.get(op.id).state == "cancelled"


@pytest.mark.parametrize("ending", ["the block", "machine_down", "exit"])
@pytest.mark.parametrize("begins_in_outage", [True, False])
async def test_a_machine_is_charged_for_its_time_and_not_for_the_outage(
    away, reader, begins_in_outage, ending, caplog
):
    begins_in_outage or away.start()
    began = time.monotonic()
    with reader.track(kind="job") as job:
        job.machine_up("here", cost_per_hour="3600")
        away.kill()
        await asyncio.sleep(0.2)
        {"machine_down": job.machine_down, "exit": lambda: job.exit(3)}.get(ending, list)()
    lasted = time.monotonic() - began
    away.start()
    await caught_up()
    assert 0.2 <= reader.get(job.id).cost_usd <= lasted
    assert len(caplog.messages) == 1


async def test_clients_share_the_threads_that_wait_out_an_outage(away, reader, workspace):
    before = threading.active_count()
    for _ in range(80):
        with runwatch.Client(away.address, workspace=workspace) as rw, rw.track():
            pass
    assert threading.active_count() - before < 50
    away.start()
    await caught_up()
    assert [run.state for run in reader.list()] == ["succeeded"] * 80


async def test_a_server_that_comes_back_empty_fails_no_work(connect, away, tmp_path):
    away.start()
    async with within(connect(away.address).track()) as op:
        away.kill()
        for file in tmp_path.glob("runwatch.db*"):
            file.unlink()
        away.start()
        await soon(lambda: not op._state.held)
        op.log("for nobody")
        await done(op.flush())
        assert "not recorded" in (await done(op.add_spend("1"))).notice
        op.raise_if_stopped()
    await caught_up()


@pytest.mark.parametrize(
    "options",
    [
        {"required": True},
        {"id": "t"},
        {"locks": "gpu"},
        {"group": "g"},
        {"account": "a"},
        {"policy": runwatch.Policy(budget_usd=0)},
    ],
    ids=lambda options: next(iter(options)),
)
async def test_work_that_needs_an_answer_does_not_start_without_one(connect, away, options):
    with pytest.raises(runwatch.Unreachable):
        async with within(connect(away.address, retry_for=0).track("t", **options)):
            pytest.fail("it ran")


async def test_a_refusal_is_raised_and_a_late_one_is_logged(connect, away, caplog):
    rw = connect(away.address, token="rw_wrong")
    async with within(rw.track("early")) as op:
        away.start()
        await caught_up()
        await done(op.add_spend("1"))
        op.raise_if_stopped()
    assert len(caplog.messages) == 2
    assert caplog.messages[1].startswith(f"{op.id} is not recorded")
    with pytest.raises(runwatch.BadToken):
        async with within(rw.track("late")):
            pytest.fail("it ran")


async def test_a_lease_that_is_lost_behind_a_proxy_stops_no_work(connect, server, boss, caplog):
    with Proxy(server.port) as proxy:
        async with within(connect(proxy.address).track(lease=1)) as op:
            with proxy.cut_off():
                await soon(lambda: boss.get(op.id).done)
            await soon(lambda: not op._state.held)
            await done(op.save_checkpoint(1))
            await done(op.add_spend("0.50"))
            op.raise_if_stopped()
    await caught_up()
    assert boss.get(op.id).late_spend_usd == Decimal("0.50")
    assert f"the result of {op.id} is not recorded" in caplog.text


async def test_what_waits_is_bounded(connect, away, reader, monkeypatch, caplog):
    monkeypatch.setattr(backlog, "_MOST_OPERATIONS", 3)
    monkeypatch.setattr(backlog, "_MOST_BYTES", 200_000)
    rw = connect(away.address)
    for number in range(50):
        async with within(rw.track("small", input=number)) as op:
            await done(op.add_spend("1"))
            op.result = "x" * 300_000 if number == 2 else number
    assert (len(backlog._busy), backlog._held_bytes < 200_000) == (3, True)
    assert sum("too much is waiting" in message for message in caplog.messages) == 2
    away.start()
    await caught_up()
    runs = [reader.get(run.id) for run in reader.list()]
    found = {run.input: (run.state, run.result) for run in runs}
    assert found == {0: ("succeeded", 0), 1: ("succeeded", 1), 2: ("succeeded", None)}


SCRIPT = """
import multiprocessing, os, sys, runwatch

def work():
    with runwatch.Client() as rw, rw.track("script") as op:
        op.log("hello")
        op.result = "done"
    print(op.id, flush=True)
    os.read(input, 1)

input = os.dup(0)
if sys.argv[1] == "child":
    multiprocessing.get_context("fork").Process(target=work).start()
else:
    work()
"""


@contextmanager
def script_that_has_worked(address, workspace, where="main"):
    """Gives the id of a script's work. The script exits with the block, after one warning."""
    environment = clean_environment(RUNWATCH_ADDRESS=address, RUNWATCH_WORKSPACE=workspace)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", SCRIPT, where]
    with subprocess.Popen(command, env=environment, text=True, **pipes) as script:
        yield script.stdout.readline().strip()
        script.stdin.close()
        assert script.wait(20) == 0
        assert len(script.stderr.readlines()) == 1


@pytest.mark.parametrize("where", ["main", "child"])
def test_an_exit_sends_what_is_kept(away, reader, workspace, where):
    with script_that_has_worked(away.address, workspace, where) as id:
        away.start()
    assert reader.result(id) == "done"


def test_an_exit_waits_for_no_absent_server(away, workspace):
    with script_that_has_worked(away.address, workspace) as id:
        assert id.startswith("run_")


def test_an_exit_waits_for_no_server_whose_database_is_away(start_server, postgres, workspace):
    with Proxy(postgres.port) as proxy:
        db = postgres.create_database().replace(f":{postgres.port}/", f":{proxy.port}/")
        server = start_server(db=db)
    with script_that_has_worked(server.address, workspace) as id:
        assert id.startswith("run_")


def test_an_exit_finds_the_replica_that_is_not_frozen(start_server, server, boss, workspace):
    frozen = start_server()
    frozen.freeze()
    with script_that_has_worked(f"{frozen.address},{server.address}", workspace) as id:
        pass
    assert boss.result(id) == "done"


async def test_a_child_needs_the_server_and_waits_for_its_parents_create(connect, away, reader):
    rw = connect(away.address)
    async with within(rw.track("crawl")) as op:
        with pytest.raises(runwatch.Unreachable):
            async with within(rw.with_options(retry_for=0).track("page", parent=op)):
                pytest.fail("a child has started without the server")
        away.start()
        # This client has a new connection, and so is ahead of the backlog's next try.
        child = reader.create_run("page", parent=op.id)
    await caught_up()
    assert (child.parent_id, reader.get(op.id).tree.total) == (op.id, 2)
