"""Subqueues: the ready and gated work of one account, name and priority. They take turns.

A turn is a rank, made of the revision at which the subqueue began or was last served. So the one
that has waited longest goes next, and one that has been empty joins at the back.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, func, select, true, tuple_
from sqlalchemy.dialects import postgresql, sqlite

from runwatch_server.common.digests import number_of
from runwatch_server.common.selection import Scope
from runwatch_server.kernel.gates import LAST_RANK, RANKS_A_PRIORITY, Gate, seq_of
from runwatch_server.kernel.tables import GATED, READY, plain_turns, queue, subqueues
from runwatch_server.sql.prepared import (
    AnySelect,
    Given,
    Prepared,
    among,
    by_dialect,
    delete_among,
    insert_into,
    update_by,
)
from runwatch_server.sql.session import Session


def account_number(account: str) -> int:
    """What the queue's indexes have in place of an account's name, which may be long."""
    return number_of(account) if account else 0


class Subqueue(NamedTuple):
    workspace: str
    environment: str
    name: str
    account: str
    # The ranks of its priority come after this.
    start: int

    @classmethod
    def of(cls, scope: Scope, name: str, account: str, rank: int) -> "Subqueue":
        return cls(*scope, name, account, rank - seq_of(rank))

    @property
    def number(self) -> int:
        return number_of(*map(str, self))

    @property
    def gate(self) -> Gate:
        return Gate.of_account(Scope(self.workspace, self.environment), self.account)


def ranks_from(status: int, column: str, value: Any) -> AnySelect:
    """Selects the first rank, from a subqueue's start on, of its account's work with this value."""
    own, key, rank = subqueues.c, queue.c[column], queue.c.rank
    same = (queue.c[name] == own[name] for name in ("account_number", *Scope._fields))
    # As in scans.py, the range keeps PostgreSQL from taking a broader index.
    in_range = and_(tuple_(key, rank) > tuple_(value, own.start), key <= value)
    return (
        select(rank)
        .where(queue.c.status == status, *same)
        .where(by_dialect(and_(key == value, rank > own.start), in_range))
        .order_by(key, rank)
        .limit(1)
        .correlate(subqueues)
    )


def has_work(status: int, column: str, value: Any, *conditions: Any) -> ColumnElement[bool]:
    """Whether the first such work that meets the conditions is of the subqueue's priority."""
    first = ranks_from(status, column, value).where(*conditions).scalar_subquery()
    return func.coalesce(first, LAST_RANK) - subqueues.c.start < RANKS_A_PRIORITY


_given = Given("rows")
_COLUMNS = (*Subqueue._fields, "number", "account_number", "turn")
_new = select(*map(_given.text, range(4)), *map(_given.number, range(4, 8))).where(true())
_for_sqlite, _for_postgres = (
    dialect.insert(subqueues).from_select(_COLUMNS, _new).on_conflict_do_nothing()
    for dialect in (sqlite, postgresql)
)
_BEGIN = Prepared(_for_sqlite, postgres=_for_postgres)
_MOVE = update_by(subqueues, ["turn"])
_END_EMPTY = Prepared(
    subqueues.delete().where(
        among(subqueues.c.number, "numbers"),
        *(~has_work(status, "name", subqueues.c.name) for status in (READY, GATED)),
    )
)
_FORGET_PLAIN = delete_among(plain_turns.c.number)


class Subqueues:
    """Gathers a transaction's changes. The queue flushes them, after its own rows."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._joined: dict[Subqueue, int] = {}
        self._left: set[Subqueue] = set()
        self._served: dict[Subqueue, int] = {}

    def join(self, subqueue: Subqueue, revision: int) -> None:
        self._joined.setdefault(subqueue, subqueue.start + revision)

    def leave(self, subqueue: Subqueue) -> None:
        self._left.add(subqueue)

    def serve(self, subqueue: Subqueue, revision: int) -> None:
        self._served[subqueue] = revision

    def flush(self) -> None:
        joined, left, served = self._joined, self._left, self._served
        self._joined, self._left, self._served = {}, set(), {}
        if joined:
            rows = [
                (*one, one.number, account_number(one.account), at) for one, at in joined.items()
            ]
            self._session.write(_BEGIN, rows=rows)
        if left:
            self._session.write(_END_EMPTY, numbers=_numbers(left))
        if named := [one for one in served if one.account]:
            turns = [{"number": one.number, "turn": one.start + served[one]} for one in named]
            self._session.write_many(_MOVE, turns)
        if plain := [one for one in served if not one.account]:
            self._session.write(_FORGET_PLAIN, keys=_numbers(plain))
            turns = [{"number": one.number, "revision": served[one]} for one in plain]
            self._session.write_many(insert_into(plain_turns), turns)


def _numbers(some: Iterable[Subqueue]) -> list[int]:
    return [one.number for one in some]
