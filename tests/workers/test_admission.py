"""`track` waits for admission when a limit or a dead holder blocks its work."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import runwatch
from tests.support import processes
from tests.support.servers import clean_environment, eventually
from tests.workers.flavours import done, soon, within


@pytest.fixture
def holder(boss):
    with boss.track(id="holder", locks="volume") as claim:
        yield claim


def begin(rw, order, id, **options):
    @rw.track(id=id, locks="volume", **options)
    async def work():
        order.append(id)

    return asyncio.create_task(work())


async def test_work_waits_says_so_and_goes_by_priority(rw, server, boss, holder, caplog):
    # Waiting must use none of these threads, which the endings need.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    order = []
    waiting = [begin(rw, order, "low"), begin(rw, order, "high", kind="job", priority=5)]
    await soon(lambda: len(caplog.records) == 2)
    assert "low waits for its turn: volume is held by holder" in caplog.text
    assert boss.get("low").reserved_by
    # Priority decides only among claims that wait. The third watcher is the holder's own.
    await soon(lambda: server.metric("runwatch_watchers") >= 3)
    holder.succeed()
    assert boss.claim() is None
    await asyncio.gather(*waiting)
    assert order == ["high", "low"]
    assert boss.get("high").started_at


async def test_an_interruption_withdraws_the_work(rw, boss, holder, caplog):
    waiting = begin(rw, order := [], "op")
    await soon(lambda: caplog.records)
    waiting.cancel()
    await soon(lambda: boss.get("op").state == "cancelled")
    assert not order


@pytest.mark.slow
async def test_a_wait_outlasts_its_lease_and_ends_at_a_cancel(rw, boss, holder):
    waiting = begin(rw, [], "op", lease=1)
    assert not (await asyncio.wait([waiting], timeout=1.5))[0]
    boss.cancel("op", reason="not needed")
    with pytest.raises(runwatch.AlreadyDone, match=r"before its turn came \(not needed\)"):
        await waiting


async def test_a_rerun_waits_until_its_original_has_wound_down(rw, boss, caplog):
    policy, order = runwatch.Policy(budget_usd=1), []
    with boss.track(locks="volume", policy=policy) as original:
        original.add_spend(1)
        rerun = boss.rerun(original.id)
        waiting = begin(rw, order, rerun.id, policy=policy)
        await soon(lambda: f"its original, {original.id}, is winding down" in caplog.text)
        order.append(original.id)
    await waiting
    assert order == [original.id, rerun.id]


HOLDER = """
import sys, time, runwatch
policy = runwatch.Policy(max_attempts=int(sys.argv[1]), retry_delay=0)
with runwatch.Client().track(id="op", policy=policy, lease=2) as run:
    run.save_checkpoint({"step": 7})
    print("saved", flush=True)
    time.sleep(60)
"""


@pytest.fixture
def start_holder(server, workspace, tmp_path):
    started = []

    def start(attempts):
        environment = clean_environment(
            RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace
        )
        command = [sys.executable, "-c", HOLDER, str(attempts)]
        with (tmp_path / "holder.log").open("w") as log:
            started.append(processes.start(command, env=environment, stdout=log, stderr=log))
        eventually(lambda: "saved" in (tmp_path / "holder.log").read_text())
        return started[-1], runwatch.Policy(max_attempts=attempts, retry_delay=0)

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
async def test_a_live_holder_is_refused_and_a_killed_one_is_followed(rw, start_holder, caplog):
    holder, policy = start_holder(attempts=2)
    with pytest.raises(runwatch.WrongState, match="op exists and is running"):
        async with within(rw.track(id="op", policy=policy)):
            pytest.fail("it ran")
    holder.kill()
    holder.wait()
    async with within(rw.track(id="op", policy=policy)) as run:
        assert (run.attempt, run.checkpoint) == (2, {"step": 7})
    assert (await done(rw.get("op"))).state == "succeeded"
    assert f":{holder.pid} holds it; if that has died, its lease ends within 2 s" in caplog.text


@pytest.mark.slow
def test_a_holder_killed_on_the_last_attempt_leaves_the_advice_to_rerun(boss, start_holder):
    holder, policy = start_holder(attempts=1)
    holder.kill()
    holder.wait()
    with pytest.raises(runwatch.AlreadyDone, match="runwatch rerun op --from-checkpoint"):
        boss.track(id="op", policy=policy).__enter__()
