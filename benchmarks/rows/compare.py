"""The best members of a large sweep, and what a dozen such rankings at once do to everyone else."""

import asyncio

from benchmarks import quiet
from benchmarks.datasets import sweeps
from benchmarks.datasets.sweeps import LONG, METRIC, POINTS, SHORT
from benchmarks.measuring import length_ms, repeating
from benchmarks.results import RUNWATCH, Result, Target
from runwatch.v1.output_service_pb2 import CompareRequest, GetMetricsRequest

_BEST, _READERS = 100, 12
_OF_SHORT = f"with {POINTS[SHORT]} points each"
# The dataset lies in the past, so retention would delete its points.
_FLAGS = ("--keep-output", "36500d")


async def best(lab, kind):
    (count,), readers = lab.counts(sweeps), lab.effort.scaled(_READERS)
    limit = lab.effort.scaled(_BEST)
    async with lab.serving("compare", kind, sweeps, count, flags=_FLAGS) as ours:
        # An order by a metric reads one summary of each member, and one by an input all of it.
        for order in (f"min:{METRIC}", "input:learning_rate"):
            long, short = (_ranker(ours, group, count, order, limit) for group in (LONG, SHORT))
            samples = await lab.effort.with_fewer_samples().interleave(
                {RUNWATCH: length_ms(long), _OF_SHORT: length_ms(short)}
            )
            members = f"{count:,} members with {POINTS[LONG]:,} points each"
            work = f"{kind}: the best {limit} by {order} of {members}, p50"
            yield Result(work, " ms", samples, [Target("at most", 2, _OF_SHORT)])
            async with repeating(lambda read: read(), [long] * readers):
                lengths = await quiet.disturbance(ours, asyncio.sleep(lab.effort.total_seconds))
            yield await quiet.judge(lab, kind, f"{readers} of those at once", lengths)
        # The points that were copied are there, and can be read like any others.
        request = GetMetricsRequest(id=sweeps.id_of(LONG, count - 1), max_points=POINTS[LONG])
        (series,) = (await ours.calls.GetMetrics(request)).series
        assert [point.step for point in series.points] == list(range(POINTS[LONG]))


def _ranker(ours, group, count, order, limit):
    request = CompareRequest(filter={"group_id": group}, order_by=order, limit=limit)
    expected = [(id, POINTS[group]) for id in sweeps.ranking(group, count)[:limit]]

    async def read():
        answer = await ours.calls.Compare(request)
        assert answer.total == count
        assert [(row.operation.id, row.metrics[METRIC].points) for row in answer.rows] == expected

    return read
