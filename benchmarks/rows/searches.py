"""Reads that must get past many rows, and what a dozen of them at once do to everyone else."""

import asyncio
import functools

from benchmarks import quiet
from benchmarks.datasets import backlog
from benchmarks.measuring import length_ms, repeating
from benchmarks.results import RUNWATCH, Result, Target
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1.operation_pb2 import STATE_CANCELLED, STATE_FAILED
from runwatch.v1.worker_service_pb2 import BatchCreateRequest

_READERS, _FEW = 12, 10
_SMALL = {"workspace": "small"}
_OF_FEW = f"on {_FEW}"


async def searches(lab, kind):
    (count,), readers = lab.counts(backlog), lab.effort.scaled(_READERS)
    async with lab.serving("searches", kind, backlog, count) as ours:
        specs = [{"group_id": "few", "tags": {"pool": "cpu"}}] * _FEW
        few = await ours.calls.BatchCreate(BatchCreateRequest(specs=specs, scope=_SMALL))
        needle, among = [backlog.NEEDLE], f"among {3 * count:,}"
        listing = functools.partial(_lister, ours)
        reads = {
            f"a GetGroup on {count:,} members": _counter(ours, backlog.GROUP, count, {}),
            f"a watch resumed {3 * count:,} events back": _resumer(
                ours, few, backlog.last_revision(count) - 3 * count
            ),
            f"a List by two tags, {among}": listing(needle, {}, tags=backlog.NEEDLE_TAGS),
            f"a List by two states, {among}": listing(
                needle, {}, states=[STATE_FAILED, STATE_CANCELLED]
            ),
            f"a List by ended_before, {among}": listing(needle, {}, ended_before=backlog.EARLY),
            "a small workspace's List by a big one's tag": listing(
                few.ids[::-1], _SMALL, tags={"pool": "cpu"}
            ),
        }
        for what, read in reads.items():
            samplers, targets = {RUNWATCH: length_ms(read)}, []
            if "GetGroup" in what:
                samplers[_OF_FEW] = length_ms(_counter(ours, "few", _FEW, _SMALL))
                targets.append(Target("at most", 2, _OF_FEW))
            samples = await lab.effort.with_fewer_samples().interleave(samplers)
            yield Result(f"{kind}: {what}, p50", " ms", samples, targets)
            async with repeating(lambda read: read(), [read] * readers):
                lengths = await quiet.disturbance(ours, asyncio.sleep(lab.effort.total_seconds))
            yield await quiet.judge(lab, kind, f"{readers} of those at once", lengths)


def _counter(ours, group_id, members, scope):
    async def read():
        answer = await ours.calls.GetGroup(status.GetGroupRequest(group_id=group_id, scope=scope))
        assert answer.group.total == members, answer

    return read


def _resumer(ours, few, after):
    """The small workspace's watch, whose only events are the last in the log."""
    request = status.WatchRequest(after_revision=after, scope=_SMALL)

    async def read():
        stream, ids = ours.waits.Watch(request), []
        try:
            while len(ids) < len(few.ids):
                ids += [event.operation.id for event in (await stream.read()).events]
        finally:
            stream.cancel()
        assert ids == few.ids

    return read


def _lister(ours, expected, scope, **filter):
    async def read():
        request, ids = status.ListRequest(filter=filter, scope=scope), []
        while True:
            page = await ours.calls.List(request)
            ids += [operation.id for operation in page.operations]
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        assert ids == expected

    return read
