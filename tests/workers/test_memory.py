"""What a worker holds during an outage is bounded for the whole process."""

import asyncio
import gc
import re
import tracemalloc
from contextlib import contextmanager

import pytest

import runwatch
from runwatch._output import quota, writer
from runwatch._worker import report_sender
from tests.workers.flavours import soon

pytestmark = pytest.mark.slow

BOUND = 512 * 1024


@pytest.fixture(autouse=True)
def small_quota(monkeypatch):
    monkeypatch.setattr(quota, "_MOST_BYTES", BOUND)
    monkeypatch.setattr(quota, "_quota", quota.Quota())


@contextmanager
def frozen(server):
    server.freeze()
    try:
        yield
    finally:
        server.thaw()


@pytest.fixture
def claims(boss):
    boss.create_batch([runwatch.Spec.run()] * 20)
    held = [boss.claim() for _ in range(20)]
    yield held
    for claim in held:
        claim.succeed()


def stored(boss, id, unit):
    """Gives the text without its marks, and how much those say was dropped."""
    text = "".join(chunk.text for chunk in boss.output(id))
    dropped = re.findall(rf"([\d,]+) {unit} were dropped", text)
    kept = re.sub(r"\n\[runwatch: .*?]\n", "", text)
    return kept, sum(int(count.replace(",", "")) for count in dropped)


@pytest.mark.parametrize("unit", ["bytes", "points"])
def test_all_places_share_one_bound_and_the_quiet_lose_nothing(
    server, boss, claims, monkeypatch, unit
):
    monkeypatch.setattr(writer, "_LONGEST_HOLD_UP", 0)
    quiet, *noisy = claims
    line, values = "€" * 3333 + "\n", {f"m{n}": n for n in range(25)}
    with frozen(server):
        quiet.log("first")
        tracemalloc.start()
        for _ in range(50):
            for claim in noisy:
                claim.write(line) if unit == "bytes" else claim.metrics(values)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        quiet.log("last")
    assert held < 3 * BOUND
    for claim in claims:
        claim.flush()
    assert stored(boss, quiet.id, unit) == ("first\nlast\n", 0)
    for claim in noisy:
        kept, dropped = stored(boss, claim.id, unit)
        if unit == "bytes":
            assert len(kept.encode()) + dropped == 50 * len(line.encode())
        else:
            points = sum(series.total_points for series in boss.metrics(claim.id).values())
            assert points + dropped == 50 * len(values)


async def test_threads_wait_for_a_server_that_keeps_up_and_lose_nothing(boss, claims, monkeypatch):
    monkeypatch.setattr(writer, "_LONGEST_HOLD_UP", 30)

    def write(claim):
        for _ in range(100):
            claim.write("é" * 1000)
        claim.flush()

    await asyncio.gather(*(asyncio.to_thread(write, claim) for claim in claims[:5]))
    for claim in claims[:5]:
        assert stored(boss, claim.id, "bytes") == ("é" * 100_000, 0)


async def test_reporters_cannot_pile_up_and_garbage_gives_back_its_share(
    server, boss, closed_port, monkeypatch, caplog
):
    monkeypatch.setattr(quota, "_MOST_OPERATIONS", 2)
    late = boss.reporter(boss.create_run(id="late").id)
    with runwatch.Client(f"127.0.0.1:{closed_port}", retry_for=0) as cut_off:
        reporters = [cut_off.reporter(id) for id in "ab"]
        for place in range(2):
            reporters[place].log("unsent")
        late.write("lost")
        assert "too many operations have output" in caplog.text
        del reporters
        await soon(lambda: (gc.collect(), not quota.process_quota()._holders)[1])
    late.write("kept")
    late.flush()
    assert stored(boss, "late", "bytes") == ("kept", 4)


async def test_a_report_whose_caller_has_left_is_not_kept(server, workspace):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        async with rw.track(required=True) as run:
            with frozen(server):
                for step in range(20):
                    with pytest.raises(TimeoutError):
                        await asyncio.wait_for(run.save_checkpoint(step), 0.005)
                assert not any(report_sender.reports._queues.values())
        assert (await rw.get(run.id)).state == "succeeded"
