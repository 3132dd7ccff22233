"""The lifecycle's entry points: create a record, apply a command to it, or view it."""

from typing import assert_never

from google.protobuf.struct_pb2 import Value

from runwatch.v1 import event_pb2 as events
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server.common.digests import digest
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import Step, assign, micros
from runwatch_server.lifecycle import (
    activity,
    approvals,
    claims,
    commands,
    cost,
    deadlines,
    images,
    older_records,
    payments,
    reports,
    reservations,
    settlement,
    size,
    states,
    wall_time,
    winding_down,
)
from runwatch_server.lifecycle.commands import Transition

_NO_STEP = Step()


def create(spec: OperationSpec, scope: pb.Scope, now: int, field: str = "spec") -> Transition:
    record = Record()
    operation = record.operation
    operation.id = spec.id
    operation.name = spec.name
    operation.group_id = spec.group_id
    operation.tags.update(spec.tags)
    operation.scope.CopyFrom(scope)
    operation.policy.CopyFrom(spec.policy)
    operation.account = spec.account
    operation.priority = spec.priority
    operation.locks.extend(spec.locks)
    operation.attempt = 1
    operation.time_queued.SetInParent()
    operation.time_running.SetInParent()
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
            settlement.open_order(operation.generation, spec.generation)
        case _:
            operation.kind = pb.KIND_RUN
            operation.run.SetInParent()
            record.approval_in_spec = spec.run.HasField("approval")
            if record.approval_in_spec:
                approvals.ask(record, spec.run.approval, now, f"{field}.run.approval")
    size.require_room(record, field)
    return Transition(record, events.CAUSE_CREATE)


def meter(created: Transition) -> None:
    """Has a new generation task's points charged to a balance, and its refunds go back there."""
    created.record.metered = created.record.operation.generation.metered = True
    created.points = settlement.kept_points(created.record.operation.generation)


def spec_of(record: Record, input: Value | None) -> OperationSpec:
    """The spec that an operation was created from, with what it took from its parent."""
    operation = record.operation
    spec = OperationSpec(
        id=operation.id,
        input=input,
        name=operation.name,
        group_id=operation.group_id,
        tags=operation.tags,
        policy=operation.policy,
        priority=operation.priority,
        locks=operation.locks,
        account=operation.account,
        parent_id=operation.parent_id,
    )
    if operation.kind == pb.KIND_GENERATION:
        spec.generation.CopyFrom(operation.generation.spec)
    else:
        (spec.job if operation.kind == pb.KIND_JOB else spec.run).SetInParent()
    for first in operation.run.approvals[:1]:
        in_spec = record.approval_in_spec
        if not record.HasField("approval_in_spec"):
            # A report may have asked in the very commit that created the run. The digest tells.
            at_once = first.requested_at == operation.created_at
            in_spec = at_once and digest(spec) != record.spec_digest
        if in_spec:
            asked = spec.run.approval
            asked.key, asked.prompt, asked.optional = first.key, first.prompt, first.optional
            if first.HasField("expires_at"):
                assign(asked.timeout, micros(first.expires_at) - micros(first.requested_at))
    return spec


def apply(before: Record, command: commands.Command, now: int) -> Transition:
    """Applies a command to a copy of the record, so that a refusal leaves `before` as it was.

    The caller first applies `Timer` for as long as `next_deadline` is due.
    """
    record = Record()
    record.CopyFrom(before)
    transition = Transition(record, events.CAUSE_UNSPECIFIED)
    cause = events.CAUSE_UNSPECIFIED
    heard = active = False
    match command:
        case commands.Report():
            reports.report(transition, command, now)
            cause, heard = events.CAUSE_REPORT, claims.holds(before, command.token)
            active = heard or _is_from_relay(transition, command)
            if command.reserve and record.operation.state == pb.STATE_QUEUED:
                _reserve_for_sender(record, before, command.token, now)
        case commands.Heartbeat():
            claims.require_held(record, command.token)
            heard = True
        case commands.NoteOutput():
            activity.note(record, now)
            return transition
        case commands.Reassign():
            claim = record.claim
            claim.session, claim.worker, claim.call = command.session, command.worker, 0
            return transition
        case commands.Extend():
            claims.expire_at(record, max(record.claim.expires_at, command.until))
            return transition
        case commands.HandBack():
            claims.hand_back(record, now)
            cause = events.CAUSE_TIMER
        case commands.TakeClaim():
            claims.take(record, command, now)
            cause = events.CAUSE_CLAIM
        case commands.Cancel():
            _cancel(record, command, now)
            cause = events.CAUSE_CANCEL
        case commands.Decide():
            approvals.decide(record, command, now)
            cause = events.CAUSE_DECIDE
        case commands.Timer():
            if deadlines.extend(record, command):
                return transition
            transition.at = deadlines.fire(record, command, now)
            if record.operation == before.operation:
                return transition
            cause = events.CAUSE_TIMER
        case commands.Reserve():
            if command.lease:
                # A retry was left queued for any worker, so one that gives up must not end it.
                first = record.operation.attempt == 1
                reservations.reserve(record, command.worker, command.lease, now, cancels=first)
            else:
                reservations.renew(record, now)
            return transition
        case commands.OriginalStopped():
            if winding_down.free_rerun(record, command, now):
                transition.checkpoint = command.checkpoint
            return transition
        case commands.EndAtBudget():
            transition.at = max(command.at, micros(record.operation.state_changed_at))
            states.take_away(record, pb.STATE_FAILED, transition.at, command.failure)
            cause = events.CAUSE_TIMER
        case commands.Refund():
            payments.refund(record, command.points)
            cause, transition.reason = events.CAUSE_REFUND, command.reason
        case commands.Adjust():
            payments.adjust(record, command.dollars)
            cause, transition.reason = events.CAUSE_ADJUST, command.reason
        case commands.Supersede():
            record.operation.rerun_as = command.rerun_id
            record.ClearField("purged_rerun")
            cause = events.CAUSE_RERUN
        case _:
            assert_never(command)

    if record != before:
        transition.cause = cause
        assign(record.operation.updated_at, now)
        # Cost is summed once a command, since there may be 1,000 updates and 1,000 machines.
        cost.refresh(record, now)
        if record.metered:
            kept = settlement.kept_points(record.operation.generation)
            transition.points = kept - settlement.kept_points(before.operation.generation)
    elif not (heard or active):
        transition.record = before
    transition.by_holder = heard
    # These come after the comparison, because neither makes an event.
    if active:
        activity.note(record, now)
    if heard and record.HasField("claim"):
        claims.renew(record, now)
    return transition


def view(record: Record, now: int, step: Step = _NO_STEP) -> pb.Operation:
    """The operation with its cost and expiries as of `now`. It may be the record's own."""
    operation = record.operation
    behind = bool(step.at) and wall_time.is_behind(record, step)
    accruing = has_images = False
    if operation.kind != pb.KIND_RUN:
        accruing, has_images = cost.accruing(record), bool(operation.generation.images)
    lacks_flags = older_records.lacks_flags(record)
    if not (accruing or has_images or behind or lacks_flags or record.clock_steps):
        return operation
    shown = Record()
    shown.CopyFrom(record)
    if lacks_flags:
        older_records.add_flags(shown)
    now = max(now, micros(operation.updated_at))
    if accruing:
        # A timer that is about to fire will stop the clock at its deadline.
        cost.refresh(shown, min(now, deadlines.next_deadline(record) or now))
    elif has_images:
        images.mark_expired(shown.operation, now - step.offset)
    if behind:
        wall_time.follow(shown, step)
    if shown.clock_steps:
        wall_time.convert(shown)
    return shown.operation


def _is_from_relay(transition: Transition, command: commands.Report) -> bool:
    """Whether a report is from whoever does work that is under way and was never claimed."""
    record = transition.record
    under_way = record.operation.HasField("last_active_at")
    return under_way and not (record.ever_claimed or command.force or transition.late)


def _reserve_for_sender(record: Record, before: Record, token: str, now: int) -> None:
    if claims.holds(before, token):
        worker, lease = before.operation.holder.worker, before.claim.lease
    elif winding_down.is_winding_down(before, token):
        worker, lease = before.stopping_claim.worker, before.stopping_claim.lease
    else:
        return
    reservations.reserve(record, worker, lease, now, cancels=False)


def _cancel(record: Record, command: commands.Cancel, now: int) -> None:
    operation = record.operation
    if operation.done or operation.cancel_requested:
        return
    operation.cancel_requested = True
    detail = operation.cancel_detail
    detail.reason = command.reason
    detail.actor, detail.on_behalf_of = command.actor
    assign(detail.requested_at, now)
    if states.is_in_hand(record):
        record.cancel_deadline = now + micros(operation.policy.cancel_grace)
    else:
        states.end(record, pb.STATE_CANCELLED, now)
