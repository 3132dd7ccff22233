"""The timers of an operation. They are derived from the record, so they survive with it."""

from collections.abc import Callable
from operator import itemgetter

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch_server.lifecycle import claims, cost, failures, states
from runwatch_server.record_pb2 import Record
from runwatch_server.times import SECOND, micros

_SHORTEST_REPRIEVE = 5 * SECOND

_Action = Callable[[Record, int], None]


def _ending(state: pb.State.ValueType, failure: Failure | None = None) -> _Action:
    return lambda record, at: states.end(record, state, at, failure)


_BUDGET = _ending(pb.STATE_FAILED, failures.BUDGET_REACHED)
_TIMEOUT = _ending(pb.STATE_TIMED_OUT, failures.DEADLINE)
_MAX_RUNTIME = _ending(pb.STATE_TIMED_OUT, failures.MAX_RUNTIME)
_CAPACITY_WAIT = _ending(pb.STATE_FAILED, failures.NO_CAPACITY)
_APPROVAL = _ending(pb.STATE_FAILED, failures.APPROVAL_EXPIRED)
_GRACE = _ending(pb.STATE_CANCELLED)


def next_deadline(record: Record) -> int | None:
    timers = _timers(record)
    return min(timers, key=itemgetter(0))[0] if timers else None


def fire(record: Record) -> None:
    """Acts as of the earliest deadline itself, however late the server is."""
    at, action = min(_timers(record), key=itemgetter(0))
    action(record, at)


def forgive_outage(record: Record, ended_at: int) -> bool:
    """Gives a worker that could not reach the server its time again. True if a timer moved."""
    moved = False
    operation, claim = record.operation, record.claim
    if record.HasField("claim") and claim.heard_at < ended_at:
        earliest = ended_at + max(claim.lease, _SHORTEST_REPRIEVE)
        if claim.expires_at < earliest:
            claims.expire_at(record, earliest)
            moved = True
    if (
        record.HasField("cancel_deadline")
        and micros(operation.cancel_detail.requested_at) < ended_at
    ):
        earliest = ended_at + max(micros(operation.policy.cancel_grace), _SHORTEST_REPRIEVE)
        if record.cancel_deadline < earliest:
            record.cancel_deadline = earliest
            moved = True
    return moved


def _timers(record: Record) -> list[tuple[int, _Action]]:
    """Of two at the same moment, the first listed wins."""
    operation = record.operation
    timers: list[tuple[int, _Action]] = []
    if operation.done:
        return timers
    policy, state = operation.policy, operation.state
    if policy.budget_usd and (reached_at := cost.budget_reached_at(record)) is not None:
        timers.append((reached_at, _BUDGET))
    if policy.HasField("timeout"):
        timers.append((micros(operation.created_at) + micros(policy.timeout), _TIMEOUT))
    if state == pb.STATE_QUEUED:
        if policy.HasField("capacity_wait") and record.HasField("counting_since"):
            left = micros(policy.capacity_wait) - record.capacity_wait_used
            timers.append((record.counting_since + left, _CAPACITY_WAIT))
    elif state == pb.STATE_AWAITING_APPROVAL:
        if (approval := operation.run.approvals[-1]).HasField("expires_at"):
            timers.append((micros(approval.expires_at), _APPROVAL))
    elif policy.HasField("max_runtime"):
        left = micros(policy.max_runtime) - record.runtime_used
        timers.append((record.counting_since + left, _MAX_RUNTIME))
    if record.HasField("claim"):
        timers.append((record.claim.expires_at, claims.lose))
    if operation.cancel_requested:
        timers.append((record.cancel_deadline, _GRACE))
    return timers
