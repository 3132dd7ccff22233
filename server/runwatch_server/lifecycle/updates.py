"""What each update of a report does to an operation."""

from google.protobuf.struct_pb2 import Value

from runwatch.shared.errors import WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.update_pb2 import MachineDown, MachineUp, Requeue, Update
from runwatch_server.common import bounds
from runwatch_server.common.digests import digest
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import micros, shifted
from runwatch_server.lifecycle import (
    approvals,
    checkpoints,
    claims,
    failures,
    images,
    machines,
    payments,
    size,
    states,
)
from runwatch_server.lifecycle.commands import Report

_SIGNS_OF_WORK = {"progress", "artifact", "spend", "checkpoint"}


def apply(record: Record, update: Update, name: str, now: int, field: str, report: Report) -> None:
    operation = record.operation
    state = operation.state
    if state == pb.STATE_QUEUED and name in _SIGNS_OF_WORK and operation.kind != pb.KIND_JOB:
        # What a stalled attempt saves is no sign that its retry has begun.
        if not record.winding_down_token:
            states.leave_queue(record, now)
    elif state == pb.STATE_AWAITING_APPROVAL and name in ("start", "succeed"):
        raise WrongState(f"{operation.id} awaits an approval, so {field} must wait for Decide")

    match name:
        case "progress":
            operation.progress.CopyFrom(update.progress)
        case "start":
            if state != pb.STATE_RUNNING:
                states.move(record, pb.STATE_RUNNING, now)
        case "artifact":
            _add_artifact(record, update.artifact, field)
        case "spend":
            payments.spend(record, update.spend, operation.attempt, now, field)
        case "checkpoint":
            checkpoints.note(record, digest(update.checkpoint))
        case "requeue":
            _requeue(record, update.requeue, now, report.clock_offset)
        case "succeed":
            _finish(record, update.succeed.result, now)
        case "exit":
            code = operation.job.exit_code = update.exit.exit_code
            _finish(record, update.exit.result, now, failures.exit_code(code) if code else None)
        case "fail":
            states.open_attempt(record, now)
            states.fail(record, update.fail, now)
        case "cancelled":
            states.end(record, pb.STATE_CANCELLED, now)
        case "request_approval":
            if approvals.ask(record, update.request_approval, now, field):
                record.asked_without_claim = not report.token
        case "launch":
            states.leave_queue(record, now)
        case "machine_up":
            # A webhook may come twice; a worker's repeats are known by their request_id.
            if report.token or not machines.is_recorded(record, update.machine_up):
                states.leave_queue(record, now)
                machines.start(
                    record, update.machine_up, _stated(update.machine_up, now, report), field
                )
        case "machine_down":
            machines.stop(record, _stated(update.machine_down, now, report))
        case "image":
            images.deliver(record, update.image, now, field, report.sign)
        case "failed_image":
            images.give_up(record, update.failed_image, now, field)
        case "renew_link":
            images.renew_link(record, update.renew_link, field)


def _stated(update: MachineUp | MachineDown, now: int, report: Report) -> int:
    return min(now, shifted(update.at, report.clock_offset)) if update.HasField("at") else now


def _add_artifact(record: Record, artifact: pb.Artifact, field: str) -> None:
    artifacts = record.operation.artifacts
    slot = next((known for known in artifacts if known.name == artifact.name), None)
    if slot is None:
        size.require_slot(artifacts, bounds.ARTIFACTS, "artifacts", field)
        slot = artifacts.add()
    slot.CopyFrom(artifact)
    size.require_room(record, field)


def _requeue(record: Record, requeue: Requeue, now: int, clock_offset: int) -> None:
    operation = record.operation
    if operation.state == pb.STATE_AWAITING_APPROVAL:
        claims.let_go(record, now)
        return
    not_before = None
    if requeue.HasField("next_attempt_at"):
        not_before = shifted(requeue.next_attempt_at, clock_offset)
    elif requeue.reason and _awaits_retry(operation):
        # A scheduler that only says why work waits does not mean to cut a retry's delay short.
        not_before = micros(operation.next_attempt_at)
    if (
        operation.state != pb.STATE_QUEUED
        or operation.queue_reason != requeue.reason
        or micros(operation.next_attempt_at) != (not_before or 0)
    ):
        states.queue(record, now, requeue.reason, not_before)


def _awaits_retry(operation: pb.Operation) -> bool:
    attempts = operation.attempts
    begun = not attempts or attempts[-1].number == operation.attempt
    return not begun and operation.HasField("next_attempt_at")


def _finish(record: Record, result: Value, now: int, failure: Failure | None = None) -> None:
    if result.WhichOneof("kind"):
        record.operation.result.CopyFrom(result)
    states.open_attempt(record, now)
    states.end(record, pb.STATE_FAILED if failure else pb.STATE_SUCCEEDED, now, failure)
