"""Queued jobs that cannot be claimed: `count` in a full group, and as many behind one lock."""

from benchmarks.filling import batches

IN_FULL_GROUP, LOCKED = "train", "etl"


async def fill(filler, count):
    await filler.call("SetGroup", group_id="full", limits={"max_parallel": 1})
    for spec in (
        {"name": IN_FULL_GROUP, "group_id": "full", "job": {}},
        {"name": LOCKED, "locks": ["volume:imagenet"], "job": {}},
    ):
        # Without a claim there is no lease to run out, and the work still takes its slot or lock.
        await filler.create([spec | {"id": spec["name"]}])
        await filler.report([{"id": spec["name"], "updates": [{"start": {}}]}])
        for numbers in batches(count):
            await filler.create([spec] * len(numbers))
