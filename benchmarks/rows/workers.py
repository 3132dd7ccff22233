"""What it costs that many workers are there, with nothing to do."""

import asyncio
import itertools
import resource

from benchmarks.measuring import AT_ONCE
from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.rows.calls import writes
from benchmarks.systems.ours import Calls, connect, unique
from runwatch.v1 import worker_service_pb2 as worker

_WORKERS = 1000
# An idle worker of the Python client repeats its poll, and renews its session, this often.
_PERIOD = 30
_NONE = "with none"


async def idle(lab, kind):
    effort = lab.effort
    count, period = effort.scaled(_WORKERS), 1 if effort.quick else _PERIOD
    # Each worker has a connection of its own, which the server pings.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    async with lab.serving("idle-workers", kind) as ours:
        write = writes(ours, await ours.start_work(effort.scaled(AT_ONCE)))
        await write(effort.seconds)
        before = await write(effort.total_seconds)
        async with asyncio.TaskGroup() as group:
            tasks = []
            # Workers start at different times, so their calls are spread over the period.
            for number in range(count):
                tasks.append(group.create_task(_worker(ours, f"idle-{number}", period)))
                await asyncio.sleep(period / count)
            while await _listed(ours) < count:
                await asyncio.sleep(0.1)
            during = await write(period)
            assert await _listed(ours) == count
            for task in tasks:
                task.cancel()
        await ours.settle(lambda: 0)
        after = await write(effort.total_seconds)
    cost = {RUNWATCH: [1e6 / during], _NONE: [1e6 / before, 1e6 / after]}
    work = f"{kind}: {count:,} idle workers: time for each write"
    yield Result(work, " µs", cost, [Target("at most", 1.3, _NONE)])


async def _worker(ours, name, period):
    id, settled = unique("session"), 0

    async def poll():
        nonlocal settled
        for call in itertools.count(1):
            request = worker.BatchClaimRequest(
                filter={"names": ["render"]},
                lease={"worker": name},
                session={"id": id, "call": call, "places": 4},
                max_count=4,
                wait_seconds=period,
                request_id=unique("claim"),
            )
            assert not (await calls.BatchClaim(request)).claims
            settled = call

    async def renew():
        while True:
            await asyncio.sleep(period)
            await calls.RenewSession(
                worker.RenewSessionRequest(session_id=id, settled_call=settled)
            )

    async with connect(ours.address) as channel, asyncio.TaskGroup() as group:
        calls = Calls(channel, ours.token)
        group.create_task(poll())
        group.create_task(renew())
        async for response in calls.OpenSession(worker.OpenSessionRequest(session_id=id)):
            assert not response.notices
        raise AssertionError(f"the stream of {name} ended")


async def _listed(ours):
    count, request = 0, worker.ListWorkersRequest(page_size=1000)
    while True:
        page = await ours.calls.ListWorkers(request)
        count += sum(bool(one.places) for one in page.workers)
        if not page.next_page_token:
            return count
        request.page_token = page.next_page_token
