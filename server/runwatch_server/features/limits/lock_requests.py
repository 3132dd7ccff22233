"""Keeps locks for queued work that needs several at once.

Such work would starve while other work took its locks one at a time. So when a claim finds it
blocked by locks alone, all its locks are kept for a minute against work of a later rank.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, null, select

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import OWNER_COLUMNS, Owner, Scope, groups_of
from runwatch_server.common.times import SECOND, micros
from runwatch_server.features.limits.tables import lock_requests
from runwatch_server.kernel.gates import Gate, rank_of
from runwatch_server.kernel.records.rows import Row
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Given, Prepared, among, delete_among, having, insert_into
from runwatch_server.sql.session import Rows, Session

KEPT_FOR = 60 * SECOND
# Locks that were kept so lately are not kept anew, or every claim would rewrite their rows.
_FRESH_FOR = SECOND
_GIVEN_UP_AT_ONCE = 1000
_FIRST_BREAK_AFTER, _BREAK = 600 * SECOND, 60 * SECOND

_columns = lock_requests.c
_kept = _columns.kept_until.is_not(None)
_INSERT = insert_into(lock_requests)
_DELETE = delete_among(_columns.seq)
_GIVE_UP = Prepared(
    lock_requests.update().where(among(_columns.seq, "seqs")).values(kept_until=null())
)
_OF_OPERATIONS = Prepared(
    select(*_columns["rank", "gate", "kept_until", "group_id", "account_gate"]).where(
        among(_columns.seq, "seqs")
    )
)
_EXPIRED = Prepared(
    select(_columns.seq)
    .where(_columns.kept_until <= bindparam("now"))
    .order_by(_columns.kept_until)
    .limit(_GIVEN_UP_AT_ONCE)
)
_OF_GROUP = Prepared(
    select(_columns.seq)
    .where(*having(lock_requests, *OWNER_COLUMNS), _kept)
    .order_by(*_columns[OWNER_COLUMNS])
    .limit(_GIVEN_UP_AT_ONCE)
)
_OF_ACCOUNTS = Prepared(
    select(_columns.seq)
    .where(among(_columns.account_gate, "gates"), _kept)
    .order_by(_columns.account_gate)
    .limit(_GIVEN_UP_AT_ONCE)
)
_gates, _other = Given("gates"), lock_requests.alias()
_first = (
    select(_other.c.seq)
    .where(_other.c.gate >= _gates.text(0), _other.c.gate <= _gates.text(0))
    .where(_other.c.kept_until.is_not(None))
    .order_by(_other.c.gate, _other.c.rank)
    .limit(1)
    .correlate(_gates.table)
    .scalar_subquery()
)
_KEEPERS = Prepared(
    select(*_columns["gate", "rank", "id"]).select_from(
        _gates.table.join(
            lock_requests, (_columns.seq == _first) & (_columns.gate == _gates.text(0))
        )
    )
)


def lock_gates(scope: Scope | pb.Scope, names: Iterable[str]) -> list[Gate]:
    return [Gate("lock", scope.workspace, scope.environment, name) for name in names]


def account_gates(scope: Scope | pb.Scope, account: str) -> list[Gate]:
    return [Gate.of_account(scope, account)] if account else []


def group_gates(record: Record) -> list[Gate]:
    return [group_gate(group, record.operation) for group in groups_of(record)]


def group_gate(group: Owner, operation: pb.Operation) -> Gate:
    """Of an ancestor's group, only the budget can block it."""
    return Gate.of_owner(group) if group.id == operation.group_id else Gate.of_budget(group)


def kept_until(operation: pb.Operation, now: int) -> int | None:
    """Until when to keep its locks, or None during a break.

    The holder of one of them may itself be waiting for work that needs another, so the keeping
    has breaks. They come each time that the wait has doubled, so that any holder is outlasted.
    """
    since = max(micros(operation.state_changed_at), micros(operation.next_attempt_at))
    break_after = _FIRST_BREAK_AFTER
    while since + break_after + _BREAK <= now:
        break_after *= 2
    return min(now + KEPT_FOR, since + break_after) if now < since + break_after else None


class Keeper(NamedTuple):
    """The first of the queued work for which a lock is kept."""

    rank: int
    id: str


class Request(NamedTuple):
    rank: int
    locks: list[Gate]
    # The gates of its groups and its account. A stored request names only its own group.
    owners: list[Gate]
    # Whether its locks were kept for it so lately that they need not be kept anew.
    fresh: bool


class LockRequests:
    """The methods that give up kept locks return them, since their gates may open."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._keepers: Loader[Gate, Keeper] = Loader(
            lambda gates: session.ask(_KEEPERS, gates=[[str(gate)] for gate in gates]),
            lambda gate, *keeper: (Gate.parse(gate), Keeper(*keeper)),
        )
        self.expect, self.keeper = self._keepers.expect, self._keepers.get
        self._deletions: list[int] = []
        self._inserts: dict[int, list[dict[str, Any]]] = {}

    def add(self, row: Row, until: int | None = None) -> None:
        operation = row.record.operation
        account = account_gates(row.key.scope, operation.account)
        shared = {
            "seq": row.seq,
            "rank": rank_of(operation.priority, row.seq),
            **row.key._asdict(),
            "name": operation.name,
            "group_id": operation.group_id,
            "account_gate": str(account[0]) if account else None,
            "kept_until": until,
        }
        gates = lock_gates(row.key.scope, operation.locks)
        self._inserts[row.seq] = [shared | {"gate": str(gate)} for gate in gates]
        self._session.defer(self._flush, lock_requests)

    def remove(self, row: Row) -> list[Gate]:
        if self._inserts.pop(row.seq, None) is None:
            self.delete([row.seq])
        gates = lock_gates(row.key.scope, row.record.operation.locks)
        self.expect(gates)
        if any(map(self.keeper, gates)):
            self._keepers.forget(gates)
        return gates

    def keep(self, row: Row, until: int) -> list[Gate]:
        """Keeps all its locks for queued work, and returns them."""
        gates = self.remove(row)
        self.add(row, until)
        self._keepers.forget(gates)
        return gates

    def read(self, seqs: Sequence[int], now: int) -> list[Request]:
        """Returns the requests of those operations that need several locks, by rank."""
        found: dict[int, Request] = {}
        rows = self._session.read(_OF_OPERATIONS, seqs=list(seqs))
        for rank, text, until, group_id, account_gate in rows:
            lock = Gate.parse(text)
            owners = [lock._replace(kind="group", name=group_id)] if group_id else []
            owners += [Gate.parse(account_gate)] if account_gate else []
            fresh = (until or 0) > now + KEPT_FOR - _FRESH_FOR
            found.setdefault(rank, Request(rank, [], owners, fresh)).locks.append(lock)
        return sorted(found.values())

    def delete(self, seqs: Sequence[int]) -> None:
        self._deletions += seqs
        self._session.defer(self._flush, lock_requests)

    def give_up_expired(self, now: int) -> list[Gate]:
        return self._give_up(self._session.read(_EXPIRED, now=now))

    def give_up_members(self, group: Owner) -> list[Gate]:
        return self._give_up(self._session.read(_OF_GROUP, **group.columns))

    def give_up_accounts(self, gates: Sequence[Gate]) -> list[Gate]:
        return self._give_up(self._session.read(_OF_ACCOUNTS, gates=list(map(str, gates))))

    def _give_up(self, found: Rows) -> list[Gate]:
        if not (seqs := list({seq for (seq,) in found})):
            return []
        self._session.write(_GIVE_UP, seqs=seqs)
        gates = [Gate.parse(row[1]) for row in self._session.read(_OF_OPERATIONS, seqs=seqs)]
        self._keepers.forget(gates)
        return gates

    def _flush(self) -> None:
        if self._deletions:
            self._session.write(_DELETE, keys=self._deletions)
        self._session.write_many(_INSERT, [row for rows in self._inserts.values() for row in rows])
        self._deletions, self._inserts = [], {}
