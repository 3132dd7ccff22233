"""What it costs that many wait for something that has not happened."""

import asyncio
import contextlib
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil

import runwatch
from benchmarks.measuring import AT_ONCE, median_ms
from benchmarks.results import RUNWATCH, SQLITE, Result, Target
from benchmarks.rows.calls import writes
from benchmarks.systems.ours import LEASE, TAGS, unique
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker

_WAITS, _CLAIMERS, _THREADS = 10_000, 1000, 1000
# Every idle watch is sent a response within this time, so a shorter sample could miss them all.
IDLE_PERIOD = 15
_LONGEST_WAIT = 120
_NONE, _ONE = "with none", "with one"


async def idle_watches(lab):
    async def wait(ours, id, finish):
        stream = ours.waits.Watch(status.WatchRequest(filter={"ids": [id]}, until_done=True))
        await stream.read()
        # Its idle responses stay in the buffer: reading them would take from the write load.
        await finish.wait()
        done = False
        while (response := await stream.read()) is not grpc.aio.EOF:
            done = done or any(event.operation.done for event in response.events)
        return done

    for result in await _idle(lab, "watches", wait, IDLE_PERIOD):
        yield result


async def idle_gets(lab):
    async def wait(ours, id, _):
        request = status.GetRequest(id=id, wait_seconds=_LONGEST_WAIT)
        return (await ours.waits.Get(request)).operation.done

    for result in await _idle(lab, "waiting Gets", wait, 0):
        yield result


async def claimers(lab):
    ours, many = lab.sqlite(), lab.effort.scaled(_CLAIMERS)
    samples = await lab.effort.interleave(
        {RUNWATCH: _create_and_claim(ours, many), _ONE: _create_and_claim(ours, 1)}
    )
    work = f"Create and Claim with {many:,} claimers waiting"
    yield Result(work, " ms", samples, [Target("at most", 2, _ONE)])


async def blocking_waits(lab):
    count, process = lab.effort.scaled(_THREADS), psutil.Process()
    async with lab.serving("blocking-waits", SQLITE) as ours:
        ids = await _queue(ours, count)
        await ours.settle(lambda: 0)
        threads, connections = process.num_threads(), ours.connections()
        with (
            ours.client(runwatch.Client) as client,
            ThreadPoolExecutor(count) as callers,
        ):
            waits = [callers.submit(client.wait, id, timeout=_LONGEST_WAIT) for id in ids]
            await ours.settle()
            assert not any(wait.done() for wait in waits)
            threads = process.num_threads() - threads - count
            connections = ours.connections() - connections
            await ours.calls.CancelGroup(status.CancelGroupRequest(group_id="idle"))
            assert all(wait.result().done for wait in waits)
    work = f"{count:,} waits through one blocking Client"
    yield Result(
        f"{work}: threads beyond the callers'", "", {RUNWATCH: [threads]}, [Target("at most", 20)]
    )
    yield Result(f"{work}: connections", "", {RUNWATCH: [connections]}, [Target("at most", 1)])


async def _idle(lab, kind, wait, shortest_sample):
    effort = lab.effort
    count = effort.scaled(_WAITS)
    # A server of its own: another row's freed memory would hide what the waits take.
    async with contextlib.aclosing(lab.serve("idle")) as ours:
        ids = await _queue(ours, count)
        write = writes(ours, await ours.start_work(effort.scaled(AT_ONCE)))
        seconds = effort.samples * effort.seconds / 2
        await write(effort.seconds)
        before, memory = await write(seconds), ours.memory()

        finish = asyncio.Event()
        waits = [asyncio.create_task(wait(ours, id, finish)) for id in ids]
        await ours.settle(lambda: count - sum(wait.done() for wait in waits))
        kilobytes = (ours.memory() - memory) / count / 1000
        during = await write(2 * seconds if effort.quick else max(2 * seconds, shortest_sample))

        finish.set()
        await ours.calls.CancelGroup(status.CancelGroupRequest(group_id="idle"))
        answers = await asyncio.gather(*waits, return_exceptions=True)
        dropped = sum(answer is not True for answer in answers)
        if dropped:
            print("Waits ended with", Counter(map(repr, answers)).most_common(5), file=sys.stderr)
        after = await write(seconds)

    work = f"{count:,} idle {kind}"
    cost = {RUNWATCH: [1e6 / during], _NONE: [1e6 / before, 1e6 / after]}
    return [
        Result(
            f"{work}, opened at once: dropped", "", {RUNWATCH: [dropped]}, [Target("at most", 0)]
        ),
        Result(f"{work}: memory for each", " KB", {RUNWATCH: [kilobytes]}, [Target("at most", 40)]),
        Result(f"{work}: time for each write", " µs", cost, [Target("at most", 1.3, _NONE)]),
    ]


async def _queue(ours, count):
    ids = []
    while len(ids) < count:
        specs = [{"name": "train", "group_id": "idle", "tags": TAGS}] * min(100, count - len(ids))
        ids += (await ours.calls.BatchCreate(worker.BatchCreateRequest(specs=specs))).ids
    return ids


def _create_and_claim(ours, count):
    """The claimers wait only during their own sample, so the many never burden the one."""

    async def sample(seconds):
        name, claimed = unique("render"), asyncio.Queue()

        async def claimer(number):
            lease = LEASE | {"worker": f"worker-{number}"}
            while True:
                request = worker.ClaimRequest(
                    filter={"names": [name]},
                    lease=lease,
                    wait_seconds=_LONGEST_WAIT,
                    request_id=unique("claim"),
                )
                if (claim := await ours.waits.Claim(request)).claim_token:
                    claimed.put_nowait(claim.operation.id)

        async def hand_over():
            request = worker.CreateRequest(
                spec={"name": name, "tags": TAGS}, request_id=unique("create")
            )
            started = time.perf_counter()
            created = await ours.calls.Create(request)
            assert await claimed.get() == created.operation.id
            return time.perf_counter() - started

        async with asyncio.TaskGroup() as group:
            waiting = [group.create_task(claimer(number)) for number in range(count)]
            await ours.settle(lambda: count)
            figure = await median_ms(hand_over)(seconds)
            for task in waiting:
                task.cancel()
        await ours.settle(lambda: 0)
        return figure

    return sample
