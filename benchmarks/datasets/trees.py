"""Two trees of queued runs, whose roots have `count` descendants and ten."""

from benchmarks.filling import batches

LARGE, SMALL, LEAF = "large", "small", "fetch"
FEW = 10


async def fill(filler, count):
    for root, descendants in ((SMALL, FEW), (LARGE, count)):
        await filler.create([{"id": root, "name": "research"}])
        for numbers in batches(descendants):
            branch = {"id": f"{root}-{numbers[0]}", "name": "crawl", "parent_id": root}
            leaf = {"name": LEAF, "parent_id": branch["id"]}
            await filler.create([branch] + [leaf] * (len(numbers) - 1))
