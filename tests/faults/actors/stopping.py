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
    limit = caller.random.choice([{"budget_usd": "0.001"}, {"max_runtime": work.duration(0.1)}])
    releases = caller.chance(0.7)
    if (task := _begin(caller, limit, releases)) is None:
        return
    if "budget_usd" in limit:
        paid = stamps.spend(caller.unique(), {"spend": {"key": "a", "add_usd": "0.001"}})
        caller.call("Report", **task.address, **paid)
    else:
        caller.call("Get", work.FREE, id=task.id, wait_seconds=1)
    fields = {"id": task.id, "from_checkpoint": True, "request_id": caller.unique()}
    rerun, _ = caller.call("Rerun", work.FREE, **fields)
    if rerun and _do(caller, rerun.operation.id, wait_seconds=0):
        rerun = None
    _stop(caller, task, releases)
    if rerun:
        _do(caller, rerun.operation.id, wait_seconds=2)
    time.sleep(0.7)


def stall(caller):
    """Falls silent under a live lease, and takes its time to stop while its retry waits."""
    limits = {"stall_timeout": work.duration(0.3), "max_attempts": 2, "retry_delay": {}}
    releases = caller.chance(0.7)
    if (task := _begin(caller, limits, releases)) is None:
        return
    for _ in range(caller.random.randint(0, 3)):
        time.sleep(0.15)
        caller.call("Append", **task.address, **stamps.append(caller.unique()))
    time.sleep(0.35)
    retried = _do(caller, task.id, wait_seconds=0)
    if caller.chance(0.15):
        caller.call("Cancel", work.FREE, id=task.id)
    _stop(caller, task, releases)
    if not retried:
        _do(caller, task.id, wait_seconds=1)
    time.sleep(0.3)


def _begin(caller, limits, releases):
    # A long grace lets a release come in time on a busy machine too.
    grace, stamp = work.duration(3 if releases else 0.5), caller.unique()
    policy = {"cancel_grace": grace, "timeout": work.duration(10), **limits}
    spec = {"name": work.OVERRUN, "policy": policy, "locks": [stamp] * caller.chance(0.5)}
    fields = {"spec": stamps.on_spec(spec, stamp), "lease": stamps.lease(stamp, 2)}
    claim, _ = caller.call("Create", work.FREE, request_id=stamp, **fields)
    if claim is None or not claim.claim_token:
        return None
    return work.Task.of(caller.random, claim.operation, claim.claim_token)


def _stop(caller, task, releases):
    steps = [next_write(caller, task) for _ in range(caller.random.randint(1, 3))]
    steps += [release(caller, task)] * releases + [next_write(caller, task)]
    for method, fields in steps:
        caller.move()
        caller.call(method, **fields)


def _do(caller, id, wait_seconds):
    """Returns whether it got the work."""
    stamp = caller.unique()
    fields = {"filter": {"ids": [id]}, "lease": stamps.lease(stamp, 2), "request_id": stamp}
    claim, _ = caller.call("Claim", work.FREE, wait_seconds=wait_seconds, **fields)
    if claim and claim.claim_token:
        report = stamps.report(caller.unique(), {"succeed": {}})
        caller.call("Report", work.FREE, id=id, claim_token=claim.claim_token, **report)
    return bool(claim and claim.claim_token)
