"""Heartbeat. A renewal neither reads nor rewrites the record, unless a timer is due."""

from collections.abc import Sequence
from enum import Enum, auto

from runwatch.v1.worker_service_pb2 import HeartbeatResponse
from runwatch_server import lifecycle
from runwatch_server.common.selection import Key
from runwatch_server.kernel import signals
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write
from runwatch_server.lifecycle import claims, deadlines


class _Fate(Enum):
    HELD = auto()
    CANCEL_REQUESTED = auto()
    LOST = auto()
    UNDECIDED = auto()


class RenewLeases(Write[HeartbeatResponse]):
    urgent = True

    def __init__(self, tokens: Sequence[tuple[str, Key | None]], session: int = 0) -> None:
        """Those of the claims that are in no session join this one."""
        self.lease_keys = [key for _, key in tokens if key]
        # These have run out, and the commit had no room to end them. An outage may yet give them
        # their time again, so they are not lost, and must be sent in another write.
        self.undecided: list[tuple[str, Key | None]] = []
        self._tokens, self._session = tokens, session

    def run(self, tx: Transaction) -> HeartbeatResponse:
        response, self.undecided = HeartbeatResponse(), []
        for token, key in self._tokens:
            match _renew(tx, key, token, self._session) if key else _Fate.LOST:
                case _Fate.CANCEL_REQUESTED:
                    response.cancel_requested_tokens.append(token)
                case _Fate.LOST:
                    response.lost_tokens.append(token)
                case _Fate.UNDECIDED:
                    self.undecided.append((token, key))
        return response


def _renew(tx: Transaction, key: Key, token: str, session: int) -> _Fate:
    if tx.operations.is_loaded(key):
        return _renew_through_record(tx, key, token, session)
    if (found := tx.leases.find(key)) is None or found[0].token != token:
        return _Fate.LOST
    lease, deadline = found
    expired = deadlines.expiry(lease.expires_at, lease.heard_at, lease.length, tx.timer) <= tx.now
    # A full transaction leaves due timers to the next, where they still act as of their time.
    due = expired or (deadline is not None and deadline <= tx.now)
    if (due or (session and not lease.session)) and not tx.full:
        return _renew_through_record(tx, key, token, session)
    if expired:
        return _Fate.UNDECIDED
    tx.leases.renew(lease, tx.now)
    return _Fate.CANCEL_REQUESTED if lease.cancel_requested else _Fate.HELD


def _renew_through_record(tx: Transaction, key: Key, token: str, session: int) -> _Fate:
    row = tx.find(key)
    if row is None or not claims.holds(row.record, token):
        return _Fate.LOST
    claim = row.record.claim
    if claim.heard_at < tx.now or claim.unconfirmed or claim.call:
        tx.apply(row, lifecycle.Heartbeat(token))
    if session and not claim.session:
        tx.apply(row, lifecycle.Reassign(session, claim.worker))
        # The session has had no news of the claim until now.
        tx.signals.add(signals.notice(session, token))
    return _Fate.CANCEL_REQUESTED if row.record.operation.cancel_requested else _Fate.HELD
