"""Leases and fencing: at most one claim holds an operation, and a lost one cannot steer it.

Claim tokens are signed, so a record knows every claim that it has had without listing them.
"""

import hashlib
import hmac

from runwatch.shared.errors import ClaimLost, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.formatting import state_name
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import assign
from runwatch_server.lifecycle import failures, states
from runwatch_server.lifecycle.commands import TakeClaim

# Work that kills its workers before they can confirm must still run out of attempts.
_FREE_LOSSES = 3


def take(record: Record, command: TakeClaim, now: int) -> None:
    operation = record.operation
    if operation.state != pb.STATE_QUEUED:
        raise WrongState(f"{operation.id} is {state_name(operation.state)}, not queued")
    if record.winding_down_token:
        raise WrongState(f"the stalled attempt of {operation.id} is still winding down")
    states.leave_queue(record, now)
    operation.attempts[-1].worker = operation.holder.worker = command.worker
    record.ever_claimed = True
    record.claims += 1
    if not record.token_key:
        record.token_key = hashlib.blake2s(command.nonce.encode(), digest_size=16).digest()
    record.claim.token = _signed(record, f"{command.nonce}.{operation.attempt}")
    claim = record.claim
    claim.lease = command.lease
    renew(record, now)
    claim.unconfirmed = command.confirm and record.unconfirmed_losses < _FREE_LOSSES
    claim.worker, claim.session, claim.call = command.listed_as, command.session, command.call
    claim.by_create = command.by_create


def holds(record: Record, token: str) -> bool:
    return bool(token) and record.claim.token == token


def require_held(record: Record, token: str) -> None:
    if not holds(record, token):
        raise _lost(record)


def attempt_of(record: Record, token: str) -> int:
    """The attempt that a token was issued for. It refuses one that was never this operation's."""
    text = token.rpartition(".")[0]
    if record.token_key and hmac.compare_digest(token.encode(), _signed(record, text).encode()):
        # A restore may have taken the operation back to an earlier attempt.
        return min(int(text.rpartition(".")[2]), record.operation.attempt)
    raise _lost(record)


def renew(record: Record, now: int) -> None:
    claim = record.claim
    claim.heard_at = now
    claim.unconfirmed, claim.call = False, 0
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


def hand_back(record: Record, at: int) -> None:
    record.claim.unconfirmed = record.unconfirmed_losses < _FREE_LOSSES
    lose(record, at)


def _signed(record: Record, text: str) -> str:
    signature = hashlib.blake2s(text.encode(), key=record.token_key, digest_size=8)
    return f"{text}.{signature.hexdigest()}"


def _lost(record: Record) -> ClaimLost:
    return ClaimLost(
        f"this claim no longer holds {record.operation.id}: its lease ran out, its attempt "
        "stalled or it was given up; stop working on it",
        field="claim_token",
    )
