"""Work that the server has ended keeps its record true, and its locks, until its code returns."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import runwatch
from runwatch._transport.caller import Caller
from runwatch._worker import report_sender
from runwatch._worker.session import Session
from tests.support.proxy import Proxy
from tests.workers.flavours import done, from_thread, serving, soon, within

pytestmark = pytest.mark.slow

slow = pytest.mark.slow
# Only a release ends such a grace within a test.
BRIEF = runwatch.Policy(max_runtime=0.2, cancel_grace=600)
CHEAP = runwatch.Policy(budget_usd=1, cancel_grace=600)


def text(boss, id="op"):
    return "".join(chunk.text for chunk in boss.output(id))


async def test_calls_in_flight_at_a_groups_budget_all_count(rw, boss, caplog):
    boss.set_group("g", budget_usd=1)
    boss.create_batch([runwatch.Spec.run(group="g")] * 6)
    loop, in_flight, stops = asyncio.get_running_loop(), threading.Barrier(6), []

    def call_a_model(run):
        in_flight.wait(20)
        from_thread(loop, run.add_spend("0.50"))
        in_flight.wait(20)
        stops.append(from_thread(loop, run.wait_until_stopped(20)))
        run.raise_if_stopped()

    loop.set_default_executor(ThreadPoolExecutor(8))
    async with serving(rw, call_a_model, concurrency=6):
        await soon(lambda: len(stops) == 6 and not boss.group("g").active)
    assert boss.usage().total.cost_usd == boss.group("g").cost_usd == Decimal("3.00")
    assert (stops, caplog.text) == ([True] * 6, "")


async def test_a_lock_is_kept_until_its_holder_has_cleaned_up(rw, boss):
    boss.create_run(id="op", locks="volume", policy=BRIEF)
    boss.create_run(id="next", locks="volume")
    loop, clean, order = asyncio.get_running_loop(), threading.Event(), []

    def work(run):
        if run.id == "op":
            from_thread(loop, run.wait_until_stopped(20))
            with pytest.raises(runwatch.AlreadyDone):
                from_thread(loop, run.fail("too_slow"))
            order.append("stopping")
            clean.wait(20)
        order.append(run.id)

    async with serving(rw, work, concurrency=2):
        await soon(lambda: order)
        assert boss.wait("op").state == "timed_out"
        assert boss.get("next").blocker.winding_down
        clean.set()
        await soon(lambda: boss.get("next").done)
    assert order == ["stopping", "op", "next"]


async def test_what_stopping_code_says_is_kept_and_followed_to_the_end(rw, boss):
    with pytest.raises(OSError, match="disk"):  # noqa: PT012
        async with within(rw.track(id="op", policy=CHEAP)) as run:
            following = asyncio.get_running_loop().run_in_executor(
                None, lambda: "".join(chunk.text for chunk in boss.output("op", follow=True))
            )
            run.progress(1)
            await done(run.add_spend(1))
            assert (run.stop_reason, run.operation.failure.code) == ("ended", "budget_reached")
            rerun = boss.rerun("op", from_checkpoint=True)
            run.log("saving")
            run.metrics(loss=0.5)
            await done(run.save_checkpoint({"step": 7}))
            await done(run.artifact("model", "https://example.com/7"))
            await done(run.spend("1.25"))
            raise OSError("disk")
    await done(run.add_spend("0.25"))
    ended, output = boss.get("op"), await following
    assert (ended.cost_usd, ended.late_spend_usd) == (1, Decimal("0.50"))
    assert (ended.winding_down_until, ended.artifacts[0].name) == (None, "model")
    assert output.startswith("saving\nTraceback")
    assert output.endswith("OSError: disk\n")
    assert len(boss.metrics("op")) == 1
    with boss.claim(ids=rerun.id) as again:
        assert again.checkpoint == {"step": 7}


async def test_a_decorated_function_is_released_when_it_returns(rw, boss):
    @rw.track(id="op", policy=BRIEF)
    async def work():
        await soon(lambda: boss.get("op").winding_down_until)
        raise OSError("disk")

    with pytest.raises(OSError, match="disk"):
        await work()
    assert boss.get("op").winding_down_until is None
    assert text(boss).count("OSError: disk") == 1


async def test_a_stop_leaves_no_traceback(rw, boss):
    def reject():
        boss.wait("op", stop_at_approval=True)
        boss.reject("op", key="pay")

    boss.create_run(id="op")
    threading.Thread(target=reject).start()
    with pytest.raises(runwatch.Stopped, match="approval_rejected"):  # noqa: PT012
        async with within(await done(rw.claim())) as run:
            try:
                await done(run.require_approval("pay"))
            finally:
                run.log("undone")
    assert (text(boss), boss.get("op").winding_down_until) == ("undone\n", None)


async def test_a_claim_without_a_block_is_released_by_its_ending(rw, boss):
    boss.set_group("g", budget_usd=1)
    boss.create_run(id="op", group="g")
    run = await done(rw.claim())
    await done(run.add_spend(1))
    assert run.stop_reason == "ended"
    assert boss.get("op").winding_down_until
    with pytest.raises(runwatch.AlreadyDone):
        await done(run.succeed())
    assert boss.get("op").winding_down_until is None


async def test_a_claim_that_was_handed_on_is_released_only_by_its_last_holder(rw, boss):
    boss.create_run(id="op", policy=CHEAP)
    async with within(await done(rw.claim())) as scheduler:
        agent = boss.attach(scheduler.detach())
        await done(scheduler.add_spend(1))
    with agent:
        assert boss.get("op").winding_down_until
    assert boss.get("op").winding_down_until is None


async def test_a_renewal_that_brings_the_news_first_finds_out_why(rw, boss, no_news):
    async with within(rw.track(id="op", policy=BRIEF, lease=1)) as run:
        assert await done(run.wait_until_stopped(20))
        assert (run.stop_reason, run.operation.state) == ("ended", "timed_out")
        run.log("last words")
    assert (text(boss), boss.get("op").winding_down_until) == ("last words\n", None)


async def test_a_claim_that_ends_before_its_work_begins_is_released(rw, boss, monkeypatch):
    async def open_too_late(session):
        (claim,) = session.claims.values()
        boss.reporter(boss.create_run(group="g").id).add_spend(1)
        await claim.until(lambda: not claim.held)

    monkeypatch.setattr(Session, "opened", open_too_late)
    boss.set_group("g", budget_usd=1)
    boss.create_run(id="op", group="g", policy=CHEAP)
    assert await done(rw.claim()) is None
    assert (boss.get("op").state, boss.get("op").winding_down_until) == ("failed", None)

    boss.set_group("g", budget_usd=2)
    boss.create_run(id="next", group="g", policy=CHEAP)
    async with serving(rw, lambda run: pytest.fail("it ran")):
        await soon(lambda: boss.get("next").done and not boss.group("g").active)


async def test_spend_counts_after_a_lost_claim_a_last_image_and_a_relays_ending(rw, boss):
    boss.create_generation(id="op", image_count=1, policy=runwatch.Policy(max_attempts=2))
    lost = await done(rw.claim())
    boss.reporter("op", attempt=1, force=True).fail("preempted", retryable=True)
    await done(lost.add_spend(1))
    async with within(await done(rw.claim(wait=20))) as task:
        await done(task.image(0, "https://example.com/0.png"))
        await done(task.add_spend(2))
    ended = boss.get("op")
    assert (ended.state, ended.cost_usd, ended.late_spend_usd) == ("succeeded", 1, 2)

    relay = rw.reporter(boss.create_run(id="relayed").id)
    await done(relay.succeed())
    await done(relay.add_spend(3))
    assert boss.get("relayed").late_spend_usd == 3


async def test_work_that_ends_by_itself_costs_no_other_call(rw, boss, monkeypatch):
    boss.create_generation(image_count=1)
    calls, call_once = [], Caller.call_once

    def counted(caller, method, *arguments):
        # The session may be renewed at any time, for an earlier test's claims.
        calls.extend({method.name} - {"RenewSession"})
        return call_once(caller, method, *arguments)

    monkeypatch.setattr(Caller, "call_once", counted)
    async with within(await done(rw.claim())) as task:
        await done(task.failed_image(0, "refused"))
    async with within(rw.track()):
        pass
    assert calls == ["Claim", "Report", "Create", "Report"]


async def test_an_outage_neither_holds_up_a_release_nor_hides_an_exception(
    connect, server, boss, monkeypatch, caplog
):
    monkeypatch.setattr(report_sender, "_RELEASE_SECONDS", 0.1)
    with Proxy(server.port) as proxy, pytest.raises(OSError, match="disk"):  # noqa: PT012
        async with within(connect(proxy.address, retry_for=600).track(policy=CHEAP)) as run:
            await done(run.add_spend(1))
            proxy.close()
            raise OSError("disk")
    assert f"{run.id} is not released" in caplog.text


@slow
async def test_a_task_that_outlasts_the_drain_is_released_as_it_leaves(server, workspace, boss):
    boss.create_run(id="op", policy=CHEAP)
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:

        @rw.worker(drain=0)
        async def worker(run):
            await run.add_spend(1)
            worker.stop()
            try:
                await asyncio.sleep(60)
            finally:
                run.log(boss.get("op").winding_down_until is not None)

        await worker.serve()
        assert (text(boss), boss.get("op").winding_down_until) == ("True\n", None)
