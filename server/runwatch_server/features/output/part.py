"""Output within a transaction, which appends to operations' text and metrics."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common import times
from runwatch_server.common.selection import Key
from runwatch_server.features.output import points
from runwatch_server.features.output.lines import redraws
from runwatch_server.features.output.tables import appends, outputs, text_blocks
from runwatch_server.kernel import idempotency
from runwatch_server.kernel.idempotency import Repeats, RequestId
from runwatch_server.kernel.interface import Change, Part
from runwatch_server.kernel.records.loading import keyed
from runwatch_server.kernel.records.rows import Row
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
    # What it draws, if it redraws.
    extent: redraws.Extent | None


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
    last_step: int = -1
    redraws: str = ""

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
_LAST_STEP = 2**63 - 1


@dataclass(slots=True)
class _Changed:
    state: OutputState
    is_new: bool
    # How many blocks the flush may delete, and how many stored bytes must have gone by then.
    deletable: int = _BLOCKS_DELETED_AT_ONCE
    excess: int = 0


class Appending(NamedTuple):
    """What an Append wants read ahead."""

    key: Key
    request_id: RequestId | None


def output_channel(seq: int) -> str:
    return f"output/{seq}"


class Output(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._stored: Answer | None = None
        # The positions with which earlier Appends were answered.
        self.repeats: Repeats[int] = Repeats(session, _REPEATS)
        self._states: dict[int, OutputState] = {}
        self._dirty: dict[int, _Changed] = {}
        self._endings: dict[int, int] = {}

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
        if self._stored is not None:
            self._states = {one[0]: OutputState(*one) for one in self._stored.rows if one[0]}
            self._stored = None
        session, state = self._session, self._states.get(row.seq) or OutputState(row.seq)
        names = {point.name for point in new_points}
        series = points.read_series(session, row.seq, names, state.series, capacity.series)
        changed = self._dirty.setdefault(row.seq, _Changed(state, row.seq not in self._states))
        self._states[row.seq] = state
        state.skip_to(counter.head.jumped_to)
        attempt, now = winding_down.attempt_at_work(row.record), counter.alive_at
        wall = now - counter.clock_offset
        marks = []
        for block in blocks:
            state.position += block.chunks
            state.text_end += block.size
            state.text_position = state.position
            state.redraws, visible = redraws.extend(
                state.redraws, (attempt, row.record.claims), state.text_end, block.extent
            )
            state.stored_end += len(block.data) + len(visible) + _ROW_BYTES
            marks.append(_mark(state, now))
            stamps = {"attempt": attempt, "at": wall, "stored_end": state.stored_end}
            stamps["claim"] = row.record.claims
            session.insert(
                text_blocks, marks[-1] | stamps | {"data": block.data, "visible": visible}
            )
        changed.deletable += len(blocks)
        state.text_start = max(state.text_start, state.text_end - capacity.text_bytes)
        if blocks and state.stored_end > capacity.text_bytes:
            changed.excess = state.stored_end - capacity.text_bytes
        if new_points:
            stamped = [_stamped(point, state, attempt, wall) for point in new_points]
            state.series += points.append(session, row.seq, series, state.position, stamped)
            state.position += len(stamped)
            state.points += len(stamped)
            marks.append(_mark(state, now))
        if (excess := state.points - capacity.points) > 0:
            points.drop_oldest(session, row.seq, excess)
            state.points -= excess
        if id:
            marks[-1] |= id._asdict()
            self.repeats.remember(id, state.position)
        for mark in marks:
            session.insert(appends, mark)
        session.defer(self._flush, outputs)
        return state.position

    def _end(self, row: Row, at: int) -> None:
        """Starts the time for which an operation's output is kept."""
        if row.record.has_output:
            self._endings[row.seq] = at
            self._session.defer(self._flush, outputs)

    def _flush(self) -> None:
        session, dirty = self._session, self._dirty
        # Names of streams and times are stored too, so short chunks reach the limit sooner.
        asked = [
            (one.state, session.ask(_END_OF_EXCESS, seq=seq, excess=one.excess, size=one.deletable))
            for seq, one in dirty.items()
            if one.excess
        ]
        for state, answer in asked:
            state.text_start = max(state.text_start, answer.scalar or 0)
        for statement, new in ((_INSERT_STATE, True), (_UPDATE_STATE, False)):
            rows = [asdict(one.state) for one in dirty.values() if one.is_new is new]
            session.write_many(statement, rows)
        for seq, one in dirty.items():
            if start := one.state.text_start:
                session.write(_DELETE_DROPPED_TEXT, seq=seq, text_start=start, size=one.deletable)
        endings = [{"seq": seq, "ended_at": at} for seq, at in self._endings.items()]
        session.write_many(_SET_ENDING, endings)
        self._dirty, self._endings = {}, {}


def _mark(state: OutputState, now: int) -> dict[str, Any]:
    place = {"seq": state.seq, "position": state.position, "text_end": state.text_end, "at": now}
    return place | {"key": None, "content": None}


def _stamped(given: Point, state: OutputState, attempt: int, wall: int) -> Point:
    """Gives a point its step, attempt and time, in a copy, since the write may be run again."""
    counted = given.HasField("advance")
    state.last_step = min(state.last_step + given.advance, _LAST_STEP) if counted else given.step
    point = Point(name=given.name, step=state.last_step, value=given.value, attempt=attempt)
    times.assign(point.at, times.micros(given.at) if given.HasField("at") else wall)
    return point
