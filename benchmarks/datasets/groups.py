"""Groups that allow one job at a time and have one queued: `count` full, and as many not."""

import asyncio

from benchmarks.filling import batches

FULL, FREE = "train", "evaluate"


async def fill(filler, count):
    for name in (FULL, FREE):
        for numbers in batches(count):
            ids = [f"{name}-{number}" for number in numbers]
            await asyncio.gather(
                *(filler.call("SetGroup", group_id=id, limits={"max_parallel": 1}) for id in ids)
            )
            specs = [{"name": name, "group_id": id, "job": {}} for id in ids]
            if name == FULL:
                await filler.create([spec | {"id": spec["group_id"]} for spec in specs])
                await filler.report([{"id": id, "updates": [{"start": {}}]} for id in ids])
            await filler.create(specs)
