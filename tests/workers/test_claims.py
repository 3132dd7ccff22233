"""A claim's life in the background: leases, progress, cancels, loss and handing on."""

import asyncio
import gc
import threading

import pytest

import runwatch
from runwatch._worker.session import Session
from tests.support.api import Api
from tests.support.clock import wait_for_an_outage
from tests.support.proxy import Proxy
from tests.support.servers import eventually
from tests.workers.flavours import done, soon, within

slow = pytest.mark.slow


def calls(server, method):
    return server.metric("runwatch_calls_total", method=method)


async def renewed(boss, claim):
    """Waits until the server hears of the claim again."""
    heard = boss.get(claim.id).holder.last_heard_at
    await soon(lambda: boss.get(claim.id).holder.last_heard_at > heard)


async def test_an_empty_queue_gives_none(rw):
    assert await done(rw.claim()) is None


async def test_a_claim_waits_for_work(rw, boss, server):
    def create_once_it_waits():
        eventually(lambda: server.metric("runwatch_watchers"))
        boss.create_run("late", input=[1])

    await soon(lambda: not server.metric("runwatch_watchers"))
    threading.Thread(target=create_once_it_waits).start()
    async with within(await done(rw.claim(names="late", wait=30))) as run:
        run.result = run.input
    assert boss.result(run.id) == [1]


async def test_a_cancel_arrives_by_the_watch_and_ends_the_work(rw, boss):
    boss.create_run(id="r")
    run = await done(rw.claim(lease=3600))
    assert not await done(run.wait_until_stopped(0.01))
    boss.cancel("r", reason="wrong data")
    # The first renewal is ten seconds away.
    assert await done(run.wait_until_stopped(8))
    with pytest.raises(runwatch.Stopped, match="cancel was requested"):
        async with within(run):
            run.raise_if_stopped()
    assert boss.get("r").state == "cancelled"


async def test_a_lost_claim_is_noticed_and_changes_nothing(rw, boss):
    boss.create_job(id="j", policy=runwatch.Policy(max_attempts=2))
    job = await done(rw.claim(lease=3600))
    boss.reporter("j", attempt=1, force=True).fail("preempted", retryable=True)
    assert await done(job.wait_until_stopped(8))
    assert job.stop_reason == "lost"
    with pytest.raises(runwatch.ClaimLost):
        await done(job.exit(0))


async def test_a_scheduler_hands_a_claim_to_an_agent(rw, boss, connect, server):
    boss.create_job(id="j", input={"epochs": 3})
    first = await done(rw.claim(kinds=["job"]))
    await done(first.save_checkpoint({"epoch": 1}))
    await done(first.requeue("no_capacity"))
    assert boss.get("j").queue_reason == "no_capacity"

    token = (await done(rw.claim(kinds=["job"], lease=600))).detach()
    agent = connect(server.address, workspace="elsewhere")
    async with within(await done(agent.attach(f"\ufeff{token}\r\n"))) as job:
        assert (job.id, job.input, job.checkpoint) == ("j", {"epochs": 3}, {"epoch": 1})
    assert (boss.get("j").state, boss.get("j").attempt) == ("succeeded", 1)
    for stale in (token, token[:-3], "nonsense"):
        with pytest.raises(runwatch.ClaimLost):
            await done(agent.attach(stale))


async def test_images_left_unreported_are_refunded(rw, boss):
    boss.grant(10)
    boss.create_generation(id="g", image_count=2, points_per_image=3)
    async with within(await done(rw.claim())) as task:
        await done(task.image(0, "https://example.com/0.png"))
    assert boss.get("g").failure.code == "images_missing"
    assert [image.failure.code for image in boss.get("g").generation.failed_images] == ["not_made"]
    assert boss.balance().remaining_points == 7


async def test_an_interrupted_claim_goes_back_to_the_queue(rw, boss):
    boss.create_run(id="r")
    with pytest.raises(KeyboardInterrupt):
        async with within(await done(rw.claim())):
            raise KeyboardInterrupt
    assert (boss.get("r").state, boss.get("r").attempt) == ("queued", 1)


@pytest.mark.parametrize("verdict", ["approve", "reject", "cancel"])
async def test_require_approval_waits_for_the_answer(rw, boss, verdict):
    def answer():
        boss.wait("r", stop_at_approval=True, timeout=30)
        getattr(boss, verdict)("r", **{} if verdict == "cancel" else {"key": "wire"})

    boss.create_run(id="r")
    approver = threading.Thread(target=answer)
    approver.start()
    run = await done(rw.claim())
    try:
        async with within(run):
            approval = await done(run.require_approval("wire", "Pay?"))
            assert await done(run.require_approval("wire", "Pay?")) == approval
    except runwatch.Stopped as stopped:
        assert stopped.reason == {"reject": "ended", "cancel": "cancelled"}[verdict]  # noqa: PT017
    approver.join()
    expected = {"approve": "succeeded", "reject": "failed", "cancel": "cancelled"}[verdict]
    assert boss.get("r").state == expected


@slow
async def test_progress_is_coalesced_and_never_waits_for_the_server(connect, start_server):
    server = start_server()
    rw = connect(server.address)
    async with within(rw.track(id="t")) as op:
        server.freeze()
        for step in range(20_001):
            op.progress(step)
        server.thaw()
        await soon(lambda: op.operation.progress and op.operation.progress.current == 20_000)
    assert (await done(rw.get("t"))).revision < 10


@slow
async def test_one_call_renews_every_claim(connect, start_server, workspace):
    server = start_server()
    boss = runwatch.Client(server.address, workspace=workspace)
    clients = [connect(server.address), connect(server.address)]
    await done(clients[0].create_batch([runwatch.Spec.run()] * 30))
    claims = [await done(clients[number % 2].claim(lease=2)) for number in range(30)]
    before, began = calls(server, "RenewSession"), asyncio.get_running_loop().time()
    heard = {run.id: run.holder.last_heard_at for run in boss.list()}
    await soon(lambda: calls(server, "RenewSession") >= before + 3)
    beats, seconds = (
        calls(server, "RenewSession") - before,
        asyncio.get_running_loop().time() - began,
    )
    assert beats <= 2 * seconds + 2
    assert all(run.holder.last_heard_at > heard[run.id] for run in boss.list())
    boss.close()
    for claim in claims:
        assert (await done(claim.succeed())).state == "succeeded"
    await soon(lambda: server.metric("runwatch_watchers") == 0)


@slow
async def test_many_claims_share_one_stream_and_each_hears_its_own_news(connect, start_server):
    server = start_server()
    rw = connect(server.address)
    await done(rw.create_batch([runwatch.Spec.run()] * 80))
    claims = [await done(rw.claim(lease=3600)) for _ in range(80)]
    await soon(lambda: server.metric("runwatch_watchers") == 1)
    for claim in claims[::2]:
        await done(rw.cancel(claim.id))
    # No renewal tells a claim of its operation, so this news came by the stream.
    await soon(lambda: all(claim.operation.cancel_requested for claim in claims[::2]))
    assert [claim.stop_reason for claim in claims] == ["cancelled", None] * 40
    for claim in claims:
        claim.detach()
    await soon(lambda: server.metric("runwatch_watchers") == 0)


@slow
async def test_a_claim_that_is_dropped_runs_out(rw, boss):
    boss.create_run(id="r")
    await done(rw.claim(lease=1))
    gc.collect()
    await soon(lambda: boss.get("r").done)
    assert boss.get("r").failure.code == "worker_lost"


@slow
@pytest.mark.parametrize("signal", ["kill", "stop"])
async def test_a_server_restart_fails_no_healthy_worker(start_server, signal):
    """Both clients go through the same outage, which outlasts their leases."""
    server = start_server()
    with runwatch.Client(server.address) as rw, rw.track(lease=3) as first:
        async with runwatch.AsyncClient(server.address) as aio, aio.track(lease=3) as second:
            claims = (first, second)
            await asyncio.to_thread(getattr(server, signal))
            for claim in claims:
                claim.progress(1)
            await asyncio.to_thread(wait_for_an_outage)
            await asyncio.to_thread(server.start)
            await soon(lambda: all(claim.operation.progress for claim in claims))
            for claim in claims:
                await renewed(rw, claim)
                assert (claim.stop_reason, claim.operation.progress.current) == (None, 1)
            for claim in claims:
                await aio.cancel(claim.id)
            await soon(lambda: all(claim.stop_reason == "cancelled" for claim in claims))
    with rw:
        assert [run.state for run in rw.list()] == ["succeeded"] * 2


@slow
async def test_a_claim_outlasts_resets_and_a_stalled_connection(connect, server, boss):
    with Proxy(server.port) as proxy:
        async with within(connect(proxy.address).track(id="t", lease=4)) as op:
            for _ in range(3):
                proxy.reset()
                spent = op.operation.cost_usd
                await done(op.add_spend(1))
                await soon(lambda spent=spent: op.operation.cost_usd > spent)
            proxy.stall()
            await renewed(boss, op)
            boss.cancel("t")
            await soon(lambda: op.operation.cancel_requested, seconds=8)
            assert op.stop_reason == "cancelled"
    assert boss.get("t").state == "succeeded"


@slow
async def test_a_claim_whose_answer_never_arrives_uses_no_attempt(connect, server, boss):
    boss.create_job(id="j")
    with Proxy(server.port) as proxy:
        rw = connect(proxy.address, retry_for=0)
        await done(rw.balance())
        proxy.lose_answers()

        def cut_once_claimed():
            eventually(lambda: boss.get("j").holder)
            proxy.reset()

        threading.Thread(target=cut_once_claimed).start()
        with pytest.raises(runwatch.Unreachable):
            await done(rw.claim(lease=3600))
        await soon(lambda: not boss.get("j").holder)
    assert (boss.get("j").state, boss.get("j").attempt) == ("queued", 1)


async def test_a_renewal_that_overtakes_an_attach_costs_it_no_news(rw, boss, server, monkeypatch):
    boss.create_run()
    claim, add = await done(rw.claim(lease=3600)), Session.add
    renewals, token = calls(server, "RenewSession"), claim.detach()
    await soon(lambda: calls(server, "RenewSession") > renewals)

    def add_after_a_late_renewal(session, state):
        with Api(server.address) as api:
            api.RenewSession(session_id=session.id, left_tokens=[token])
        return add(session, state)

    monkeypatch.setattr(Session, "add", add_after_a_late_renewal)
    run = await done(rw.attach(token))
    boss.cancel(run.id)
    await soon(lambda: run.operation.cancel_requested, seconds=8)
    await done(run.cancelled())


async def test_a_claim_that_is_attached_where_it_was_detached_hears_its_news(rw, boss):
    for _ in range(5):
        boss.create_run()
        run = await done(rw.attach((await done(rw.claim(lease=3600))).detach()))
        boss.cancel(run.id)
        await soon(lambda run=run: run.operation.cancel_requested, seconds=8)
        await done(run.cancelled())


@slow
async def test_other_claims_do_not_keep_one_whose_create_was_never_answered(connect, server, boss):
    with Proxy(server.port) as proxy:
        rw = connect(proxy.address, retry_for=0)
        async with within(rw.track(required=True)):
            proxy.lose_answers()
            threading.Thread(
                target=lambda: eventually(lambda: [*boss.list(ids="t")]) and proxy.reset()
            ).start()
            with pytest.raises(runwatch.Unreachable):
                async with within(rw.track(id="t", lease=1)):
                    pytest.fail("it began")
            await soon(lambda: boss.get("t").done)
    assert boss.get("t").failure.code == "worker_lost"
