"""Append, and the retention of output."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import BigInteger, Table, bindparam, func, select, tuple_

from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common.selection import Key
from runwatch_server.common.times import DAY
from runwatch_server.features.output.part import (
    ORPHANED,
    Appending,
    Block,
    Capacity,
    Output,
    output_channel,
)
from runwatch_server.features.output.tables import appends, outputs, points, series, text_blocks
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write, as_write
from runwatch_server.lifecycle import NoteOutput, activity, reports
from runwatch_server.sql.prepared import Prepared, having
from runwatch_server.sql.scans import BatchDeletion

# This many points cost about as much as one more command.
_POINTS_A_COMMAND = 10


@dataclass
class AppendOutput(Write[int]):
    """Returns the position of the last item."""

    key: Key
    token: str
    blocks: Sequence[Block]
    points: Sequence[Point]
    # Appends keep their request ids in a table of their own.
    id: RequestId | None
    capacity: Capacity

    def __post_init__(self) -> None:
        self.keys, self.wanted = [self.key], [Appending(self.key, self.id)]

    @property
    def commands(self) -> int:
        return 1 + len(self.points) // _POINTS_A_COMMAND

    def run(self, tx: Transaction) -> int:
        output, id = tx.part(Output), self.id
        if (position := output.repeats.recall(id)) is not None:
            return position
        row = tx.get(self.key, can_wait=True)
        reports.require_may_append(row.record, self.token)
        position = output.append(row, self.blocks, self.points, id, tx.counter, self.capacity)
        tx.signals.add(output_channel(row.seq))
        tx.count(sum(block.size for block in self.blocks), self.commands)
        if activity.is_worth_noting(row.record, tx.now):
            tx.change(row, NoteOutput())
        if not row.record.has_output:
            # No answer shows this field, so it can be set in place.
            row.record.has_output = True
            tx.operations.save(row)
        return position


def _deleting(table: Table) -> tuple[Prepared, Prepared]:
    """Statements that count, and that delete, the first rows of an operation in a table."""
    rest = [column for column in table.primary_key if column.name != "seq"]
    size = bindparam("size", type_=BigInteger)
    first = select(*rest).where(*having(table, "seq")).order_by(*rest).limit(size)
    return (
        Prepared(select(func.count() == size).select_from(first.subquery())),
        Prepared(table.delete().where(*having(table, "seq"), tuple_(*rest).in_(first))),
    )


_EXPIRED = Prepared(
    select(*outputs.c["seq", "ended_at", "text_end", "points", "series"])
    .where(outputs.c.ended_at < bindparam("before"))
    .order_by(outputs.c.ended_at)
    .limit(64)
)
_DROP_ALL = Prepared(
    outputs.update()
    .where(*having(outputs, "seq"))
    .values(text_start=outputs.c.text_end, points=0, ended_at=bindparam("ended_at"))
)
_EMPTY_SERIES = Prepared(series.update().where(*having(series, "seq")).values(start=series.c.stop))
_DELETE_STATE = Prepared(outputs.delete().where(*having(outputs, "seq")))
# Each table's statements, with what one of its rows counts as, in bytes of a commit's room.
_DELETIONS = [(*_deleting(text_blocks), 1 << 17), (*_deleting(points), 4096)]
# These rows last as long as the operation.
_ORPHAN_DELETIONS = [(*_deleting(series), 4096), *_DELETIONS, (*_deleting(appends), 4096)]
_OLD_APPENDS = BatchDeletion(appends, appends.c.at < bindparam("before"), appends.c.at)


@as_write(deletes=True)
def forget_output(tx: Transaction, age: int | None) -> bool:
    """Deletes some output of operations that have been deleted, or that ended `age` ago.

    An `age` of None leaves the latter alone.
    """
    session = tx.session
    before = ORPHANED + 1 if age is None else max(ORPHANED + 1, tx.now - age)
    expired = session.read(_EXPIRED, before=before)
    for seq, ended_at, text_size, point_count, series_count in expired:
        deletions = _ORPHAN_DELETIONS if ended_at == ORPHANED else _DELETIONS
        if point_count:
            session.write(_EMPTY_SERIES, seq=seq)
        full = []
        for count, deletion, weight in deletions:
            size = max(1, tx.room // weight)
            full.append(session.ask(count, seq=seq, size=size))
            session.write(deletion, seq=seq, size=size)
        if any(answer.scalar for answer in full):
            session.write(_DROP_ALL, seq=seq, ended_at=ended_at)
            break
        if ended_at == ORPHANED:
            session.write(_DELETE_STATE, seq=seq)
        else:
            # The row stays, so that a reader is told how much has been dropped.
            session.write(_DROP_ALL, seq=seq, ended_at=None)
        tx.count(text_size, (point_count + series_count) // _POINTS_A_COMMAND)
        if tx.full:
            break
    return bool(expired)


@as_write(deletes=True)
def forget_appends(tx: Transaction) -> bool:
    return _OLD_APPENDS.run(tx.session, 1000, before=tx.now - DAY)
