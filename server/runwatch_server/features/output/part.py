"""Output within a transaction, which appends to operations' text and metrics."""

import collections
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common import times
from runwatch_server.common.selection import Key
from runwatch_server.features.output.points import Points
from runwatch_server.features.output.tables import appends, outputs, text_blocks
from runwatch_server.kernel import idempotency
from runwatch_server.kernel.idempotency import Repeats, RequestId
from runwatch_server.kernel.interface import Change, Part
from runwatch_server.kernel.records.loading import keyed
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.kernel.tables import operations
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.lifecycle import winding_down
from runwatch_server.sql.counter import Counter
from runwatch_server.sql.prepared import Prepared, having, insert_into, update_by
from runwatch_server.sql.session import Answer, Session


class Block(NamedTuple):
    """A serialised TextBlock, with its number of chunks and its bytes of text."""

    data: bytes
    chunks: int
    size: int


class Capacity(NamedTuple):
    """How much output one operation keeps."""

    text_bytes: int
    points: int
    series: int


@dataclass(slots=True)
class OutputState:
    """A row of the table `outputs`."""

    seq: int
    position: int = 0
    text_end: int = 0
    text_start: int = 0
    points: int = 0
    series: int = 0
    ended_at: int | None = None
    text_position: int = 0
    stored_end: int = 0
    gaps: str = "[]"

    def skip_to(self, position: int) -> None:
        """Jumps as revisions have, so that a reader of positions that were lost can be told."""
        if self.position < position:
            gaps = [*json.loads(self.gaps), (self.position, position)]
            self.position, self.gaps = position, json.dumps(gaps[-_KEPT_GAPS:])


# `ended_at` has this value once the operation itself is gone.
ORPHANED = 0

_STATES = Prepared(
    select(outputs).select_from(keyed("keys").outerjoin(outputs, outputs.c.seq == operations.c.seq))
)
_REPEATS = idempotency.by_keys(appends, "position")
_INSERT_STATE = insert_into(outputs)
_UPDATE_STATE = update_by(
    outputs, [one.name for one in outputs.c if one.name not in ("seq", "ended_at")]
)
_SET_ENDING = update_by(outputs, ["ended_at"])
_dropped = (
    select(text_blocks.c.text_end)
    .where(*having(text_blocks, "seq"), text_blocks.c.text_end <= bindparam("text_start"))
    .order_by(text_blocks.c.text_end)
    .limit(bindparam("size"))
)
_DELETE_DROPPED_TEXT = Prepared(
    text_blocks.delete().where(*having(text_blocks, "seq"), text_blocks.c.text_end.in_(_dropped))
)
_oldest = (
    select(*text_blocks.c["text_end", "stored_end"])
    .where(*having(text_blocks, "seq"))
    .order_by(text_blocks.c.text_end)
    .limit(bindparam("size"))
    .subquery()
)
_END_OF_EXCESS = Prepared(
    select(func.max(_oldest.c.text_end)).where(_oldest.c.stored_end <= bindparam("excess"))
)
# A commit deletes this many blocks of an operation more than it adds.
_BLOCKS_DELETED_AT_ONCE = 256
# Roughly what a block's row and its index entries take beside its data.
_ROW_BYTES = 128
_KEPT_GAPS = 1000


class Appending(NamedTuple):
    """What an Append wants read ahead."""

    key: Key
    request_id: RequestId | None


def output_channel(seq: int) -> str:
    return f"output/{seq}"


class Output(Part):
    def __init__(self, session: Session, tallies: Tallies) -> None:
        super().__init__(session, tallies)
        self._points = Points(session)
        self._stored: Answer | None = None
        # The positions with which earlier Appends were answered.
        self.repeats: Repeats[int] = Repeats(session, _REPEATS)
        self._states: dict[int, OutputState] = {}
        # Whether each changed state is new.
        self._dirty: dict[int, bool] = {}
        self._added_blocks: collections.Counter[int] = collections.Counter()
        self._endings: dict[int, int] = {}
        # For each output that is over its limit, the stored bytes that must have gone.
        self._excess: dict[int, int] = {}

    def read_ahead(self, wanted: Sequence[object]) -> None:
        if appended := [one for one in wanted if isinstance(one, Appending)]:
            self._stored = self._session.ask(_STATES, keys=list({key for key, _ in appended}))
        self.repeats.expect(id for _, id in appended)

    def after_change(self, tx: Transaction, change: Change) -> None:
        row, before = change.row, change.before
        if before is not None and winding_down.is_over(row.record):
            if before.winding_down_token:
                # The end of a winding down may make no event to wake the followers.
                tx.signals.add(output_channel(row.seq))
            if not winding_down.is_over(before):
                self._end(row, tx.now)

    def after_delete(self, row: Row) -> None:
        self._end(row, ORPHANED)

    def append(
        self,
        row: Row,
        blocks: Sequence[Block],
        new_points: Sequence[Point],
        id: RequestId | None,
        counter: Counter,
        capacity: Capacity,
    ) -> int:
        """Returns the position of the last item."""
        is_new, state = self._state(row.seq)
        names = {point.name for point in new_points}
        series = self._points.open(row.seq, names, state.series, capacity.series) if names else {}
        self._dirty.setdefault(row.seq, is_new)
        self._states[row.seq] = state
        state.skip_to(counter.head.jumped_to)
        attempt, now = row.record.operation.attempt, counter.alive_at
        wall = now - counter.clock_offset
        marks = []
        for block in blocks:
            state.position += block.chunks
            state.text_end += block.size
            state.text_position = state.position
            state.stored_end += len(block.data) + _ROW_BYTES
            marks.append(_mark(state, now))
            stamps = {"attempt": attempt, "at": wall, "stored_end": state.stored_end}
            stamps["claim"] = row.record.claims
            self._added_blocks[row.seq] += 1
            self._session.insert(text_blocks, marks[-1] | stamps | {"data": block.data})
        state.text_start = max(state.text_start, state.text_end - capacity.text_bytes)
        if blocks and state.stored_end > capacity.text_bytes:
            self._excess[row.seq] = state.stored_end - capacity.text_bytes
        if new_points:
            stamped = [_stamped(point, attempt, wall) for point in new_points]
            state.series += self._points.append(row.seq, series, state.position, stamped)
            state.position += len(stamped)
            state.points += len(stamped)
            marks.append(_mark(state, now))
        if (excess := state.points - capacity.points) > 0:
            state.series -= self._points.drop_oldest(row.seq, excess)
            state.points -= excess
        if id:
            marks[-1] |= id._asdict()
            self.repeats.remember(id, state.position)
        for mark in marks:
            self._session.insert(appends, mark)
        self._defer()
        return state.position

    def _end(self, row: Row, at: int) -> None:
        """Starts the time for which an operation's output is kept."""
        if row.record.has_output:
            self._endings[row.seq] = at
            self._defer()

    def _defer(self) -> None:
        self._session.defer(self._flush, outputs)

    def _flush(self) -> None:
        session = self._session
        sizes = {seq: _BLOCKS_DELETED_AT_ONCE + self._added_blocks[seq] for seq in self._dirty}
        # Names of streams and times are stored too, so short chunks reach the limit sooner.
        asked = {
            seq: session.ask(_END_OF_EXCESS, seq=seq, excess=excess, size=sizes[seq])
            for seq, excess in self._excess.items()
        }
        for seq, answer in asked.items():
            state = self._states[seq]
            state.text_start = max(state.text_start, answer.scalar or 0)
        for statement, new in ((_INSERT_STATE, True), (_UPDATE_STATE, False)):
            changed = [self._states[seq] for seq, is_new in self._dirty.items() if is_new is new]
            session.write_many(statement, [*map(asdict, changed)])
        for seq in self._dirty:
            if start := self._states[seq].text_start:
                session.write(_DELETE_DROPPED_TEXT, seq=seq, text_start=start, size=sizes[seq])
        endings = [{"seq": seq, "ended_at": at} for seq, at in self._endings.items()]
        session.write_many(_SET_ENDING, endings)
        self._dirty, self._endings, self._excess = {}, {}, {}
        self._added_blocks.clear()

    def _state(self, seq: int) -> tuple[bool, OutputState]:
        if self._stored is not None:
            self._states = {row[0]: OutputState(*row) for row in self._stored.rows if row[0]}
            self._stored = None
        return seq not in self._states, self._states.get(seq) or OutputState(seq)


def _mark(state: OutputState, now: int) -> dict[str, Any]:
    place = {"seq": state.seq, "position": state.position, "text_end": state.text_end, "at": now}
    return place | {"key": None, "content": None}


def _stamped(given: Point, attempt: int, wall: int) -> Point:
    """Returns a copy, since the write may be run again."""
    point = Point(name=given.name, step=given.step, value=given.value, attempt=attempt)
    times.assign(point.at, times.micros(given.at) if given.HasField("at") else wall)
    return point
