"""The timers of an operation. They are derived from the record, so they survive with it."""

from collections.abc import Callable
from operator import itemgetter

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import SECOND, assign, micros
from runwatch_server.lifecycle import (
    activity,
    claims,
    cost,
    failures,
    reservations,
    states,
    winding_down,
)
from runwatch_server.lifecycle.commands import Timer

_SHORTEST_EXTENSION = 5 * SECOND

_Action = Callable[[Record, int], None]


def _ending(state: pb.State.ValueType, failure: Failure) -> _Action:
    return lambda record, at: states.take_away(record, state, at, failure)


def _end_cancelled(record: Record, at: int) -> None:
    states.end(record, pb.STATE_CANCELLED, at)


_BUDGET = _ending(pb.STATE_FAILED, failures.BUDGET_REACHED)
_TIMEOUT = _ending(pb.STATE_TIMED_OUT, failures.DEADLINE)
_MAX_RUNTIME = _ending(pb.STATE_TIMED_OUT, failures.MAX_RUNTIME)
_CAPACITY_WAIT = _ending(pb.STATE_FAILED, failures.NO_CAPACITY)
_APPROVAL = _ending(pb.STATE_FAILED, failures.APPROVAL_EXPIRED)


def next_deadline(record: Record) -> int | None:
    return min((at for at, _ in _timers(record)), default=None)


def deadline_apart_from_lease(record: Record) -> int | None:
    times = [at for at, action in _timers(record) if action is not claims.lose]
    return min(times) if times else None


def fire(record: Record, timer: Timer, now: int) -> int:
    """Acts as of the earliest deadline itself, however late the server is, and returns that."""
    at, action = min(_timers(record), key=itemgetter(0))
    if action is _CAPACITY_WAIT and timer.blocked:
        # It waits for a limit, which is no lack of capacity.
        record.capacity_wait_used, record.counting_since = 0, now
    elif action is states.stall and (timer.unfinished_below or record.claim.unconfirmed):
        # It waits for its children, or its worker may not know yet that it can begin.
        activity.put_off_stall(record, now)
    else:
        action(record, at)
    return at


def extend(record: Record, timer: Timer) -> bool:
    """Gives its time again to a worker that could not be heard, or that waited for its children.

    Returns whether a timer moved.
    """
    before = _timers(record)
    operation, claim, reservation = record.operation, record.claim, record.reservation
    grace = micros(operation.policy.cancel_grace)
    if record.HasField("claim"):
        claims.expire_at(record, expiry(claim.expires_at, claim.heard_at, claim.lease, timer))
    if record.HasField("cancel_deadline"):
        asked_at = micros(operation.cancel_detail.requested_at)
        record.cancel_deadline = expiry(record.cancel_deadline, asked_at, grace, timer)
    if record.winding_down_token:
        until = operation.winding_down_until
        assign(until, expiry(micros(until), record.stopping_claim.since, grace, timer))
    if (stalls_at := activity.stalls_at(record)) is not None:
        since = max(micros(operation.last_active_at), timer.last_ended_below)
        timeout = micros(operation.policy.stall_timeout)
        record.earliest_stall = max(stalls_at, expiry(since + timeout, since, timeout, timer))
    if record.HasField("reservation"):
        period = reservation.heard_at, reservation.lease
        reservation.expires_at = expiry(reservation.expires_at, *period, timer)
    return _timers(record) != before


def expiry(due_at: int, began_at: int, length: int, timer: Timer) -> int:
    """When a lease, a grace or a stall_timeout runs out: at `due_at`, unless it is extended.

    After an outage it gets its whole length again, since its worker must first find a server.
    A slow commit only delays calls that are already waiting, so it earns a few seconds, and only
    if the period was still running. However many follow, a dead worker's lease runs out.
    """
    if began_at < timer.outage_ended_at:
        due_at = max(due_at, timer.outage_ended_at + max(length, _SHORTEST_EXTENSION))
    slow_from, slow_until = timer.slow_commit
    if slow_from - length <= began_at < slow_until:
        due_at = max(due_at, slow_until + _SHORTEST_EXTENSION)
    return due_at


def _timers(record: Record) -> list[tuple[int, _Action]]:
    """Lists the timers with their actions. Of two at the same moment, the first listed wins."""
    operation = record.operation
    timers: list[tuple[int, _Action]] = []
    if record.winding_down_token:
        timers.append((micros(operation.winding_down_until), winding_down.finish))
    if operation.done:
        return timers
    policy, state = operation.policy, operation.state
    if policy.budget_usd and (reached_at := cost.budget_reached_at(record)) is not None:
        timers.append((reached_at, _BUDGET))
    if policy.HasField("timeout"):
        timers.append((micros(operation.created_at) + micros(policy.timeout), _TIMEOUT))
    if state == pb.STATE_QUEUED:
        counting = record.HasField("counting_since") and not record.winding_down_token
        if counting and policy.HasField("capacity_wait"):
            left = micros(policy.capacity_wait) - record.capacity_wait_used
            timers.append((record.counting_since + left, _CAPACITY_WAIT))
        if record.HasField("reservation"):
            timers.append((record.reservation.expires_at, reservations.lapse))
    elif state == pb.STATE_AWAITING_APPROVAL:
        if (approval := operation.run.approvals[-1]).HasField("expires_at"):
            timers.append((micros(approval.expires_at), _APPROVAL))
    elif policy.HasField("max_runtime"):
        left = micros(policy.max_runtime) - record.runtime_used
        timers.append((record.counting_since + left, _MAX_RUNTIME))
    if record.HasField("claim"):
        timers.append((record.claim.expires_at, claims.lose))
    if operation.cancel_requested:
        timers.append((record.cancel_deadline, _end_cancelled))
    if (stalls_at := activity.stalls_at(record)) is not None:
        timers.append((stalls_at, states.stall))
    return timers
