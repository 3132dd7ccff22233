"""Heartbeat. A renewal neither reads nor rewrites the record, unless a timer is due."""

from collections.abc import Sequence

from runwatch.v1.worker_service_pb2 import HeartbeatResponse
from runwatch_server import lifecycle
from runwatch_server.common.selection import Key
from runwatch_server.kernel import signals
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write
from runwatch_server.lifecycle import claims, deadlines


class RenewLeases(Write[HeartbeatResponse]):
    urgent = True

    def __init__(self, tokens: Sequence[tuple[str, Key | None]], session: int = 0) -> None:
        """Those of the claims that are in no session join this one."""
        self.lease_keys = [key for _, key in tokens if key]
        self._tokens, self._session = tokens, session

    def run(self, tx: Transaction) -> HeartbeatResponse:
        response = HeartbeatResponse()
        for token, key in self._tokens:
            cancel_requested = None if key is None else _renew(tx, key, token, self._session)
            if cancel_requested is None:
                response.lost_tokens.append(token)
            elif cancel_requested:
                response.cancel_requested_tokens.append(token)
        return response


def _renew(tx: Transaction, key: Key, token: str, session: int) -> bool | None:
    """Returns whether a cancel has been requested, or None if the claim is lost."""
    if tx.operations.is_loaded(key):
        return _renew_through_record(tx, key, token, session)
    if (found := tx.leases.find(key)) is None or found[0].token != token:
        return None
    lease, deadline = found
    expired = deadlines.expiry(lease.expires_at, lease.heard_at, lease.length, tx.timer) <= tx.now
    # A full transaction leaves due timers to the next, where they still act as of their time.
    due = expired or (deadline is not None and deadline <= tx.now)
    if (due or (session and not lease.session)) and not tx.full:
        return _renew_through_record(tx, key, token, session)
    if expired:
        return None
    tx.leases.renew(lease, tx.now)
    return bool(lease.cancel_requested)


def _renew_through_record(tx: Transaction, key: Key, token: str, session: int) -> bool | None:
    row = tx.find(key)
    if row is None or not claims.holds(row.record, token):
        return None
    claim = row.record.claim
    if claim.heard_at < tx.now or claim.unconfirmed or claim.call:
        tx.apply(row, lifecycle.Heartbeat(token))
    if session and not claim.session:
        tx.apply(row, lifecycle.Reassign(session, claim.worker))
        # The session has had no news of the claim until now.
        tx.signals.add(signals.notice(session, token))
    return row.record.operation.cancel_requested
