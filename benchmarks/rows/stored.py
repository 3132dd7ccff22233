"""Whether calls take longer as the database grows. Each goes to a row picked at random."""

import contextlib
import functools
import random
import statistics
import time

from benchmarks.datasets import history
from benchmarks.measuring import median_ms, timed
from benchmarks.results import RUNWATCH, SQLITE, Result, Target
from benchmarks.systems.ours import LEASE, progress, unique
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker
from runwatch.v1.operation_pb2 import STATE_FAILED, STATE_TIMED_OUT

# Within this time the server has seen a new timer, so its lateness is all in the firing.
_TIMER_LEAD, _TIMER_GAP = 0.6, 0.02


async def stored(lab):
    large, small = lab.counts(history)
    beside = f"with {small:,}"
    async with contextlib.AsyncExitStack() as servers:
        loads = {}
        for name, count in ((RUNWATCH, large), (beside, small)):
            serving = lab.serving(f"stored-{count}", SQLITE, history, count)
            ours = await servers.enter_async_context(serving)
            loads[name] = _Load(ours, count).samplers()
        for work in loads[RUNWATCH]:
            samples = await lab.effort.interleave({name: loads[name][work] for name in loads})
            targets = [Target("at most", 1.3, beside)]
            yield Result(f"With {large:,} stored: {work}, p50", " ms", samples, targets)


class _Load:
    def __init__(self, ours, count):
        self._calls, self._waits, self._count = ours.calls, ours.waits, count
        self._random = random.Random(count)

    def samplers(self):
        return {
            "Get": median_ms(self._get),
            "Report": median_ms(self._report),
            "Claim": median_ms(self._claim),
            "a List page by name and state": median_ms(self._list_failed),
            "a List page by tag": median_ms(self._list_tagged),
            "a timer, from its deadline to its watcher": self._timers,
        }

    async def _call(self, name, request):
        return await timed(functools.partial(getattr(self._calls, name), request))

    async def _get(self):
        id = history.id_of(self._random.randrange(self._count))
        seconds, answer = await self._call("Get", status.GetRequest(id=id))
        assert answer.operation.id == id
        return seconds

    async def _report(self):
        id = history.id_of(self._random.randrange(history.RUNNING, self._count, history.GROUP_SIZE))
        step = time.time_ns() // 1000
        request = worker.ReportRequest(id=id, updates=[progress(step)])
        seconds, answer = await self._call("Report", request)
        assert answer.operation.progress.current == step
        return seconds

    async def _claim(self):
        name = self._random.choice(history.NAMES)
        request = worker.ClaimRequest(
            filter={"names": [name]}, lease=LEASE, request_id=unique("claim")
        )
        seconds, claim = await self._call("Claim", request)
        assert claim.claim_token
        # The queue keeps its length, and no lease is left to run out.
        ending = {"id": claim.operation.id, "updates": [history.success(name)]}
        await self._calls.Report(worker.ReportRequest(claim_token=claim.claim_token, **ending))
        await self._calls.Create(worker.CreateRequest(spec=history.spec(self._count, name)))
        return seconds

    async def _list_failed(self):
        name = self._random.choice(history.NAMES)
        seconds, page = await self._list(names=[name], states=[STATE_FAILED])
        assert {(found.name, found.state) for found in page} == {(name, STATE_FAILED)}
        return seconds

    async def _list_tagged(self):
        team = self._random.choice(history.TEAMS)
        seconds, page = await self._list(tags={"team": team})
        assert {found.tags["team"] for found in page} == {team}
        return seconds

    async def _list(self, **filter):
        seconds, answer = await self._call("List", status.ListRequest(filter=filter))
        return seconds, answer.operations

    async def _timers(self, seconds):
        group_id, count = unique("timers"), max(1, round(seconds / 2 / _TIMER_GAP))
        stream = self._waits.Watch(
            status.WatchRequest(filter={"group_id": group_id}, endings_only=True)
        )
        await stream.read()
        request = worker.BatchCreateRequest(specs=[{"group_id": group_id}] * count)
        for position, spec in enumerate(request.specs):
            spec.policy.timeout.FromMilliseconds(
                round((_TIMER_LEAD + position * _TIMER_GAP) * 1000)
            )
        await self._calls.BatchCreate(request)
        lateness = []
        while len(lateness) < count:
            events, now = (await stream.read()).events, time.time_ns()
            assert all(event.operation.state == STATE_TIMED_OUT for event in events)
            # It ended at its deadline, however late the server was.
            lateness += [now - event.operation.ended_at.ToNanoseconds() for event in events]
        stream.cancel()
        return statistics.median(lateness) / 1e6
