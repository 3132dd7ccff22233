"""Finds an owner's members. Budgets and cancels know of an owner only this and its totals."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Text, bindparam, cast, literal_column, select

from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import OWNER_COLUMNS, Owner, ancestors_of, groups_above
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.tables import memberships, operations, tallies
from runwatch_server.sql import prepared
from runwatch_server.sql.prepared import Prepared, collect, delete_among, unindexed
from runwatch_server.sql.scans import AskedWindow, Index, Scan, Window
from runwatch_server.sql.session import Session

BY_OWNER = Index(memberships, *OWNER_COLUMNS, "seq")
UNFINISHED_BY_GROUP = Index(
    operations, *OWNER_COLUMNS, "seq", where=[operations.c.ended_revision.is_(None)]
)

_DELETE = delete_among(memberships.c.seq)
_AMONG = [
    Prepared(
        select(collect(table.c.seq)).where(
            prepared.among(table.c.seq, "seqs"),
            *(unindexed(table.c[name]) == bindparam(name) for name in OWNER_COLUMNS),
        )
    )
    for table in (memberships, operations)
]

_own_tree = literal_column("'/'", Text) + cast(operations.c.seq, Text)
# A condition on finished operations. Written as EXISTS, it would let PostgreSQL read the table.
NOTHING_UNFINISHED_BELOW: ColumnElement[bool] = (
    select(memberships.c.seq)
    .where(memberships.c.group_id == _own_tree)
    .order_by(*memberships.c[(*OWNER_COLUMNS, "seq")])
    .limit(literal_column("1"))
    .correlate(operations)
    .scalar_subquery()
    .is_(None)
)
_deadline = (
    select(tallies.c.deadline)
    .where(*(tallies.c[name] == memberships.c[name] for name in OWNER_COLUMNS))
    .correlate(memberships)
    .scalar_subquery()
)


def no_tree_is_due(now: ColumnElement[int]) -> ColumnElement[bool]:
    """The condition that no cancel or budget of a tree is about to end an operation."""
    is_tree = unindexed(memberships.c.group_id).startswith(literal_column("'/'", Text))
    return (
        select(memberships.c.seq)
        .where(memberships.c.seq == operations.c.seq, is_tree, _deadline <= now)
        .limit(literal_column("1"))
        .correlate(operations)
        .scalar_subquery()
        .is_(None)
    )


def unfinished(
    session: Session, owner: Owner, after: int, size: int, *, descendants_only: bool = False
) -> Window:
    """Returns the seqs of its next unfinished members. A group's include their descendants."""
    indexes = [BY_OWNER] if owner.is_tree or descendants_only else [BY_OWNER, UNFINISHED_BY_GROUP]
    asked = [AskedWindow(session, [Scan(index, [owner])], after, size) for index in indexes]
    windows = [one.read() for one in asked]
    seqs = sorted({seq for window in windows for seq in window.positions})
    if len(seqs) < size and all(window.reach is None for window in windows):
        return Window(seqs, None)
    return Window(seqs[:size], seqs[size - 1])


def among(session: Session, owner: Owner, seqs: list[int]) -> set[int]:
    """Returns those of the operations that count towards it. It may leave out finished ones."""
    asked = [session.ask(query, seqs=seqs, **owner.columns) for query in _AMONG] if seqs else []
    return {seq for answer in asked for seq in answer.collected}


class Memberships:
    """Lists unfinished work under the trees that it is in, and under its ancestors' groups."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._ended: list[int] = []

    def add(self, seq: int, owners: Iterable[Owner]) -> None:
        for owner in owners:
            self._session.insert(memberships, {"seq": seq, **owner.columns})

    def move(self, row: Row, before: Record | None) -> None:
        record = row.record
        if before is None:
            self.add(row.seq, ancestors_of(record) + groups_above(record))
        elif record.operation.done and not before.operation.done:
            self._ended.append(row.seq)
            self._session.defer(self._flush, memberships)

    def _flush(self) -> None:
        ended, self._ended = self._ended, []
        self._session.write(_DELETE, keys=ended)
