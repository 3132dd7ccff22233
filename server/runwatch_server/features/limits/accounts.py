"""Accounts' slots: how many each has taken, and how many it may take."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select, true

from runwatch.v1.credit_service_pb2 import Account
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Owner, Scope, ancestors_of, tree_of
from runwatch_server.features.limits.tables import accounts
from runwatch_server.kernel.gates import Gate
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.lifecycle import states
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Prepared, having, insert_into, joined_by_key, update_by
from runwatch_server.sql.session import Session

# Callers name the default so. It is stored under the empty name, which no account has.
DEFAULT = "*"

_KEY = (*Scope._fields, "account")
_BY_KEYS = Prepared(select(accounts).select_from(joined_by_key(accounts, "keys")))
_PAGE = Prepared(
    select(accounts.c.account)
    .where(*having(accounts, *Scope._fields), accounts.c.account > bindparam("after"))
    .order_by(accounts.c.account)
    .limit(bindparam("size"))
)
_INSERT, _UPDATE = insert_into(accounts), update_by(accounts)
_DELETE = Prepared(accounts.delete().where(*having(accounts, *_KEY)))


def has_free_slot(
    workspace: ColumnElement[str], environment: ColumnElement[str], account: ColumnElement[str]
) -> ColumnElement[bool]:
    def stored(name: ColumnElement[str] | str, value: Callable[[Any], Any]) -> ColumnElement[Any]:
        row = accounts.alias().c
        key = row.workspace == workspace, row.environment == environment, row.account == name
        return select(value(row)).where(*key).correlate_except(row.account.table).scalar_subquery()

    default = stored("", lambda row: row.max_parallel)
    own = stored(account, lambda row: row.active < func.coalesce(row.max_parallel, default))
    return func.coalesce(own, default > 0, true())


class _Slots(NamedTuple):
    active: int = 0
    max_parallel: int | None = None


def _parse(*row: Any) -> tuple[Gate, _Slots]:
    return Gate.of_account(Scope(*row[:2]), row[2]), _Slots(*row[3:])


class Accounts:
    """Each account goes by its gate. Changes are gathered, so that one query reads them all."""

    def __init__(self, session: Session, tallies: Tallies) -> None:
        # The gates that have opened or closed, and whether they have opened.
        self.flipped: dict[Gate, bool] = {}
        self._session, self._tallies = session, tallies
        self._stored: Loader[Gate, _Slots] = Loader(
            lambda gates: session.load(_BY_KEYS, keys=[gate[1:] for gate in gates]), _parse
        )
        self._taken: Counter[Gate] = Counter()
        self._limits: dict[Gate, int | None] = {}
        # A claim may have been turned away by these, and must be woken if they are free again.
        self._seen_full: set[Gate] = set()

    def expect(self, gates: Sequence[Gate]) -> None:
        self._stored.expect([*gates, *(gate.default for gate in gates)])

    def active(self, gate: Gate) -> int:
        return self._slots(gate).active

    def max_parallel(self, gate: Gate) -> int | None:
        own = self._slots(gate).max_parallel
        return self._slots(gate.default).max_parallel if own is None else own

    def is_full(self, gate: Gate) -> bool:
        self.expect([gate])
        if is_full := (limit := self.max_parallel(gate)) is not None and self.active(gate) >= limit:
            self._seen_full.add(gate)
        return is_full

    def describe(self, gate: Gate) -> Account:
        return Account(
            name=gate.name or DEFAULT,
            max_parallel=self.max_parallel(gate),
            has_own_limit=self._slots(gate).max_parallel is not None,
            active=self.active(gate),
        )

    def set_limit(self, gate: Gate, max_parallel: int | None) -> None:
        self._limits[gate] = max_parallel
        self._session.defer(self.flush, accounts)

    def move(self, before: Record | None, after: Record) -> None:
        """Follows a change of an operation, of which the tallies have heard."""
        operation = after.operation
        if tree := tree_of(after):
            if top := self._tallies.get(tree).top:
                top.active, top.done = states.is_active(after), operation.done
                self._tallies.save(tree)
                self._recount(tree)
        elif operation.account and (
            change := states.is_active(after) - (before is not None and states.is_active(before))
        ):
            self._take(Gate.of_account(operation.scope, operation.account), change)
        if operation.parent_id and (before is None or before.operation.done != operation.done):
            for tree in ancestors_of(after):
                self._recount(tree)

    def flush(self) -> None:
        self.expect(gates := [*self._limits, *self._taken])
        changed = {gate: self._slots(gate) for gate in gates}
        is_full = {gate: self.is_full(gate) for gate in gates}
        self._taken, self._limits = Counter(), {}
        for gate, full in is_full.items():
            # With the changes set aside, `is_full` answers as it would have before them.
            if self.is_full(gate) != full or (gate in self._seen_full and not full):
                self.flipped[gate] = not full
        inserts: list[dict[str, Any]] = []
        updates: list[dict[str, Any]] = []
        for gate, slots in changed.items():
            key = dict(zip(_KEY, gate[1:], strict=True))
            if slots == self._slots(gate):
                continue
            if is_kept := slots != _Slots():
                (updates if self._stored.get(gate) else inserts).append(key | slots._asdict())
            else:
                self._session.write(_DELETE, **key)
            self._stored.put(gate, slots if is_kept else None)
        self._session.write_many(_INSERT, inserts)
        self._session.write_many(_UPDATE, updates)

    def _take(self, gate: Gate, slots: int) -> None:
        self._taken[gate] += slots
        self._session.defer(self.flush, accounts)

    def _slots(self, gate: Gate) -> _Slots:
        active, limit = self._stored.get(gate) or _Slots()
        return _Slots(active + self._taken[gate], self._limits.get(gate, limit))

    def _recount(self, tree: Owner) -> None:
        """A parent takes no slot while work below it is unfinished, which may need that slot."""
        tally = self._tallies.get(tree)
        if top := tally.top:
            takes_slot = top.active and tally.unfinished == (0 if top.done else 1)
            if change := takes_slot - top.takes_slot:
                self._take(Gate.of_account(tree.scope, top.account), change)
                top.takes_slot = takes_slot
                self._tallies.save(tree)


def read_accounts(session: Session, gates: Sequence[Gate]) -> list[Account]:
    stored = Accounts(session, Tallies(session, set()))
    stored.expect(gates)
    return list(map(stored.describe, gates))


def read_names(session: Session, scope: Scope, after: str, size: int) -> list[str]:
    return [name for (name,) in session.read(_PAGE, **scope._asdict(), after=after, size=size)]


def gate_named(scope: Scope, name: str) -> Gate:
    """The gate of an account as a caller names it."""
    return Gate.of_account(scope, "" if name == DEFAULT else name)
