"""Moves between states, and the bookkeeping of attempts that goes with each."""

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import SECOND, assign, micros
from runwatch_server.lifecycle import (
    activity,
    cost,
    failures,
    machines,
    settlement,
    size,
    winding_down,
)

AT_WORK = (pb.STATE_STARTING, pb.STATE_RUNNING)
_LONGEST_BACKOFF = 300 * SECOND


def is_active(record: Record) -> bool:
    """Whether the work takes a slot of its group and holds its locks."""
    return is_in_hand(record) or bool(record.winding_down_token)


def is_in_hand(record: Record) -> bool:
    """Whether somebody is doing the work, or holds it while it awaits an approval."""
    return record.operation.state in AT_WORK or record.HasField("claim")


def move(record: Record, state: pb.State.ValueType, at: int) -> None:
    operation = record.operation
    if record.HasField("counting_since"):
        stretch = max(0, at - record.counting_since)
        if operation.state != pb.STATE_QUEUED:
            record.runtime_used += stretch
        elif not record.winding_down_token:
            record.capacity_wait_used += stretch
        record.ClearField("counting_since")
    operation.ClearField("queue_reason")
    operation.ClearField("next_attempt_at")
    if operation.state != state:
        _add_time_in_state(operation, at)
        operation.state = state
        record.ClearField("reservation")
        assign(operation.state_changed_at, at)
    if state in AT_WORK:
        open_attempt(record, at)
        record.counting_since = at
        activity.begin(record, at)
    elif state != pb.STATE_AWAITING_APPROVAL:
        activity.end(record)
    if state == pb.STATE_RUNNING and not operation.HasField("started_at"):
        assign(operation.started_at, at)


def leave_queue(record: Record, at: int) -> None:
    operation = record.operation
    if operation.state == pb.STATE_QUEUED:
        move(record, pb.STATE_STARTING if operation.kind == pb.KIND_JOB else pb.STATE_RUNNING, at)


def queue(
    record: Record,
    at: int,
    reason: pb.QueueReason.ValueType = pb.QUEUE_REASON_UNSPECIFIED,
    not_before: int | None = None,
) -> None:
    """Puts the work into the queue, in the same attempt. Cancelled work ends instead."""
    operation = record.operation
    if operation.cancel_requested:
        end(record, pb.STATE_CANCELLED, at)
        return
    drop_claim(record)
    machines.stop(record, at)
    move(record, pb.STATE_QUEUED, at)
    operation.queue_reason = reason
    if not_before is not None:
        assign(operation.next_attempt_at, not_before)
    if reason in (pb.QUEUE_REASON_UNSPECIFIED, pb.QUEUE_REASON_NO_CAPACITY):
        record.counting_since = at
    elif reason == pb.QUEUE_REASON_RETRY:
        # Once its delay is over, a retry waits for capacity like any other attempt.
        record.counting_since = max(at, not_before or at)


def fail(record: Record, failure: Failure, at: int) -> None:
    """Fails the attempt, and then retries the work if its policy allows, or ends it."""
    operation = record.operation
    policy = operation.policy
    if (
        not failure.retryable
        or operation.attempt >= policy.max_attempts
        or operation.cancel_requested
        or operation.state == pb.STATE_AWAITING_APPROVAL
    ):
        end(record, pb.STATE_FAILED, at, failure)
        return

    first_delay = micros(policy.retry_delay)
    delay = min(first_delay << (operation.attempt - 1), max(first_delay, _LONGEST_BACKOFF))
    queue(record, at, pb.QUEUE_REASON_RETRY, at + delay)
    _close_attempt(record, at, failure)
    if not size.fits(record):
        # A failure is never refused, and a hundred of them must not outgrow a message.
        operation.attempts[-1].failure.ClearField("message")
        operation.attempts[-1].failure.ClearField("next_action")
    cost.carry_over(record, at)
    operation.attempt += 1
    operation.ClearField("progress")
    record.runtime_used = record.capacity_wait_used = 0


def end(record: Record, state: pb.State.ValueType, at: int, failure: Failure | None = None) -> None:
    """Moves to a final state. After a request to cancel, any but success becomes CANCELLED."""
    operation = record.operation
    if operation.cancel_requested and state != pb.STATE_SUCCEEDED:
        state = pb.STATE_CANCELLED
    drop_claim(record)
    record.ClearField("cancel_deadline")
    machines.stop(record, at)
    move(record, state, at)
    _close_attempt(record, at, failure)
    operation.done = True
    assign(operation.ended_at, at)
    if failure is not None and state != pb.STATE_CANCELLED:
        operation.failure.CopyFrom(failure)
    if operation.kind == pb.KIND_GENERATION:
        settlement.close_order(operation.generation)


def take_away(record: Record, state: pb.State.ValueType, at: int, failure: Failure) -> None:
    """Ends work whose holder, if it has one, does not know yet and must be given time to stop."""
    winding_down.begin(record, at)
    end(record, state, at, failure)


def stall(record: Record, at: int) -> None:
    """Fails a silent attempt. Its holder is alive, so a retry must wait until that has stopped."""
    operation = record.operation
    # A job that reports progress is at work, whether or not it has reported its start.
    starting = operation.state == pb.STATE_STARTING and not operation.progress.current
    winding_down.begin(record, at)
    fail(record, failures.stalled(micros(operation.policy.stall_timeout), starting=starting), at)


def enforce_budget(record: Record, at: int) -> None:
    if not record.operation.done and cost.over_budget(record, at):
        take_away(record, pb.STATE_FAILED, at, failures.BUDGET_REACHED)


def open_attempt(record: Record, at: int) -> None:
    operation = record.operation
    if not operation.attempts or operation.attempts[-1].number != operation.attempt:
        assign(operation.attempts.add(number=operation.attempt).started_at, at)


def drop_claim(record: Record) -> None:
    record.ClearField("claim")
    record.operation.ClearField("holder")


def _add_time_in_state(operation: pb.Operation, until: int) -> None:
    # Work from before format 0003 has no totals, and ones that began midway would mislead.
    if operation.HasField("time_queued") and operation.state in (pb.STATE_QUEUED, *AT_WORK):
        total = operation.time_running if operation.state in AT_WORK else operation.time_queued
        assign(total, micros(total) + max(0, until - micros(operation.state_changed_at)))


def _close_attempt(record: Record, at: int, failure: Failure | None) -> None:
    operation = record.operation
    if operation.attempts and (attempt := operation.attempts[-1]).number == operation.attempt:
        assign(attempt.ended_at, at)
        if failure is not None:
            attempt.failure.CopyFrom(failure)
