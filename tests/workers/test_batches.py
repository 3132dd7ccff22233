"""A worker claims and renews its tasks together, and one stream brings their news."""

import threading

import pytest

from runwatch import InvalidField, Spec
from runwatch._worker.report_sender import ReportSender
from tests.client.counts import calls
from tests.support.proxy import Proxy
from tests.support.servers import Server
from tests.support.servers import serving as running
from tests.workers.flavours import done, serving, soon

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server for these tests alone, because they count its calls."""
    folder = tmp_path_factory.mktemp("server")
    with running(Server(folder / "runwatch.db", folder)) as server:
        yield server


async def test_brief_tasks_share_a_claim_and_need_no_confirmation(rw, boss, server):
    boss.create_batch(Spec.run(input=number, group="g") for number in range(40))
    before = calls(server)
    async with serving(rw, lambda run: run.input * 2, concurrency=40, lease=600):
        await soon(lambda: boss.group("g").done)
        counted = calls(server) - before
    assert [counted[name] for name in ("BatchClaim", "Heartbeat", "Watch")] == [1, 0, 0]
    # A stream that opens after the claims have come asks for what it may have missed.
    assert counted["RenewSession"] <= 1
    assert sorted(run.result for run in boss.list()) == list(range(0, 80, 2))


async def test_a_worker_holds_no_more_claims_than_it_has_places(rw, boss):
    made, started = boss.create_batch([Spec.run(group="g")] * 9), []
    gates = {id: threading.Event() for id in made}

    def hold(run):
        started.append(run.id)
        gates[run.id].wait(30)

    async with serving(rw, hold, concurrency=4):
        try:
            await soon(lambda: len(started) == 4)
            assert boss.group("g").counts == {"running": 4, "queued": 5}
            for id in started[:2]:
                gates[id].set()
            await soon(lambda: len(started) == 6)
            assert boss.group("g").counts == {"succeeded": 2, "running": 4, "queued": 3}
        finally:
            for gate in gates.values():
                gate.set()


async def test_an_ending_that_hangs_keeps_no_other_place_empty(rw, boss, monkeypatch):
    flush, gate = ReportSender.flush, threading.Event()

    async def hang(sender):
        while sender._heading.id == "first" and not gate.is_set():
            await sender.caller.runtime.sleep(0.01)
        await flush(sender)

    monkeypatch.setattr(ReportSender, "flush", hang)
    boss.create_run(id="first")
    boss.create_batch([Spec.run(group="g")] * 3)
    async with serving(rw, lambda _: None, concurrency=2):
        try:
            await soon(lambda: boss.group("g").done)
            assert boss.get("first").state == "running"
        finally:
            gate.set()


async def test_lasting_tasks_share_one_stream_and_each_hears_its_cancel(rw, boss, server):
    claims, gate = {}, threading.Event()

    def hold(run):
        claims[run.id] = run
        gate.wait(30)

    async with serving(rw, hold, concurrency=4, lease=3600):
        try:
            for id in "abcd":
                boss.create_run(id=id)
                await soon(lambda id=id: id in claims)
            await soon(lambda: server.metric("runwatch_watchers") == 1)
            for id in "ad":
                boss.cancel(id)
            # No renewal tells a claim of its operation, so this news came by the stream.
            await soon(lambda: all(claims[id].operation.cancel_requested for id in "ad"))
            assert [claims[id].stop_reason for id in "bc"] == [None, None]
        finally:
            gate.set()
    await soon(lambda: server.metric("runwatch_watchers") == 0)


async def test_a_claim_whose_ending_is_refused_still_hears_its_cancel(rw, boss):
    boss.create_job(id="j")
    job = await done(rw.claim(lease=3600))
    with pytest.raises(InvalidField):
        await done(job.succeed())
    boss.cancel("j")
    await soon(lambda: job.operation.cancel_requested, seconds=8)
    job.detach()


async def test_a_cancel_that_comes_at_once_is_not_missed(rw, boss):
    boss.create_run(id="r")
    run = await done(rw.claim(lease=3600))
    boss.cancel("r")
    await soon(lambda: run.operation.cancel_requested, seconds=8)
    run.detach()


@pytest.mark.parametrize("then", ["goes on", "stops"])
async def test_a_batch_whose_answer_is_lost_is_found_again(connect, server, boss, then):
    made, ran = boss.create_batch([Spec.run(group="g")] * 4), []
    with Proxy(server.port) as proxy:
        rw = connect(proxy.address)
        await done(rw.balance())
        proxy.lose_answers()
        async with serving(rw, lambda run: ran.append(run.id), concurrency=4, lease=3600):
            await soon(lambda: boss.group("g").counts == {"running": 4})
            if then == "goes on":
                proxy.reset()
                await soon(lambda: boss.group("g").done)
            else:
                # This lets the worker's last calls through, on a new connection.
                await done(rw.close())
    expected = ("succeeded", made) if then == "goes on" else ("queued", [])
    assert {(run.state, run.attempt) for run in boss.list()} == {(expected[0], 1)}
    assert sorted(ran) == sorted(expected[1])
