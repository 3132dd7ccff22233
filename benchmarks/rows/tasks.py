"""Whole tasks that do nothing, through the Python clients' workers."""

import asyncio
import contextlib
import functools
import time

import runwatch
from benchmarks.filling import batches
from benchmarks.measuring import AT_ONCE, length_ms, median_ms, timed
from benchmarks.results import FLOOR, PGQUEUER, POSTGRES, PROCRASTINATE, RUNWATCH, Result, Target
from benchmarks.systems.ours import unique
from runwatch.v1.status_service_pb2 import GetGroupRequest
from runwatch.v1.worker_service_pb2 import BatchCreateRequest
from tests.support.postgres import sql

_THREADS = 16
_BLOCKING = "the blocking worker"
# A worker's start and end are in each sample, so these are longer than other rows' samples.
_LONGER = 3
_LOGGED_TASKS, _CREATION = 2000, "its creation"


async def throughput(lab):
    async with contextlib.AsyncExitStack() as stack:
        ours = await stack.enter_async_context(lab.serving("tasks", POSTGRES))
        client = await stack.enter_async_context(ours.client())
        blocking = stack.enter_context(ours.client(runwatch.Client))
        tasks = client.worker("empty", concurrency=AT_ONCE)(_empty_task)
        threads = blocking.worker("empty", concurrency=_THREADS)(_empty_function)
        systems = {
            RUNWATCH: functools.partial(_work_off, ours, tasks.serve, tasks.stop),
            _BLOCKING: functools.partial(
                _work_off, ours, functools.partial(asyncio.to_thread, threads.serve), threads.stop
            ),
        }
        for queue in lab.task_queues(AT_ONCE):
            systems[queue.name] = (await stack.enter_async_context(queue)).work_off
        samples = await lab.effort.interleave(
            {name: _tasks_a_second(lab, work_off) for name, work_off in systems.items()}
        )
    blocking_samples = samples.pop(_BLOCKING)
    work = f"{POSTGRES}: empty tasks through one"
    targets = [Target("at least", 4, PROCRASTINATE), Target("at least", 0.4, PGQUEUER)]
    yield Result(f"{work} asyncio worker, {AT_ONCE} at once", "/s", samples, targets)
    samples = samples | {RUNWATCH: blocking_samples}
    targets = [Target("at least", 2, PROCRASTINATE)]
    yield Result(f"{work} blocking worker with {_THREADS} threads", "/s", samples, targets)


async def wal(lab):
    count, samples = lab.effort.scaled(_LOGGED_TASKS), {RUNWATCH: [], _CREATION: []}
    async with lab.serving("wal", POSTGRES) as ours, ours.client() as client:
        tasks = client.worker("empty", concurrency=AT_ONCE)(_empty_task)
        for _ in range(lab.effort.with_fewer_samples().samples):
            start = _wal_position(ours)
            group_id = await _queue(ours, count)
            queued = _wal_position(ours)
            await _work(ours, tasks.serve, tasks.stop, group_id, count)
            samples[_CREATION].append((queued - start) / count)
            samples[RUNWATCH].append((_wal_position(ours) - queued) / count)
    yield Result(f"{POSTGRES}: WAL for an empty task, claimed and ended", " bytes", samples)


async def latency(lab, kind):
    floor = lab.floor()
    async with (
        lab.serving("result", kind) as ours,
        ours.client() as caller,
        ours.client() as workers_client,
    ):
        (item,) = await floor.mirror(await ours.start_work(1))

        @workers_client.worker("answer")
        async def worker(_):
            return "done"

        async def run():
            assert await caller.result((await caller.create_run("answer")).id) == "done"

        async def task():
            # The worker has asked for more work by then, and is idle.
            await asyncio.sleep(0.03)
            return (await timed(run))[0]

        async with _serving(worker.serve, worker.stop):
            samples = await lab.effort.interleave(
                {RUNWATCH: median_ms(task), FLOOR: length_ms(functools.partial(floor.write, item))}
            )
    work = f"{kind}: from create_run to result, with an idle worker, p50"
    yield Result(work, " ms", samples, [Target("at most", 10, FLOOR)])


async def _empty_task(_):
    pass


def _empty_function(_):
    pass


@contextlib.asynccontextmanager
async def _serving(serve, stop):
    serving = asyncio.create_task(serve())
    try:
        yield
    finally:
        stop()
        await serving


async def _work_off(ours, serve, stop, count):
    """Queues that many tasks, and gives the seconds that a new worker takes for them."""
    return await _work(ours, serve, stop, await _queue(ours, count), count)


async def _queue(ours, count):
    group_id = unique("tasks")
    for numbers in batches(count):
        specs = [{"name": "empty", "group_id": group_id}] * len(numbers)
        await ours.calls.BatchCreate(BatchCreateRequest(specs=specs))
    return group_id


async def _work(ours, serve, stop, group_id, count):
    started = time.perf_counter()
    async with _serving(serve, stop):
        answer = await ours.waits.GetGroup(GetGroupRequest(group_id=group_id, wait_seconds=120))
        seconds = time.perf_counter() - started
    assert answer.group.counts["succeeded"] == count, answer
    return seconds


def _wal_position(ours):
    return int(sql(ours.db, "SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0])


def _tasks_a_second(lab, work_off):
    """Each sample queues as many tasks as the one before it says will fill its time."""
    latest = None

    async def sample(seconds):
        nonlocal latest
        count = max(2, round(latest * _LONGER * seconds)) if latest else lab.effort.scaled(200)
        latest = count / await work_off(count)
        return latest

    return sample
