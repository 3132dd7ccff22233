"""Queued orders: `count` of an account that is at its limit, and three each of a tenth as many."""

from benchmarks.filling import batches

CAPPED, SHARED = "flux", "sketch"


async def fill(filler, count):
    await filler.call("SetAccount", account="*", max_parallel=5)
    await filler.call("SetAccount", account="heavy", max_parallel=1)
    spec = {"name": CAPPED, "account": "heavy", "job": {}}
    # Without a claim there is no lease to run out, and the work still takes the slot.
    await filler.create([spec | {"id": "running"}])
    await filler.report([{"id": "running", "updates": [{"start": {}}]}])
    for numbers in batches(count):
        await filler.create([spec] * len(numbers))
    accounts = count // 10
    for numbers in batches(3 * accounts):
        names = [f"auth0|{number % accounts}" for number in numbers]
        await filler.create([{"name": SHARED, "account": name, "job": {}} for name in names])
