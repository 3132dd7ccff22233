"""A group of queued runs whose time ran out while no server was up."""

from benchmarks.filling import batches

NAME, GROUP = "render", "overdue"


async def fill(filler, count):
    spec = {"name": NAME, "group_id": GROUP, "policy": {"timeout": {"seconds": 3600}}}
    for numbers in batches(count):
        await filler.create([spec] * len(numbers))
