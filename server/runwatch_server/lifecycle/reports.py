"""Who may report on an operation, and when. What each update does is in updates.py."""

from google.protobuf.struct_pb2 import Value

from runwatch._errors import AlreadyDone, ClaimRequired, InvalidField, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.update_pb2 import Update
from runwatch_server.digests import digest
from runwatch_server.lifecycle import claims, cost, failures, images, states, updates
from runwatch_server.lifecycle.commands import Report
from runwatch_server.record_pb2 import Record
from runwatch_server.words import kind_name, state_name

_ONLY_FOR = {
    "succeed": pb.KIND_RUN,
    "request_approval": pb.KIND_RUN,
    "launch": pb.KIND_JOB,
    "machine_up": pb.KIND_JOB,
    "machine_down": pb.KIND_JOB,
    "exit": pb.KIND_JOB,
    "image": pb.KIND_GENERATION,
    "failed_image": pb.KIND_GENERATION,
    "renew_link": pb.KIND_GENERATION,
}
# Webhooks come twice and out of order.
_HARMLESS_WHEN_LATE = {"start", "progress", "image", "failed_image"}


def report(record: Record, command: Report, now: int) -> Value | None:
    """Gives the new checkpoint, if there is one: it is stored outside the record."""
    operation = record.operation
    names: list[str] = [update.WhichOneof("update") or "" for update in command.updates]
    for position, name in enumerate(names):
        if name in _ONLY_FOR:
            _require_suited(operation, command.updates[position], name, position)
    was_done = operation.done
    stale = command.attempt not in (0, operation.attempt)
    if not was_done:
        _require_entitled(record, command, names)
    elif set(names) != {"renew_link"}:
        if command.token or stale:
            raise _already_done(operation)
        if record.ending_digest == digest(*command.updates):
            return None
    if stale:
        raise WrongState(
            f"the report is about attempt {command.attempt}, "
            f"and {operation.id} is in attempt {operation.attempt}",
            field="attempt",
        )

    checkpoint = None
    for position, (update, name) in enumerate(zip(command.updates, names, strict=True)):
        if operation.done and name != "renew_link":
            if name in _HARMLESS_WHEN_LATE or _repeats_ending(operation, update, name):
                continue
            if was_done:
                raise _already_done(operation)
            # The ending has just stopped the machine, as a retry would have.
            if name == "machine_down" and not update.machine_down.HasField("at"):
                continue
            raise WrongState(f"updates[{position}] follows the ending; put the ending last")
        if position and _claim_is_gone(record, command, name):
            raise WrongState(
                f"updates[{position}] follows the update that gave up the claim; put that one last"
            )
        if name == "checkpoint":
            checkpoint = update.checkpoint
        updates.apply(record, update, name, now, f"updates[{position}].{name}", command)

    if not operation.done and cost.over_budget(record, now):
        states.end(record, pb.STATE_FAILED, now, failures.BUDGET_REACHED)
    if operation.done and not was_done:
        record.ending_digest = digest(*command.updates)
    return checkpoint


def _require_suited(operation: pb.Operation, update: Update, name: str, position: int) -> None:
    field = f"updates[{position}].{name}"
    if _ONLY_FOR[name] != operation.kind:
        raise InvalidField(
            f"{field} is for a {kind_name(_ONLY_FOR[name])}, "
            f"and {operation.id} is a {kind_name(operation.kind)}",
            field=field,
        )
    if operation.kind == pb.KIND_GENERATION:
        images.require_ordered(operation.generation, getattr(update, name).index, field)


def _require_entitled(record: Record, command: Report, names: list[str]) -> None:
    operation = record.operation
    if command.token:
        claims.require_held(record, command.token)
    elif record.ever_claimed and not command.force:
        free = {"renew_link", "requeue"} if operation.state == pb.STATE_QUEUED else {"renew_link"}
        if not free.issuperset(names):
            raise ClaimRequired(
                f"{operation.id} has been claimed, so a report needs the claim_token of the "
                "claim that holds it",
                field="claim_token",
            )


def _claim_is_gone(record: Record, command: Report, name: str) -> bool:
    """Else a report could set claimed work running with no lease to watch over it."""
    needs_claim = name not in ("renew_link", "requeue", "machine_down")
    return needs_claim and bool(command.token) and not record.HasField("claim")


def _repeats_ending(operation: pb.Operation, update: Update, name: str) -> bool:
    match name:
        case "succeed":
            same = operation.state == pb.STATE_SUCCEEDED
            return same and update.succeed.result in (operation.result, Value())
        case "exit":
            job = operation.job
            same = job.HasField("exit_code") and job.exit_code == update.exit.exit_code
            return same and update.exit.result in (operation.result, Value())
        case "fail":
            return operation.failure.code == update.fail.code
    return name == "cancelled" and operation.state == pb.STATE_CANCELLED


def _already_done(operation: pb.Operation) -> AlreadyDone:
    return AlreadyDone(
        f"{operation.id} has ended as {state_name(operation.state)}, and takes no more reports"
    )
