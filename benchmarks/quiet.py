"""The Bounded guarantee in figures: what another workspace's load does to a quiet one's calls."""

import asyncio
import contextlib
import functools
import itertools
import time

from benchmarks.measuring import median_ms, p99, timed
from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.systems.ours import TAGS, Runwatch, unique
from runwatch.v1.status_service_pb2 import GetRequest
from runwatch.v1.worker_service_pb2 import BatchReportRequest, CreateRequest

_SCOPE = {"workspace": "quiet"}
_PERIOD = 0.025
_BATCH = 1000
_TWO_BATCHES = "two BatchReports of 1,000"


async def disturbance(ours, until):
    """Milliseconds for each Create and each Get, from now until the awaitable is done.

    Calls start on a schedule, answered or not. Otherwise a long stall would count as one call.
    """
    lengths, created = {"Create": [], "Get": []}, []

    async def call(name, request):
        seconds, answer = await timed(functools.partial(getattr(quiet.calls, name), request))
        lengths[name].append(seconds * 1000)
        return answer.operation.id

    async def create():
        spec = {"name": "train", "tags": TAGS}
        request = CreateRequest(spec=spec, request_id=unique("create"), scope=_SCOPE)
        created.append(await call("Create", request))

    async def get(id):
        assert await call("Get", GetRequest(id=id, scope=_SCOPE)) == id

    quiet = Runwatch(ours.address, ours.token)
    async with contextlib.aclosing(quiet), asyncio.TaskGroup() as calls:
        ending, started = asyncio.ensure_future(until), time.perf_counter()
        for tick in itertools.count(1):
            if tick % 2:
                calls.create_task(create())
            elif created:
                calls.create_task(get(created[-1]))
            await asyncio.sleep(started + tick * _PERIOD / 2 - time.perf_counter())
            if ending.done() and lengths["Get"]:
                break
    ending.result()
    return lengths


async def judge(lab, kind, load, lengths):
    """The result for a disturbance. Call it once the load has stopped."""
    each = {name: [p99(lengths[name])] for name in lengths}
    longest = max(itertools.chain(*lengths.values()))
    samples = {RUNWATCH: max(each.values()), **each, "the longest": [longest]}
    samples[_TWO_BATCHES] = await _two_batches(lab, kind)
    work = f"{kind}, under {load}: a quiet workspace's Create or Get, p99"
    return Result(work, " ms", samples, [Target("at most", 1, _TWO_BATCHES)])


async def _two_batches(lab, kind):
    """Measured anew beside each load, since a shared machine's speed drifts."""
    idle = lab.on(kind)
    if (key := (_TWO_BATCHES, kind)) not in lab.running:
        lab.running[key] = await idle.start_many(lab.effort.scaled(_BATCH))

    async def both():
        seconds = 0
        for _ in range(2):
            request = BatchReportRequest(reports=[item.next_report() for item in lab.running[key]])
            length, answer = await timed(functools.partial(idle.calls.BatchReport, request))
            assert not any(outcome.code for outcome in answer.outcomes), answer
            seconds += length
        return seconds

    samples = await lab.effort.with_fewer_samples().interleave({RUNWATCH: median_ms(both)})
    return samples[RUNWATCH]
