"""What may still be reported by a claim that is over, or by a relay after its attempt."""

from collections.abc import Set

from google.protobuf.struct_pb2 import Value

from runwatch._errors import WrongState
from runwatch_server.common.record_pb2 import Record
from runwatch_server.lifecycle import claims, spending, states, tokens, updates, winding_down
from runwatch_server.lifecycle.commands import Report

_FROM_ANY_CLAIM = frozenset({"spend", "release"})
_WHILE_WINDING_DOWN = _FROM_ANY_CLAIM | {"artifact", "checkpoint"}


def is_late(record: Record, command: Report, names: Set[str]) -> bool:
    """Whether a report comes too late for reports.py, and has only updates that may."""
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


def report(record: Record, command: Report, names: list[str], now: int) -> Value | None:
    """Applies the updates in order. Returns the checkpoint, which is stored separately."""
    attempt, checkpoint = _attempt(record, command), None
    for position, (update, name) in enumerate(zip(command.updates, names, strict=True)):
        field = f"updates[{position}].{name}"
        still_stopping = winding_down.is_winding_down(record, command.token)
        if name == "spend":
            spending.add(record, update.spend, attempt, now, field)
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


def _attempt(record: Record, command: Report) -> int:
    operation, token = record.operation, command.token
    if not token:
        return command.attempt or operation.attempt
    if winding_down.is_winding_down(record, token):
        return operation.attempt
    if (attempt := tokens.attempt_of(record, token)) is None:
        raise claims.lost(record)
    return attempt
