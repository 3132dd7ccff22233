"""What a session adds to heartbeats: claims that leave it, never arrived, or last while it does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import BigInteger, bindparam, literal_column, select

from runwatch.v1.worker_service_pb2 import RenewSessionRequest, RenewSessionResponse
from runwatch_server import lifecycle
from runwatch_server.common.selection import Key
from runwatch_server.common.times import HOUR, SECOND
from runwatch_server.kernel.records.workers import LISTED_FOR
from runwatch_server.kernel.tables import leases, sessions, workers
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write, as_write
from runwatch_server.kernel.writes.claim import hand_on
from runwatch_server.kernel.writes.heartbeat import RenewLeases
from runwatch_server.kernel.writes.maintenance import STEP
from runwatch_server.lifecycle import claims
from runwatch_server.sql.prepared import Prepared, having
from runwatch_server.sql.scans import BatchDeletion

# A worker that has stopped answering keeps its leases for at most this long after its stream.
_EXTENSION = 5 * SECOND

# A partial index serves only a query that has its very constant.
_ZERO = literal_column("0", BigInteger)
_NEVER_ARRIVED = Prepared(
    select(leases.c.seq)
    .where(*having(leases, "session"), leases.c.call > _ZERO, leases.c.call <= bindparam("settled"))
    .order_by(leases.c.call)
    .limit(STEP)
)
_heard_at, _settled_at = workers.c.heard_at, sessions.c.settled_at
_OLD_WORKERS = BatchDeletion(
    workers, (workers.c.active == _ZERO) & (_heard_at < bindparam("before")), _heard_at
)
_OLD_SESSIONS = BatchDeletion(sessions, _settled_at < bindparam("before"), _settled_at)


@dataclass
class RenewSession(Write[tuple[RenewSessionResponse, "RenewSession | None"]]):
    """Returns the answer, and the write that does what the commit had no room for, if any."""

    session: int
    request: RenewSessionRequest
    held: Sequence[tuple[str, Key | None]]
    left: Sequence[tuple[str, Key]]

    urgent = True

    def __post_init__(self) -> None:
        self.keys = [key for _, key in self.left]
        self._renewal = RenewLeases(self.held, self.session)
        self.lease_keys, self.sessions = self._renewal.lease_keys, [self.session]

    def run(self, tx: Transaction) -> tuple[RenewSessionResponse, "RenewSession | None"]:
        renewed = self._renewal.run(tx)
        response = RenewSessionResponse(
            lost_tokens=renewed.lost_tokens, cancel_requested_tokens=renewed.cancel_requested_tokens
        )
        return response, self._settle(tx)

    def _settle(self, tx: Transaction) -> "RenewSession | None":
        session, request, undecided = self.session, self.request, self._renewal.undecided
        for done, (token, key) in enumerate(self.left):
            if done and tx.full:
                return replace(self, held=undecided, left=self.left[done:])
            row = tx.find(key)
            if row and claims.holds(row.record, token) and row.record.claim.session == session:
                hand_on(tx, row, 0)
        tx.workers.settle(session, request.settled_call, tx.now)
        tx.workers.describe(session, request, tx.now)

        found = tx.session.read(_NEVER_ARRIVED, session=session, settled=request.settled_call)
        for row in tx.rows([seq for (seq,) in found]):
            if row.record.claim.call and row.record.claim.by_create:
                hand_on(tx, row, 0)
            elif row.record.claim.call:
                tx.apply(row, lifecycle.HandBack())
        more = found and (tx.full or len(found) == STEP)
        return replace(self, held=undecided, left=()) if more or undecided else None


@as_write(urgent=True)
def extend_leases(tx: Transaction, seqs: Sequence[int], longest: int) -> None:
    """Keeps leases a little longer, but for no more than `longest` beyond their length."""
    for row in tx.rows(seqs):
        if (claim := row.record.claim).session:
            limit = claim.heard_at + claim.lease + longest
            tx.apply(row, lifecycle.Extend(min(tx.now + min(claim.lease, _EXTENSION), limit)))


@as_write(deletes=True)
def forget_workers(tx: Transaction) -> bool:
    forgotten = _OLD_WORKERS.run(tx.session, STEP, before=tx.now - LISTED_FOR)
    return _OLD_SESSIONS.run(tx.session, 5 * STEP, before=tx.now - HOUR) or forgotten
