"""Holders that go on paying and writing after the server has taken their work away."""

import time

from tests.faults import stamps
from tests.faults.actors import work


def next_write(caller, task):
    """The method and the fields of something that a holder does while it stops."""
    random, stamp = caller.random, caller.unique()
    match random.choice(["spend", "spend", "append", "checkpoint", "artifact", "mixed"]):
        case "append":
            return "Append", task.address | stamps.append(stamp, *work.new_output(random))
        case "spend":
            report = stamps.spend(stamp, work.new_spend(random))
        case "checkpoint":
            report = stamps.report(stamp, {"checkpoint": {"string_value": stamp}})
        case "artifact":
            artifact = {"artifact": {"name": "dump", "url": stamp}}
            report = stamps.report(stamp, artifact, work.new_spend(random))
        case _:
            # It must be refused whole, unless the claim still holds.
            report = stamps.spend(stamp, work.new_spend(random), {"progress": {"current": 1}})
    return "Report", task.address | report


def release(caller, task):
    stamp, last_spend = caller.unique(), work.new_spend(caller.random)
    with_spend = stamps.spend(stamp, last_spend, {"release": {}})
    return "Report", task.address | (with_spend if caller.chance(0.3) else stamps.release(stamp))


def overrun(caller):
    """Passes a limit, and takes its time to stop while its rerun waits for the last checkpoint."""
    random, stamp = caller.random, caller.unique()
    limit = random.choice([{"budget_usd": "0.001"}, {"max_runtime": work.duration(0.1)}])
    # A long grace lets a release come in time on a busy machine too.
    releases = caller.chance(0.7)
    grace = work.duration(3 if releases else 0.5)
    policy = {"cancel_grace": grace, "timeout": work.duration(10), **limit}
    spec = {"name": work.OVERRUN, "policy": policy, "locks": [stamp] * caller.chance(0.5)}
    fields = {"spec": stamps.on_spec(spec, stamp), "lease": stamps.lease(stamp, 2)}
    claim, _ = caller.call("Create", work.FREE, request_id=stamp, **fields)
    if claim is None or not claim.claim_token:
        return
    task = work.Task.of(random, claim.operation, claim.claim_token)
    if "budget_usd" in limit:
        paid = stamps.spend(caller.unique(), {"spend": {"key": "a", "add_usd": "0.001"}})
        caller.call("Report", **task.address, **paid)
    else:
        caller.call("Get", work.FREE, id=task.id, wait_seconds=1)
    fields = {"id": task.id, "from_checkpoint": True, "request_id": caller.unique()}
    rerun, _ = caller.call("Rerun", work.FREE, **fields)
    if rerun and _do(caller, rerun.operation.id, wait_seconds=0):
        rerun = None
    steps = [next_write(caller, task) for _ in range(random.randint(1, 3))]
    steps += [release(caller, task)] * releases + [next_write(caller, task)]
    for method, fields in steps:
        caller.move()
        caller.call(method, **fields)
    if rerun:
        _do(caller, rerun.operation.id, wait_seconds=2)
    time.sleep(0.7)


def _do(caller, id, wait_seconds):
    """Returns whether it got the work."""
    stamp = caller.unique()
    fields = {"filter": {"ids": [id]}, "lease": stamps.lease(stamp, 2), "request_id": stamp}
    claim, _ = caller.call("Claim", work.FREE, wait_seconds=wait_seconds, **fields)
    if claim and claim.claim_token:
        report = stamps.report(caller.unique(), {"succeed": {}})
        caller.call("Report", work.FREE, id=id, claim_token=claim.claim_token, **report)
    return bool(claim and claim.claim_token)
