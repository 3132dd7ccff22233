"""Those who run a group under limits, and change them while it runs."""

import time

from tests.faults.actors import callers, work


def sweep(caller):
    random, group = caller.random, caller.unique()
    scope = random.choice([work.RICH, work.FREE])
    first = {"max_parallel": random.randint(1, 4), "budget_usd": _budget(random)}
    caller.call("SetGroup", scope, group_id=group, limits=first)
    specs = callers.new_group(random, work.LIMITED, scope, group, random.randint(4, 10))
    specs = [spec | work.new_limits(random) if caller.chance(0.4) else spec for spec in specs]
    caller.call("BatchCreate", scope, specs=specs, request_id=group)
    for _ in range(random.randint(4, 12)):
        time.sleep(0.25)
        caller.move()
        response, _ = caller.call("GetGroup", scope, group_id=group)
        if response is None or response.group.done:
            break
        if caller.chance(0.6 if response.group.limits.paused else 0.15):
            limits = {"paused": not response.group.limits.paused}
            caller.call("SetGroup", scope, group_id=group, limits=limits)
        if response.group.HasField("budget_reached_at") or caller.chance(0.15):
            caller.call("SetGroup", scope, group_id=group, **_change(random, response.group))
        if caller.chance(0.4):
            _rerun(caller, scope, caller.list_all(scope, filter={"group_id": group}))
    if caller.chance(0.8):
        caller.call("CancelGroup", scope, group_id=group)


def _budget(random, used="0"):
    """About what a few members cost, on top of what has been used."""
    return work.decimal(int(float(used or 0) * 10**9) + random.randrange(4 * 10**7), 9)


def _change(random, group):
    changes = [
        *[{"limits": {"budget_usd": _budget(random, group.budget_used_usd)}}] * 4,
        {"limits": {"budget_usd": _budget(random)}},
        *[{"limits": {"max_parallel": random.randint(0, 4)}}] * 2,
        {"limits": {"paused": False}},
        {"clear": [random.choice(["max_parallel", "budget_usd", "paused"])]},
    ]
    return random.choice(changes)


def _rerun(caller, scope, members):
    """It may have been rerun already, or not have ended yet."""
    if not members:
        return
    stopping = [one for one in members if one.HasField("winding_down_until")]
    chosen = caller.random.choice(stopping or [one for one in members if one.done] or members)
    for _ in range(caller.random.randint(1, 2)):
        fields = {"from_checkpoint": caller.chance(0.5), "request_id": caller.unique()}
        caller.call("Rerun", scope, id=chosen.id, **fields)
        caller.move()
