"""Work about which the server decides nothing goes on without it, and the record catches up."""

import asyncio
import subprocess
import sys
import time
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


async def test_a_machine_is_charged_for_its_time_and_not_for_the_outage(connect, away, reader):
    began = time.monotonic()
    async with within(connect(away.address).track(kind="job")) as job:
        await done(job.machine_up("here", cost_per_hour="3600"))
        await asyncio.sleep(0.2)
    lasted = time.monotonic() - began
    away.start()
    await caught_up()
    assert 0.2 <= reader.get(job.id).cost_usd <= lasted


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
            await soon(lambda: proxy.stall() or boss.get(op.id).done)
            proxy.reset()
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
import sys, runwatch
with runwatch.Client() as rw, rw.track("script") as op:
    op.log("hello")
    op.result = "done"
print(op.id, flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("returns", [True, False])
def test_an_exit_sends_what_is_kept_but_waits_for_no_server(away, reader, workspace, returns):
    environment = clean_environment(RUNWATCH_ADDRESS=away.address, RUNWATCH_WORKSPACE=workspace)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, env=environment, text=True, **pipes) as script:
        id = script.stdout.readline().strip()
        returns and away.start()
        script.stdin.close()
        assert script.wait(20) == 0
        assert len(script.stderr.readlines()) == 1
    assert not returns or reader.result(id) == "done"
