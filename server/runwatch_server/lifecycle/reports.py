"""Who may report on an operation, and when. What each update does is in updates.py."""

from collections.abc import Sequence, Set

from google.protobuf.struct_pb2 import Value

from runwatch.shared.errors import AlreadyDone, ClaimRequired, InvalidField, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.update_pb2 import Update
from runwatch_server.common.digests import digest
from runwatch_server.common.formatting import kind_name, state_name
from runwatch_server.common.record_pb2 import Record
from runwatch_server.lifecycle import claims, images, payments, states, updates, winding_down
from runwatch_server.lifecycle.commands import Report, Transition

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
# A provider's webhooks come twice and out of order, so these are ignored after the ending.
_HARMLESS_WHEN_LATE = {"start", "progress", "image", "failed_image"}
_ROUTINE = {"start", "progress", "spend"}
_FROM_ANY_CLAIM = {"spend", "release"}
_WHILE_WINDING_DOWN = _FROM_ANY_CLAIM | {"artifact", "checkpoint"}


def report(transition: Transition, command: Report, now: int) -> None:
    """Applies a report's updates, in order, to the transition's record."""
    record = transition.record
    names: list[str] = [update.WhichOneof("update") or "" for update in command.updates]
    transition.updates = set(names)
    transition.late = _is_late(record, command, transition.updates)
    rule = _report_late if transition.late else _report_in_time
    transition.checkpoint = rule(record, command, names, now)
    if "spend" in names:
        transition.spend_keys = {u.spend.key for u in command.updates if u.HasField("spend")}


def late_notice(record: Record, updates: Sequence[Update]) -> str:
    """Says why a report that has changed nothing did not, if that is because it came late."""
    operation = record.operation
    if operation.done and not all(update.HasField("renew_link") for update in updates):
        return f"{operation.id} had ended as {state_name(operation.state)}, so nothing was changed"
    if any(update.HasField("image") or update.HasField("failed_image") for update in updates):
        return f"{operation.id} already had a report about this image, so nothing was changed"
    return ""


def require_may_append(record: Record, token: str) -> None:
    """Output is taken from whoever could report progress, and from a claim that winds down."""
    if winding_down.is_winding_down(record, token):
        return
    if record.operation.done:
        raise _already_done(record.operation)
    _require_entitled(record, token, {"progress"})


def _report_in_time(record: Record, command: Report, names: list[str], now: int) -> Value | None:
    """Returns the report's checkpoint, which is stored separately.

    Unfinished work takes a report from its claim, or from anyone if it was never claimed.
    Finished work takes new links to its images, and forgives a relay that repeats itself.
    """
    operation = record.operation
    for position, name in enumerate(names):
        if name in _ONLY_FOR:
            _require_suited(operation, command.updates[position], name, position)
    was_done = operation.done
    stale = command.attempt not in (0, operation.attempt)
    if not was_done:
        _require_entitled(record, command.token, set(names), force=command.force)
    elif set(names) != {"renew_link"}:
        # A worker must learn that it is too late, and so must a relay of an earlier attempt.
        if command.token or stale:
            raise _already_done(operation)
        if "spend" in names and record.ever_claimed:
            _require_entitled(record, "", {"spend"})
        # The very report that ended the work has come again. Spend that reached a budget is no
        # such ending, since the next payment may well be of the same amount.
        if set(names) - _ROUTINE and record.ending_digest == digest(*command.updates):
            return None
    if stale:
        raise WrongState(
            f"the report is about attempt {command.attempt}, "
            f"and {operation.id} is in attempt {operation.attempt}",
            field="attempt",
        )

    checkpoint, attempt = None, operation.attempt
    for position, (update, name) in enumerate(zip(command.updates, names, strict=True)):
        field = f"updates[{position}].{name}"
        if name == "release":
            _require_given_up(record, command.token, field)
            continue
        # A claim's spend belongs to its own attempt, even if an earlier update has ended that.
        if name == "spend" and (operation.done or command.token):
            payments.spend(record, update.spend, attempt, now, field)
            continue
        # The work had ended before this report, or an earlier update of it has ended the work.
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
        updates.apply(record, update, name, now, field, command)

    # The budget is checked last, so a report that overspends and also succeeds keeps its result.
    states.enforce_budget(record, now)
    if operation.done and not was_done:
        record.ending_digest = digest(*command.updates)
    return checkpoint


def _is_late(record: Record, command: Report, names: Set[str]) -> bool:
    """Whether a report comes after its claim or its attempt, and has only updates that may."""
    operation, token = record.operation, command.token
    if winding_down.is_winding_down(record, token):
        return names <= _WHILE_WINDING_DOWN
    if token:
        return names <= _FROM_ANY_CLAIM and not claims.holds(record, token)
    if names != {"spend"} or record.ever_claimed:
        return False
    if command.attempt in (0, operation.attempt):
        return operation.done
    return command.attempt in record.earlier_spend


def _report_late(record: Record, command: Report, names: list[str], now: int) -> Value | None:
    checkpoint = None
    if not command.token:
        attempt = command.attempt or record.operation.attempt
    elif winding_down.is_winding_down(record, command.token):
        attempt = winding_down.attempt_at_work(record)
    else:
        attempt = claims.attempt_of(record, command.token)
    for position, (update, name) in enumerate(zip(command.updates, names, strict=True)):
        field = f"updates[{position}].{name}"
        still_stopping = winding_down.is_winding_down(record, command.token)
        if name == "spend":
            payments.spend(record, update.spend, attempt, now, field)
        elif name == "release":
            if still_stopping:
                winding_down.finish(record, now)
        elif still_stopping:
            updates.apply(record, update, name, now, field, command)
            checkpoint = update.checkpoint if name == "checkpoint" else checkpoint
        else:
            raise WrongState(f"updates[{position}] follows the release; put that last")
    states.enforce_budget(record, now)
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


def _require_entitled(record: Record, token: str, names: set[str], *, force: bool = False) -> None:
    operation = record.operation
    if token:
        claims.require_held(record, token)
    elif record.ever_claimed and not force:
        # Between attempts nobody holds the work, and a scheduler may say why it waits.
        free = {"renew_link", "requeue"} if operation.state == pb.STATE_QUEUED else {"renew_link"}
        if not free.issuperset(names):
            raise ClaimRequired(
                f"{operation.id} has been claimed, so a report needs the claim_token of the "
                "claim that holds it",
                field="claim_token",
            )


def _require_given_up(record: Record, token: str, field: str) -> None:
    if not token:
        raise ClaimRequired(f"{field} needs the claim_token that it releases", field="claim_token")
    if record.HasField("claim"):
        raise WrongState(
            f"{field} is for work that the server has taken away, and this claim still holds "
            f"{record.operation.id}; end the work, or requeue it"
        )


def _claim_is_gone(record: Record, command: Report, name: str) -> bool:
    """Whether an earlier update gave up the claim that this one needs.

    Allowing such an update would set claimed work running with no lease to watch over it.
    """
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
