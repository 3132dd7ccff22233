"""Leases within a transaction. One is renewed without touching the operation's record."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import select

from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.records.loading import WITH_LEASES, keyed
from runwatch_server.kernel.records.workers import Workers
from runwatch_server.kernel.tables import leases, operations
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Prepared, delete_among, insert_into, update_by
from runwatch_server.sql.session import Session


class StoredLease(NamedTuple):
    seq: int
    token: str
    length: int
    heard_at: int
    expires_at: int
    unconfirmed: bool
    cancel_requested: bool
    worker: int
    session: int
    call: int


_BY_KEYS = Prepared(
    select(
        *operations.c[Key._fields], operations.c.deadline, *leases.c[StoredLease._fields]
    ).select_from(keyed("keys").outerjoin(*WITH_LEASES))
)
_INSERT = insert_into(leases)
_UPDATE = update_by(leases)
_DELETE = delete_among(leases.c.seq)
# A stream of reports moves the time at which its worker was last heard only this often.
_HEARING = 5 * SECOND


def _parse(*row: Any) -> tuple[Key, tuple[StoredLease, int | None] | None]:
    return Key(*row[:3]), None if row[4] is None else (StoredLease(*row[4:]), row[3])


class Leases:
    def __init__(self, session: Session) -> None:
        self.changed = False
        self.workers = Workers(session)
        self._session = session
        self._stored = Loader(lambda keys: session.load(_BY_KEYS, keys=keys), _parse)
        self.expect = self._stored.expect
        self.renewed: dict[int, StoredLease] = {}
        # For each lease to be written: whether it has a row now, and what that should become.
        self._dirty: dict[int, tuple[bool, StoredLease | None]] = {}

    def find(self, key: Key) -> tuple[StoredLease, int | None] | None:
        """Returns a lease for a heartbeat, with the operation's first timer apart from the lease.

        It is as stored, so it is out of date once a command has loaded the operation.
        """
        return self._stored.get(key)

    def renew(self, lease: StoredLease, now: int) -> None:
        renewed = self.renewed[lease.seq] = lease._replace(
            heard_at=now, expires_at=now + lease.length, unconfirmed=False, call=0
        )
        self.workers.hear(lease.worker, now)
        self._put(lease.seq, True, renewed)

    def current(self, seq: int, stored: Sequence[Any]) -> Sequence[Any]:
        """The LEASE columns that a row was read with, or newer ones from a renewal since."""
        lease = self.renewed.get(seq)
        return stored if lease is None else (lease.heard_at, lease.expires_at, lease.unconfirmed)

    def move(self, seq: int, before: Record | None, after: Record) -> None:
        had_one, lease = before is not None and before.HasField("claim"), None
        if after.HasField("claim"):
            claim, cancelled = after.claim, after.operation.cancel_requested
            times = claim.lease, claim.heard_at, claim.expires_at
            holder = claim.worker, claim.session, claim.call
            lease = StoredLease(seq, claim.token, *times, claim.unconfirmed, cancelled, *holder)
            if before is None or not had_one:
                self.workers.count(claim.worker, +1)
            elif claim.worker != before.claim.worker:
                self.workers.count(before.claim.worker, -1)
                self.workers.count(claim.worker, +1)
            elif claim.heard_at // _HEARING > before.claim.heard_at // _HEARING:
                self.workers.hear(claim.worker, claim.heard_at)
        elif before and had_one:
            self.workers.count(before.claim.worker, -1)
        if had_one or lease:
            self._put(seq, had_one, lease)

    def _flush(self) -> None:
        changes, self._dirty = self._dirty.items(), {}
        if ended := [seq for seq, (stored, lease) in changes if stored and not lease]:
            self._session.write(_DELETE, keys=ended)
        for statement, existing in ((_INSERT, False), (_UPDATE, True)):
            rows = [
                lease._asdict() for _, (stored, lease) in changes if lease and stored is existing
            ]
            self._session.write_many(statement, rows)

    def _put(self, seq: int, stored: bool, lease: StoredLease | None) -> None:
        if not self._dirty:
            self.changed = True
            self._session.defer(self._flush, leases)
        self._dirty[seq] = (self._dirty[seq][0] if seq in self._dirty else stored), lease
