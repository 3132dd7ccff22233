"""Work that waits for an approval or for its children gives up its place meanwhile."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

import runwatch
from tests.support.servers import eventually
from tests.workers.flavours import from_thread, serving, soon


@asynccontextmanager
async def working(rw, function, **options):
    """Serves `function(run, call)`, in which `call` waits for what either client returns."""
    loop = asyncio.get_running_loop()

    def call(value):
        return value if isinstance(rw, runwatch.Client) else from_thread(loop, value)

    async with serving(rw, lambda run: function(run, call), drain=1, **options):
        yield


def pay(run, call):
    if run.operation.name == "pay":
        call(run.require_approval("wire"))
    return run.id


def states(boss, *ids):
    return [boss.get(id).state for id in ids]


@pytest.mark.slow
async def test_two_open_approvals_do_not_stall_a_worker_of_two_places(rw, boss):
    for id in "ab":
        boss.create_run("pay", id=id)
    boss.create_run("other", id="c")
    async with working(rw, pay, concurrency=2):
        await soon(lambda: boss.get("c").done)
        assert states(boss, "a", "b") == ["awaiting_approval"] * 2
        await soon(lambda: [(w.places, w.active, w.waiting) for w in boss.workers()] == [(2, 2, 2)])
        for id in "ab":
            boss.approve(id, key="wire")
        await soon(lambda: states(boss, "a", "b") == ["succeeded"] * 2)
    assert not list(boss.workers())


@pytest.mark.slow
async def test_approved_work_takes_a_place_before_it_goes_on_and_before_new_work(rw, boss):
    gate, order = threading.Event(), []

    def work(run, call):
        pay(run, call)
        order.append(run.id)
        if run.id == "busy":
            gate.wait(30)

    boss.create_run("pay", id="approved", policy=runwatch.Policy(stall_timeout=0.9))
    for id in ("busy", "new"):
        boss.create_run(id=id)
    async with working(rw, work):
        try:
            await soon(lambda: order)
            decided = boss.approve("approved", key="wire").last_active_at
            # The wait for a place is no stall either.
            await soon(lambda: (boss.get("approved").last_active_at - decided).total_seconds() > 1)
            assert order == ["busy"]
        finally:
            gate.set()
        await soon(lambda: boss.get("new").done)
    assert order == ["busy", "approved", "new"]


@pytest.mark.slow
async def test_work_that_arrives_for_a_place_that_was_taken_back_is_requeued(rw, boss):
    gate, running = threading.Event(), []

    def work(run, call):
        pay(run, call)
        running.append(run.id)
        gate.wait(30)

    boss.create_run("pay", id="approved")
    async with working(rw, work):
        try:
            await soon(lambda: [worker.waiting for worker in boss.workers()] == [1])
            boss.approve("approved", key="wire")
            await soon(lambda: running)
            boss.create_run(id="new")
            await soon(lambda: boss.get("new").attempts and boss.get("new").state == "queued")
            assert running == ["approved"]
        finally:
            gate.set()
        await soon(lambda: boss.get("new").done)
    assert (boss.get("new").state, boss.get("new").attempt) == ("succeeded", 1)


async def test_a_cancel_reaches_work_that_waits_for_a_place(rw, boss):
    gate = threading.Event()
    boss.create_run("pay", id="approved")
    boss.create_run(id="busy")
    async with working(rw, lambda run, call: pay(run, call) == "busy" and gate.wait(30)):
        try:
            await soon(lambda: boss.get("busy").state == "running")
            boss.approve("approved", key="wire")
            boss.cancel("approved")
            await soon(lambda: boss.get("approved").state == "cancelled", seconds=10)
        finally:
            gate.set()


async def test_only_so_much_work_waits_without_a_place(rw, boss, caplog):
    for id in "abcd":
        boss.create_run("pay", id=id)
    async with working(rw, pay, max_waiting=2):
        await soon(lambda: "raise max_waiting" in caplog.text)
        assert states(boss, *"abcd") == ["awaiting_approval"] * 3 + ["queued"]
        # The first needs the third's place, which that can give up now.
        boss.approve("a", key="wire")
        await soon(lambda: states(boss, "a", "d") == ["succeeded", "awaiting_approval"])


async def everything(items):
    return [item async for item in items]


WAITS = {
    "result": lambda rw, child: rw.result(child.id),
    "tree": lambda rw, child: rw.wait(child.id, tree=True),
    "group": lambda rw, child: rw.group(child.group_id, wait=None),
    "as_completed": lambda rw, child: rw.as_completed(parent=child.parent_id),
    "watch": lambda rw, child: rw.watch(ids=child.id, until_done=True),
    "output": lambda rw, child: rw.output(child.id, follow=True),
}


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.slow
async def test_a_worker_of_one_place_runs_a_whole_tree(rw, boss, wait):
    def child_of(run):
        return {"input": run.input - 1, "parent": run, "group": f"below-{run.id}"}

    if isinstance(rw, runwatch.Client):

        @rw.worker()
        def worker(run):
            if run.input:
                waited = WAITS[wait](rw, rw.create_run(**child_of(run)))
                list(waited) if hasattr(waited, "__next__") else None

        served = asyncio.create_task(asyncio.to_thread(worker.serve))
    else:

        @rw.worker()
        async def worker(run):
            if run.input:
                waited = WAITS[wait](rw, await rw.create_run(**child_of(run)))
                await (everything(waited) if hasattr(waited, "__anext__") else waited)

        served = asyncio.create_task(worker.serve())
    try:
        root = boss.create_run(input=3)
        await soon(lambda: boss.get(root.id).done)
        assert boss.get(root.id).tree.counts == {"succeeded": 4}
    finally:
        worker.stop()
        await served


async def test_waits_at_once_take_a_place_only_after_the_last(server, workspace, boss):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:

        @rw.worker()
        async def worker(run):
            if run.input is None:
                children = [await rw.create_run(input=number, parent=run) for number in range(3)]
                return await asyncio.gather(*(rw.result(child.id) for child in children))
            await asyncio.sleep(0.1)
            return run.input

        served = asyncio.create_task(worker.serve())
        assert await rw.result(boss.create_run().id, timeout=20) == [0, 1, 2]
        worker.stop()
        await served


async def test_a_wait_for_other_work_keeps_its_place(rw, boss):
    boss.create_run("elsewhere", id="other")
    for id in ("first", "second"):
        boss.create_run("here", id=id)

    def work(run):
        boss.wait("other", timeout=0.5 if run.id == "first" else 0)
        return boss.get("second").state

    async with serving(rw, work, "here"):
        await soon(lambda: boss.get("first").done)
    assert boss.result("first") == "queued"


def test_max_waiting_is_checked(boss):
    with pytest.raises(runwatch.InvalidField, match="max_waiting"):
        boss.worker(max_waiting=-1)


async def test_a_timeout_ends_a_wait_although_the_children_have_every_place(rw, boss):
    def work(run):
        if run.input == "hangs":
            return eventually(lambda: run.stop_reason)
        child = boss.create_run(input="hangs", parent=run)
        eventually(lambda: boss.wait(child.id, timeout=0.3).state == "running")
        return boss.cancel(child.id).cancel_requested

    async with serving(rw, work):
        parent = boss.create_run()
        await soon(lambda: boss.get(parent.id).done, seconds=10)
    assert boss.result(parent.id) is True


@pytest.mark.slow
async def test_a_function_that_hangs_on_after_a_stall_still_fills_its_place(rw, boss):
    gate = threading.Event()
    boss.create_run(id="hangs", policy=runwatch.Policy(stall_timeout=0.3, cancel_grace=0))
    async with serving(rw, lambda _: gate.wait(30)):
        try:
            await soon(lambda: boss.get("hangs").done)
            await soon(lambda: [worker.active for worker in boss.workers()] == [1], seconds=5)
        finally:
            gate.set()
        await soon(lambda: [worker.active for worker in boss.workers()] == [0], seconds=5)
