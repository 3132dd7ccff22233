"""Those who submit, relay, steer and read. Each function is one step, taken over and over."""

import time

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.run_pb2 import DECISION_APPROVED, DECISION_REJECTED
from tests.faults import stamps
from tests.faults.actors import work

_BACKLOG = 15
# An id with this prefix is used in more than one scope.
_TWIN = "twin-"
# The methods that name an operation, and their other fields, given a request_id.
_BY_ID = {
    **dict.fromkeys(["Get", "Cancel", "ListEvents", "WaitImages"], lambda _: {}),
    **dict.fromkeys(["ReadOutput", "GetMetrics", "Rerun"], lambda _: {}),
    "Report": stamps.report,
    "Append": stamps.append,
    "Refund": stamps.payment,
    "Adjust": lambda stamp: {"usd": "1", **stamps.payment(stamp)},
}


def submit(caller):
    random = caller.random
    scope = random.choice(work.SCOPES)
    backlog = caller.newest(scope, _BACKLOG, states=[pb.STATE_QUEUED], names=[work.QUEUED])
    if len(backlog) == _BACKLOG:
        time.sleep(0.3)
        return
    stamp = caller.unique()
    if caller.chance(0.3):
        for scope in random.sample(work.SCOPES, 2):
            spec = work.new_spec(random, work.QUEUED, scope) | {"id": f"{_TWIN}{stamp}"}
            request_id = caller.unique()
            caller.call(
                "Create", scope, spec=stamps.on_spec(spec, request_id), request_id=request_id
            )
        return
    specs = new_group(random, work.QUEUED, scope, stamp, random.randint(1, 20))
    for _ in range(2 if caller.chance(0.2) else 1):
        caller.call("BatchCreate", scope, specs=specs, request_id=stamp)
        caller.move()
    if caller.chance(0.3):
        caller.list_all(scope, page_size=8, filter={"group_id": stamp})


def relay(caller):
    """Passes on a provider's webhooks, with no claim."""
    random, stamp = caller.random, caller.unique()
    scope = random.choice(work.SCOPES)
    spec = stamps.on_spec(work.new_spec(random, work.RELAYED, scope), stamp)
    if caller.chance(0.2):
        # It takes its locks whoever holds them, and must not keep them if it is abandoned.
        spec |= work.new_limits(random)
        spec["policy"]["timeout"] = work.duration(3)
    response, _ = caller.call("Create", scope, spec=spec, request_id=stamp)
    if response is None:
        return
    task = work.Task.of(random, response.operation)
    while response is not None and not (operation := response.operation).done:
        task.state, task.cancel_requested = operation.state, operation.cancel_requested
        report = task.next_report(random, caller.unique())
        caller.move()
        time.sleep(0.02)
        if caller.chance(0.2):
            caller.call("Append", **task.address, **stamps.append(caller.unique()))
        if operation.attempt > 1 and caller.chance(0.3):
            _spend_late(caller, task, operation)
        response, _ = caller.call("Report", **report)
    for _ in range(random.randint(0, 2)):
        _spend_late(caller, task, operation)
    for image in operation.generation.images if operation.done else ():
        caller.call("Report", **task.address, **stamps.renewal(caller.unique(), image.index))
    late = stamps.report(caller.unique(), {"fail": {"code": "late"}})
    caller.call("Report", **task.address, **late)
    caller.call("Append", **task.address, **stamps.append(caller.unique()))


def _spend_late(caller, task, operation):
    report = stamps.spend(caller.unique(), work.new_spend(caller.random))
    attempt = caller.random.randint(0, operation.attempt)
    caller.call("Report", **task.address, **report, attempt=attempt)


def relay_many(caller):
    """A scheduler's agent, which reports on a whole group in each call."""
    random, stamp = caller.random, caller.unique()
    scope = random.choice([work.RICH, work.FREE])
    specs = new_group(random, work.RELAYED, scope, stamp, random.randint(40, 120))
    caller.call("BatchCreate", scope, specs=specs, request_id=stamp)
    caller.move()
    found = caller.list_all(scope, page_size=50, filter={"group_id": stamp})
    tasks = [work.Task.of(random, operation) for operation in found]
    for task in tasks:
        task.steps_left += 8
    while len(tasks) >= 10:
        reports = [task.next_report(random, caller.unique()) for task in tasks]
        outcomes = caller.call("BatchReport", scope, reports=reports).response.outcomes
        unfinished = []
        for task, outcome in zip(tasks, outcomes, strict=True):
            task.state, task.cancel_requested = outcome.state, outcome.cancel_requested
            if not outcome.code and outcome.state < pb.STATE_SUCCEEDED:
                unfinished.append(task)
        tasks = unfinished
        # Large batches slow every other write, so they come only half of the time.
        time.sleep(max(0.02, 1.5 - time.monotonic() % 3))
    caller.call("CancelGroup", scope, group_id=stamp)


def cancel(caller):
    scope = caller.random.choice(work.SCOPES)
    states = [pb.STATE_QUEUED] if caller.chance(0.2) else [pb.STATE_STARTING, pb.STATE_RUNNING]
    names = [work.RELAYED] if caller.chance(0.2) else [work.QUEUED, work.LIMITED, work.TRACKED]
    time.sleep(0.2)
    if not (found := caller.newest(scope, 5, states=states, names=names)):
        return
    operation, luck = caller.random.choice(found), caller.random.random()
    if luck < 0.08 and operation.group_id and operation.name == work.QUEUED:
        caller.call("CancelGroup", scope, group_id=operation.group_id)
    elif luck < 0.2 and operation.HasField("holder"):
        forced = stamps.forced_failure(caller.unique())
        caller.call("Report", scope, id=operation.id, attempt=operation.attempt, **forced)
    elif luck < 0.3 and operation.HasField("holder"):
        stamped = caller.random.choice([stamps.report, stamps.spend])
        caller.call("Report", scope, id=operation.id, **stamped(caller.unique()))
        caller.call("Append", scope, id=operation.id, **stamps.append(caller.unique()))
    else:
        caller.call("Cancel", scope, id=operation.id, reason="changed my mind")


def approve(caller):
    scope = caller.random.choice(work.SCOPES)
    for operation in caller.newest(scope, 10, states=[pb.STATE_AWAITING_APPROVAL]):
        decision = DECISION_APPROVED if caller.chance(0.85) else DECISION_REJECTED
        key = operation.run.approvals[-1].key
        caller.call("Decide", scope, id=operation.id, key=key, decision=decision)
    time.sleep(0.3)


def read(caller):
    scope = caller.random.choice(work.SCOPES)
    for operation in caller.newest(scope, 2):
        caller.move()
        caller.call("ListEvents", scope, id=operation.id)
        caller.call("Get", scope, id=operation.id, wait_seconds=1)
    caller.call("GetGroup", scope, group_id=work.CROWDED)
    caller.call("ListAccounts", scope, page_size=20)
    time.sleep(0.3)


def trespass(caller):
    """Asks one scope for another's operation, and for one that does not exist."""
    owner, other = caller.random.sample(work.SCOPES, 2)
    for operation in caller.newest(owner, 1):
        if operation.id.startswith(_TWIN):
            continue
        method = caller.random.choice(list(_BY_ID))
        for id in (operation.id, f"nothing-{caller.unique()}"):
            _ask(caller, method, other, id)
            if owner["workspace"] != other["workspace"]:
                _ask(caller, method, owner, id, token=other["workspace"])
        caller.call("BatchGet", other, ids=[operation.id])
        stamp = caller.unique()
        child = stamps.on_spec({"parent_id": operation.id}, stamp)
        caller.call("Create", other, spec=child, request_id=stamp)
    time.sleep(0.3)


def _ask(caller, method, scope, id, **options):
    fields = {"id": id, **_BY_ID[method](caller.unique()), **options}
    if method == "ReadOutput":
        list(caller.stream(method, scope, 3, **fields))
    else:
        caller.call(method, scope, **fields)


def new_group(random, name, scope, stamp, size):
    # With no ids, a second effect would be a second set of operations.
    return [
        stamps.on_spec(work.new_spec(random, name, scope) | {"group_id": stamp}, stamp, position)
        for position in range(size)
    ]
