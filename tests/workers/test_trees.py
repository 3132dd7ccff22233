"""Work that starts other work, waits for it, and is stopped meanwhile."""

import asyncio
import contextlib
import logging
from decimal import Decimal

import pytest

import runwatch
from runwatch import Policy, Spec, Stopped
from tests.workers.flavours import done, soon, within


async def outcome(call, *arguments, **options):
    """Makes a call that may block, without holding up the loop. An iterator is read to its end."""

    def begin():
        value = call(*arguments, **options)
        return list(value) if hasattr(value, "__next__") else value

    value = await asyncio.to_thread(begin)
    return [item async for item in value] if hasattr(value, "__anext__") else await done(value)


@contextlib.asynccontextmanager
async def served(worker):
    is_blocking = isinstance(worker, runwatch.Worker)
    task = asyncio.create_task(asyncio.to_thread(worker.serve) if is_blocking else worker.serve())
    try:
        yield
    finally:
        worker.stop()
        await task


async def blocked(run, wait):
    """Starts a wait, and returns its task once it listens for a stop of the claim."""
    task = asyncio.create_task(wait)
    await soon(lambda: run._state.changes.wakers or task.done())
    return task


@pytest.fixture
def research(rw):
    def blocking(run):
        pages = [rw.create_run("fetch", input=url, parent=run) for url in run.input]
        return [rw.result(page.id) for page in pages]

    async def awaiting(run):
        pages = [await rw.create_run("fetch", input=url, parent=run) for url in run.input]
        return [await rw.result(page.id) for page in pages]

    function = blocking if isinstance(rw, runwatch.Client) else awaiting
    return rw.worker("research", drain=0)(function)


async def test_a_run_adds_up_the_children_that_it_waits_for(rw, boss, research):
    async with served(research):
        run = boss.create_run("research", input=["a", "b"], policy=Policy(budget_usd="2"))
        watched = asyncio.create_task(outcome(rw.watch, root=run.id, until_done=True))
        for _ in range(2):
            with await outcome(boss.claim, parent=run, wait=20) as fetch:
                fetch.add_spend("0.25")
                fetch.result = fetch.input.upper()
        ended = await outcome(rw.wait, run.id, tree=True)
    assert (ended.result, ended.cost_usd, ended.tree.cost_usd) == (["A", "B"], 0, Decimal("0.5"))
    assert (ended.tree.counts, ended.tree.done) == ({"succeeded": 3}, True)
    assert len({event.operation.id for event in await watched}) == 3
    child = boss.get(fetch.id)
    assert (child.parent_id, child.root_id, child.tree) == (run.id, run.id, None)
    assert [top.id for top in boss.list(roots_only=True)] == [run.id]
    [row] = boss.usage(by="root_name", parent=run).rows
    assert (row.keys, row.cost_usd) == ({"root_name": "research"}, Decimal("0.5"))
    assert boss.purge(root=run).purged == 3


@pytest.mark.parametrize("stop", ["cancel", "budget", "shutdown"])
async def test_a_stop_ends_a_wait_for_a_child_that_goes_on(boss, research, stop, caplog):
    async with served(research):
        run = boss.create_run("research", input=["a"], policy=Policy(budget_usd="2"))
        fetch = await outcome(boss.claim, parent=run, wait=20)
        if stop == "cancel":
            boss.cancel(run.id)
        elif stop == "budget":
            fetch.add_spend("2")
        else:
            research.stop()
        state = {"cancel": "cancelled", "budget": "failed", "shutdown": "queued"}[stop]
        await soon(lambda: (now := boss.get(run.id)).state == state and not now.winding_down_until)
    assert boss.get(fetch.id).done == (stop == "budget")
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert not list(boss.output(run.id))
    fetch.detach()


def waits_for(rw, task, parent):
    return [
        lambda: rw.wait(task.id),
        lambda: rw.wait(task.id, tree=True),
        lambda: rw.as_completed([task.id]),
        lambda: rw.as_completed(parent=parent),
        lambda: rw.watch(names="draw", done=True, until_done=True),
        lambda: rw.group("drawings", wait=None),
        lambda: rw.images(task.id),
        lambda: rw.output(task.id, follow=True),
    ]


async def test_every_wait_for_a_grandchild_ends_when_the_claim_is_lost(rw, boss):
    top = boss.create_run("top")
    async with within(rw.track("middle", parent=top, policy=Policy(max_attempts=2))) as run:
        step = boss.create_run("step", parent=run)
        task = boss.create_generation("draw", parent=step, group="drawings")
        waits = waits_for(rw, task, step)[1::2]
        tasks = [asyncio.create_task(outcome(wait)) for wait in waits]
        await soon(lambda: len(run._state.changes.wakers) == len(tasks))
        boss.reporter(run.id, attempt=1, force=True).fail("preempted", retryable=True)
        for wait in (*tasks, *map(outcome, waits_for(rw, task, step))):
            with pytest.raises(Stopped) as stopped:
                await wait
            assert (stopped.value.reason, stopped.value.operation.id) == ("lost", run.id)
    assert (boss.get(task.id).state, run._state.changes.wakers) == ("queued", set())


@pytest.mark.parametrize("which", [0, 2, 4, 5, 6, 7])
async def test_a_childs_ending_does_not_overtake_the_cancel(rw, boss, no_news, which):
    with contextlib.suppress(Stopped):
        async with within(rw.track("top")) as run:
            task = boss.create_generation("draw", parent=run, group="drawings")
            boss.cancel(run.id)
            await outcome(waits_for(rw, task, run)[which])
    assert boss.get(run.id).state == "cancelled"


async def test_a_childs_ending_does_not_overtake_the_budget(rw, boss, no_news):
    async with within(rw.track("top", policy=Policy(budget_usd=1))) as run:
        child = boss.create_run(parent=run)
        boss.reporter(child.id).spend(1)
        with pytest.raises(Stopped, match=r"it has ended \(budget_reached"):
            await outcome(rw.result, child.id)


@pytest.mark.slow
def test_a_cancel_that_is_still_on_its_way_down_counts(boss, no_news):
    top = boss.create_run("top")
    boss.create_batch([Spec.run(parent=top)] * 1000)
    with contextlib.suppress(Stopped), boss.track("middle", parent=top) as run:
        child = boss.create_run(parent=run)
        boss.cancel(top.id)
        boss.cancel(child.id)
        boss.wait(child.id)
    assert boss.get(run.id).state == "cancelled"


async def test_a_child_that_is_cancelled_alone_does_not_stop_its_parent(rw, boss):
    async with within(rw.track("top")) as run:
        child = boss.cancel(boss.create_run(parent=run).id)
        with pytest.raises(runwatch.Cancelled):
            await outcome(rw.result, child.id)
    assert boss.get(run.id).state == "succeeded"


async def test_a_create_under_stopped_work_raises_its_stop(rw, boss, no_news):
    finished = boss.cancel(boss.create_run().id)
    with contextlib.suppress(Stopped):
        async with within(rw.track("top")) as run:
            child = boss.create_run(parent=run)
            boss.cancel(run.id)
            with pytest.raises(Stopped):
                await done(rw.create_batch([Spec.run(), Spec.job(parent=child.id)]))
            with pytest.raises(runwatch.WrongState):
                await done(rw.create_run(parent=finished))
            async with within(rw.track("late", parent=run)):
                pytest.fail("a child of cancelled work has started")
    assert boss.get(run.id).tree.counts == {"cancelled": 2}


async def test_a_tracked_child_stops_waiting_for_its_turn(rw, boss):
    def work():
        with boss.track("child", parent=run, group="paused"):
            pytest.fail("a paused group has let work start")

    boss.set_group("paused", paused=True)
    async with within(rw.track("top")) as run:
        waiting = await blocked(run, outcome(work))
        boss.cancel(run.id)
        with pytest.raises(Stopped):
            await waiting


async def test_stopped_work_can_wait_for_what_is_not_below_it(rw, boss):
    top = boss.create_run("top")
    sibling, stranger = boss.create_run(parent=top), boss.create_run()
    async with within(rw.track("middle", parent=top)) as run:
        boss.create_run(parent=run)
        waiting = await blocked(run, outcome(rw.as_completed, [sibling.id, stranger.id]))
        boss.cancel(run.id)
        await soon(lambda: run.stop_reason)
        assert not (await outcome(rw.wait, sibling.id, timeout=0)).done
        for other in (sibling, stranger):
            boss.reporter(other.id).succeed()
        assert [other.id for other in await waiting] == [sibling.id, stranger.id]


def test_the_same_id_on_another_server_stops_nothing(boss, start_server):
    with runwatch.Client(start_server().address, workspace=boss._caller.scope().workspace) as other:
        other.reporter(other.create_run(id="nightly").id).succeed()
        with boss.track("work", id="nightly") as run:
            assert list(other.output("nightly", follow=True)) == []
            assert not run.stop_reason


async def test_work_that_has_ended_itself_can_wait_for_its_children(rw, boss):
    async with within(rw.track("top")) as run:
        child = boss.create_run(parent=run)
        await done(run.succeed())
        assert not (await outcome(rw.wait, run.id, tree=True, timeout=0)).tree.done
        boss.reporter(child.id).succeed(7)
        assert await outcome(rw.result, child.id) == 7


async def test_a_parent_brings_its_scope_along(rw, boss):
    staging = boss.with_options(environment="staging")
    parent, namesake = staging.create_run(id="p"), boss.create_run(id="p")
    anywhere = rw.with_options(environment="*")
    await done(anywhere.create_run(parent=parent))
    await done(rw.create_batch([Spec.run(parent=parent)]))
    async with within(anywhere.track("tracked", parent=parent)) as run:
        await done(anywhere.create_run(parent=run))
    assert (staging.get("p").tree.total, boss.get("p").tree) == (5, None)
    assert len(await outcome(anywhere.list, root=namesake)) == 1
    for refused in (
        lambda: staging.create_run(parent=namesake),
        lambda: staging.purge(root=namesake),
        lambda: boss.create_batch([Spec.run(parent=parent), Spec.run(parent=namesake)]),
    ):
        with pytest.raises(runwatch.InvalidField, match="is in the environment"):
            refused()


def test_a_parent_must_stand_for_work(boss):
    assert not boss.create_run(parent=runwatch.current()).parent_id
    for parent in ("", 7, Spec.run()):
        with pytest.raises(runwatch.InvalidField, match=r"^parent is"):
            boss.create_run(parent=parent)
    with pytest.raises(runwatch.InvalidField, match="root is empty"):
        boss.purge(root=runwatch.current(), group="g")
