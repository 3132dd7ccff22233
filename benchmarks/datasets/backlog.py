"""Work that searches must get past: `count` finished, as many delayed, and as many ready.

Before them all comes the needle, a failed run that has a pair of tags that no other has.
"""

from datetime import timedelta

from benchmarks.filling import START, batches

READY, DELAYED, NEEDLE = "render", "poll", "needle"
# All that is ready is in this group.
GROUP = "sweep"
_TAGS = ({"pool": "cpu", "size": "small"}, {"pool": "gpu", "size": "large"})
NEEDLE_TAGS = {"pool": "cpu", "size": "large"}
# Only the needle had ended by then.
EARLY = START + timedelta(hours=1)
_IN_2100 = {"seconds": 4_102_444_800}


def last_revision(count):
    """A copy of the dataset counts as restored, so what is written to it jumps on from here."""
    return 2 + 5 * count


async def fill(filler, count):
    await filler.create([{"id": NEEDLE, "name": NEEDLE, "tags": NEEDLE_TAGS}])
    await filler.report([{"id": NEEDLE, "updates": [{"fail": {"code": "lost"}}]}])
    filler.time = START + timedelta(days=1)
    await _add(filler, count, "etl", {"succeed": {}})
    await _add(filler, count, DELAYED, {"requeue": {"next_attempt_at": _IN_2100}})
    await _add(filler, count, READY, group_id=GROUP)


async def _add(filler, count, name, *updates, **spec):
    for numbers in batches(count):
        await filler.create(
            [spec | {"id": f"{name}-{n}", "name": name, "tags": _TAGS[n % 2]} for n in numbers]
        )
        if updates:
            await filler.report([{"id": f"{name}-{n}", "updates": updates} for n in numbers])
