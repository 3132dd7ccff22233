"""What an event costs when thousands of watches come close to matching it, and none does."""

import asyncio

from benchmarks import quiet
from benchmarks.measuring import rate, repeating
from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.rows.calls import BATCH, batch_writer
from benchmarks.rows.waiting import IDLE_PERIOD
from runwatch.v1.status_service_pb2 import WatchRequest

_WATCHES = 5000
_TAGS = {"env": "prod", "user": "nobody"}
_NONE = "with none"
_REQUESTS = {
    "on {env: prod, user: N}": lambda n: {"filter": {"tags": _TAGS | {"user": f"user-{n}"}}},
    "on its name in other workspaces": lambda n: {
        "filter": {"names": ["train"]},
        "scope": {"workspace": f"team-{n}"},
    },
}


async def unmatched(lab, kind):
    count = lab.effort.scaled(_WATCHES)
    # Each idle watch is sent a response in every period, and the quiet calls must meet those.
    seconds = max(lab.effort.total_seconds, 0 if lab.effort.quick else IDLE_PERIOD)
    async with lab.serving("watched", kind) as ours, lab.serving("unwatched", kind) as bare:
        items = {one: await one.start_many(BATCH, tags=_TAGS) for one in (ours, bare)}
        for words, request in _REQUESTS.items():
            streams = [ours.waits.Watch(WatchRequest(**request(n))) for n in range(count)]
            for first in await asyncio.gather(*(stream.read() for stream in streams)):
                assert not first.events
            await ours.settle(lambda: count)
            samples = await lab.effort.with_fewer_samples().interleave(
                {RUNWATCH: _event_us(ours, items[ours]), _NONE: _event_us(bare, items[bare])}
            )
            async with repeating(batch_writer(ours), [items[ours]]):
                lengths = await quiet.disturbance(ours, asyncio.sleep(seconds))
            assert await ours.metric("runwatch_watchers") == count
            for stream in streams:
                stream.cancel()
            await ours.settle(lambda: 0)
            work = f"{kind}: an event in a BatchReport that matches none of {count:,} watches"
            yield Result(f"{work} {words}", " µs", samples, [Target("at most", 2, _NONE)])
            yield await quiet.judge(lab, kind, "those events", lengths)


def _event_us(ours, items):
    async def sample(seconds):
        return 1e6 / await rate(batch_writer(ours), [items], len(items))(seconds)

    return sample
