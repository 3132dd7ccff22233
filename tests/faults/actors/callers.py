"""Everyone but the workers and the watchers. Each function is one step, taken over and over."""

import time

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.run_pb2 import DECISION_APPROVED, DECISION_REJECTED
from tests.faults import stamps
from tests.faults.actors import work

_BACKLOG = 15
# An id with this prefix is used in more than one scope.
_TWIN = "twin-"


def submit(caller):
    random = caller.random
    scope = random.choice(work.SCOPES)
    backlog = _newest(caller, scope, _BACKLOG, states=[pb.STATE_QUEUED], names=[work.QUEUED])
    if len(backlog) == _BACKLOG:
        time.sleep(0.3)
        return
    stamp = caller.unique()
    if caller.chance(0.3):
        for scope in random.sample(work.SCOPES, 2):
            spec = work.new_spec(random, work.QUEUED) | {"id": f"{_TWIN}{stamp}"}
            request_id = caller.unique()
            caller.call(
                "Create", scope, spec=stamps.on_spec(spec, request_id), request_id=request_id
            )
        return
    specs = _group(random, work.QUEUED, stamp, random.randint(1, 20))
    for _ in range(2 if caller.chance(0.2) else 1):
        caller.call("BatchCreate", scope, specs=specs, request_id=stamp)
        caller.move()
    if caller.chance(0.3):
        list_all(caller, scope, page_size=8, filter={"group_id": stamp})


def relay(caller):
    """Passes on a provider's webhooks, with no claim."""
    random, stamp = caller.random, caller.unique()
    scope = random.choice(work.SCOPES)
    spec = stamps.on_spec(work.new_spec(random, work.RELAYED), stamp)
    response, _ = caller.call("Create", scope, spec=spec, request_id=stamp)
    if response is None:
        return
    task = work.Task.of(random, response.operation)
    while response is not None and not (operation := response.operation).done:
        task.state, task.cancel_requested = operation.state, operation.cancel_requested
        report = stamps.report(caller.unique(), *task.next_updates(random))
        caller.move()
        time.sleep(0.02)
        response, _ = caller.call("Report", **task.address, **report)
    for image in operation.generation.images if operation.done else ():
        caller.call("Report", **task.address, **stamps.renewal(caller.unique(), image.index))
    late = stamps.report(caller.unique(), {"fail": {"code": "late"}})
    caller.call("Report", **task.address, **late)


def relay_many(caller):
    """A scheduler's agent, which reports on a whole group in each call."""
    random, stamp = caller.random, caller.unique()
    scope = random.choice([work.RICH, work.FREE])
    specs = _group(random, work.RELAYED, stamp, random.randint(40, 120))
    caller.call("BatchCreate", scope, specs=specs, request_id=stamp)
    caller.move()
    found = list_all(caller, scope, page_size=50, filter={"group_id": stamp})
    tasks = [work.Task.of(random, operation) for operation in found]
    for task in tasks:
        task.steps_left += 8
    while len(tasks) >= 10:
        reports = [
            task.address | stamps.report(caller.unique(), *task.next_updates(random))
            for task in tasks
        ]
        outcomes = caller.call("BatchReport", scope, reports=reports).response.outcomes
        unfinished = []
        for task, outcome in zip(tasks, outcomes, strict=True):
            task.state, task.cancel_requested = outcome.state, outcome.cancel_requested
            if not outcome.code and outcome.state < pb.STATE_SUCCEEDED:
                unfinished.append(task)
        tasks = unfinished
        time.sleep(0.02)
    caller.call("CancelGroup", scope, group_id=stamp)


def cancel(caller):
    scope = caller.random.choice(work.SCOPES)
    states = [pb.STATE_QUEUED] if caller.chance(0.2) else [pb.STATE_STARTING, pb.STATE_RUNNING]
    names = [work.RELAYED] if caller.chance(0.2) else [work.QUEUED, work.TRACKED]
    time.sleep(0.2)
    if not (found := _newest(caller, scope, 5, states=states, names=names)):
        return
    operation, luck = caller.random.choice(found), caller.random.random()
    if luck < 0.08 and operation.group_id and operation.name == work.QUEUED:
        caller.call("CancelGroup", scope, group_id=operation.group_id)
    elif luck < 0.2 and operation.HasField("holder"):
        forced = stamps.forced_failure(caller.unique())
        caller.call("Report", scope, id=operation.id, attempt=operation.attempt, **forced)
    elif luck < 0.3 and operation.HasField("holder"):
        caller.call("Report", scope, id=operation.id, **stamps.report(caller.unique()))
    else:
        caller.call("Cancel", scope, id=operation.id, reason="changed my mind")


def approve(caller):
    scope = caller.random.choice(work.SCOPES)
    for operation in _newest(caller, scope, 10, states=[pb.STATE_AWAITING_APPROVAL]):
        decision = DECISION_APPROVED if caller.chance(0.85) else DECISION_REJECTED
        key = operation.run.approvals[-1].key
        caller.call("Decide", scope, id=operation.id, key=key, decision=decision)
    time.sleep(0.3)


def keep_books(caller):
    scope = caller.random.choice([work.RICH, work.POOR])
    balance = caller.call("GetBalance", scope).response.balance
    if scope is work.RICH or len(balance.remaining_points.partition(".")[0]) < 2:
        stamp, points = caller.unique(), work.decimal(caller.random.randrange(1, 10**8), 6)
        caller.call("Grant", scope, points=points, request_id=stamp)
        caller.move()
        if caller.chance(0.3):
            caller.call(
                "Grant", scope, points=caller.random.choice([points, "7"]), request_id=stamp
            )
    time.sleep(0.1)


def read(caller):
    scope = caller.random.choice(work.SCOPES)
    for operation in _newest(caller, scope, 2):
        caller.move()
        caller.call("ListEvents", scope, id=operation.id)
        caller.call("Get", scope, id=operation.id, wait_seconds=1)
    time.sleep(0.3)


def trespass(caller):
    """Asks one scope for another's operation, and for one that does not exist."""
    owner, other = caller.random.sample(work.SCOPES, 2)
    for operation in _newest(caller, owner, 1):
        if operation.id.startswith(_TWIN):
            continue
        method = caller.random.choice(["Get", "Cancel", "ListEvents", "WaitImages", "Report"])
        for id in (operation.id, f"nothing-{caller.unique()}"):
            fields = stamps.report(caller.unique()) if method == "Report" else {}
            caller.call(method, other, id=id, **fields)
            if owner["workspace"] != other["workspace"]:
                caller.call(method, owner, token=other["workspace"], id=id, **fields)
    time.sleep(0.3)


def list_all(caller, scope, **fields):
    operations, page_token = [], ""
    while True:
        page, _ = caller.call("List", scope, page_token=page_token, **fields)
        operations += page.operations
        if not (page_token := page.next_page_token):
            return operations


def _group(random, name, stamp, size):
    # With no ids, a second effect would be a second set of operations.
    return [
        stamps.on_spec(work.new_spec(random, name) | {"group_id": stamp}, stamp, position)
        for position in range(size)
    ]


def _newest(caller, scope, count, **filter):
    return list(caller.call("List", scope, filter=filter, page_size=count).response.operations)
