"""The ways in: create a record, apply a command to it, view it at a moment."""

from runwatch.v1 import event_pb2 as events
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server.lifecycle import (
    approvals,
    claims,
    cost,
    deadlines,
    images,
    reports,
    settlement,
    size,
    states,
)
from runwatch_server.lifecycle.commands import (
    Cancel,
    Claim,
    Command,
    Decide,
    Heartbeat,
    Outcome,
    Report,
    Timer,
)
from runwatch_server.record_pb2 import Record
from runwatch_server.times import assign, micros


def create(
    spec: OperationSpec, scope: pb.Scope, now: int, *, metered: bool, field: str = "spec"
) -> Outcome:
    record = Record()
    operation = record.operation
    operation.id = spec.id
    operation.name = spec.name
    operation.group_id = spec.group_id
    operation.tags.update(spec.tags)
    operation.scope.CopyFrom(scope)
    operation.policy.CopyFrom(spec.policy)
    operation.attempt = 1
    assign(operation.created_at, now)
    assign(operation.updated_at, now)
    cost.refresh(record, now)
    states.queue(record, now)

    match spec.WhichOneof("kind"):
        case "job":
            operation.kind = pb.KIND_JOB
            operation.job.SetInParent()
        case "generation":
            operation.kind = pb.KIND_GENERATION
            record.metered = metered
            settlement.open_order(operation.generation, spec.generation)
        case _:
            operation.kind = pb.KIND_RUN
            operation.run.SetInParent()
            if spec.run.HasField("approval"):
                approvals.ask(record, spec.run.approval, now, f"{field}.run.approval")
    size.require_room(record, field)
    return Outcome(record, events.CAUSE_CREATE, _net_points(record))


def apply(before: Record, command: Command, now: int) -> Outcome:
    """Works on a copy, so a refusal, which is raised, leaves `before` as it was.

    The caller first applies `Timer` for as long as `next_deadline` is due.
    """
    record = Record()
    record.CopyFrom(before)
    outcome = Outcome(record, events.CAUSE_UNSPECIFIED)
    cause = events.CAUSE_UNSPECIFIED
    heard = False
    match command:
        case Report():
            outcome.checkpoint = reports.report(record, command, now)
            cause, heard = events.CAUSE_REPORT, bool(command.token)
        case Heartbeat():
            claims.require_held(record, command.token)
            heard = True
        case Claim():
            claims.take(record, command, now)
            cause = events.CAUSE_CLAIM
        case Cancel():
            _cancel(record, command, now)
            cause = events.CAUSE_CANCEL
        case Decide():
            approvals.decide(record, command, now)
            cause = events.CAUSE_DECIDE
        case Timer():
            if deadlines.forgive_outage(record, command.outage_ended_at):
                return outcome
            deadlines.fire(record)
            cause = events.CAUSE_TIMER

    if record != before:
        outcome.cause = cause
        assign(record.operation.updated_at, now)
        # Once for each command: a report may hold 1,000 updates, and a job 1,000 machines.
        cost.refresh(record, now)
        if record.metered:
            outcome.points = _net_points(record) - _net_points(before)
    elif not heard:
        outcome.record = before
    # After the comparison: a renewed lease is no event.
    if heard and record.HasField("claim"):
        claims.renew(record, now)
    return outcome


def view(record: Record, now: int) -> pb.Operation:
    """The operation with its cost and expiries as of `now`. It may be the record's own."""
    operation = record.operation
    if operation.kind == pb.KIND_RUN:
        return operation
    accruing = cost.accruing(record)
    if not accruing and not operation.generation.images:
        return operation

    shown = Record()
    shown.CopyFrom(record)
    now = max(now, micros(operation.updated_at))
    if accruing:
        # A timer that is about to fire will stop the clock at its deadline.
        cost.refresh(shown, min(now, deadlines.next_deadline(record) or now))
    else:
        images.mark_expired(shown.operation, now)
    return shown.operation


def _cancel(record: Record, command: Cancel, now: int) -> None:
    operation = record.operation
    if operation.done or operation.cancel_requested:
        return
    operation.cancel_requested = True
    detail = operation.cancel_detail
    detail.reason = command.reason
    detail.actor = command.actor
    detail.on_behalf_of = command.on_behalf_of
    assign(detail.requested_at, now)
    if operation.state in states.AT_WORK or record.HasField("claim"):
        record.cancel_deadline = now + micros(operation.policy.cancel_grace)
    else:
        states.end(record, pb.STATE_CANCELLED, now)


def _net_points(record: Record) -> int:
    return settlement.net_points(record.operation.generation) if record.metered else 0
