"""`track` waits for its turn when a limit blocks its work."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import runwatch
from runwatch._worker import turns
from tests.workers.flavours import soon


@pytest.fixture
def holder(boss):
    with boss.track(id="holder", locks="volume") as claim:
        yield claim


def begin(rw, order, id, **options):
    @rw.track(id=id, locks="volume", **options)
    async def work():
        order.append(id)

    return asyncio.create_task(work())


async def test_work_waits_says_so_and_goes_by_priority(rw, boss, holder, caplog):
    # Waiting must use none of these threads, which the endings need.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    order = []
    waiting = [begin(rw, order, "low"), begin(rw, order, "high", kind="job", priority=5)]
    await soon(lambda: len(caplog.records) == 2)
    assert "low waits for its turn: volume is held by holder" in caplog.text
    assert boss.get("low").reserved_by
    await asyncio.sleep(0.1)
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
async def test_a_wait_outlasts_its_lease_and_ends_at_a_cancel(rw, boss, holder, monkeypatch):
    monkeypatch.setattr(turns, "_LOOK_SECONDS", 1)
    waiting = begin(rw, [], "op", lease=1)
    assert not (await asyncio.wait([waiting], timeout=1.5))[0]
    boss.cancel("op", reason="not needed")
    with pytest.raises(runwatch.AlreadyDone, match=r"before its turn came \(not needed\)"):
        await waiting
