"""Leases and fencing: at most one claim holds an operation, and a lost one cannot steer it."""

from runwatch._errors import ClaimLost, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.formatting import state_name
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import assign
from runwatch_server.lifecycle import failures, states, tokens
from runwatch_server.lifecycle.commands import TakeClaim

# Work that kills its workers before they can confirm must still run out of attempts.
_FREE_LOSSES = 3


def take(record: Record, command: TakeClaim, now: int) -> None:
    operation = record.operation
    if operation.state != pb.STATE_QUEUED:
        raise WrongState(f"{operation.id} is {state_name(operation.state)}, not queued")
    states.leave_queue(record, now)
    operation.attempts[-1].worker = operation.holder.worker = command.worker
    record.ever_claimed = True
    record.claims += 1
    record.claim.token = tokens.issue(record, command.nonce)
    record.claim.lease = command.lease
    renew(record, now)
    record.claim.unconfirmed = command.confirm and record.unconfirmed_losses < _FREE_LOSSES


def holds(record: Record, token: str) -> bool:
    return bool(token) and record.claim.token == token


def require_held(record: Record, token: str) -> None:
    if not holds(record, token):
        raise lost(record)


def lost(record: Record) -> ClaimLost:
    return ClaimLost(
        f"this claim no longer holds {record.operation.id}: its lease ran out or it was "
        "given up; stop working on it",
        field="claim_token",
    )


def renew(record: Record, now: int) -> None:
    claim = record.claim
    claim.heard_at = now
    claim.unconfirmed = False
    assign(record.operation.holder.last_heard_at, now)
    expire_at(record, now + claim.lease)


def expire_at(record: Record, at: int) -> None:
    record.claim.expires_at = at
    assign(record.operation.holder.expires_at, at)


def let_go(record: Record, at: int) -> None:
    """Lets go of a run that awaits approval. It goes on waiting, unless it was cancelled."""
    if record.operation.cancel_requested:
        states.end(record, pb.STATE_CANCELLED, at)
    else:
        states.drop_claim(record)


def lose(record: Record, at: int) -> None:
    if record.operation.state == pb.STATE_AWAITING_APPROVAL:
        let_go(record, at)
    elif record.claim.unconfirmed:
        record.unconfirmed_losses += 1
        states.queue(record, at)
    else:
        record.unconfirmed_losses = 0
        states.fail(record, failures.WORKER_LOST, at)
