"""The output part of a transaction: it appends to operations' text and metrics."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common import bounds, times
from runwatch_server.common.selection import Key
from runwatch_server.store.counter import Counter
from runwatch_server.store.parts import idempotency
from runwatch_server.store.parts.idempotency import RequestId
from runwatch_server.store.parts.points import Points
from runwatch_server.store.parts.rows import Row
from runwatch_server.store.parts.signals import Signals, output_channel
from runwatch_server.store.prepared import Prepared, having, insert_into, update_by
from runwatch_server.store.reads.records import keyed
from runwatch_server.store.session import Answer, Session
from runwatch_server.store.tables import appends, operations, outputs, text_blocks


class Block(NamedTuple):
    """A serialised TextBlock, with its number of chunks and its bytes of text."""

    data: bytes
    chunks: int
    size: int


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


# `ended_at` has this value once the operation itself is gone.
ORPHANED = 0

_STATES = Prepared(
    select(outputs).select_from(keyed("keys").outerjoin(outputs, outputs.c.seq == operations.c.seq))
)
_REPEATS = idempotency.by_keys(appends, "content", "position")
_INSERT_STATE = insert_into(outputs)
_UPDATE_STATE = update_by(outputs, ["position", "text_end", "text_start", "points", "series"])
_SET_ENDING = update_by(outputs, ["ended_at"])
_INSERT_BLOCK = insert_into(text_blocks)
_INSERT_APPEND = insert_into(appends)
_dropped = (
    select(text_blocks.c.text_end)
    .where(*having(text_blocks, "seq"), text_blocks.c.text_end <= bindparam("text_start"))
    .order_by(text_blocks.c.text_end)
    .limit(bindparam("size"))
)
_DELETE_DROPPED_TEXT = Prepared(
    text_blocks.delete().where(*having(text_blocks, "seq"), text_blocks.c.text_end.in_(_dropped))
)
_BLOCKS_DELETED_AT_ONCE = 256


def lowest_position(gaps: int) -> int:
    """Positions jump at each failover, so that a reader of the lost tail skips nothing new."""
    return gaps << 40


class Output:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._points = Points(session)
        self._stored: Answer | None = None
        self._repeats: Answer | None = None
        self._states: dict[int, OutputState] = {}
        self._known: dict[bytes, tuple[bytes, int]] = {}
        # Whether each changed state is new.
        self._dirty: dict[int, bool] = {}
        self._blocks: list[dict[str, Any]] = []
        self._appends: list[dict[str, Any]] = []
        self._endings: dict[int, int] = {}

    def expect(self, appended: Sequence[tuple[Key, RequestId | None]]) -> None:
        if appended:
            self._stored = self._session.ask(_STATES, keys=list({key for key, _ in appended}))
        if ids := [id for _, id in appended if id]:
            self._repeats = idempotency.ask(self._session, _REPEATS, ids)

    def recall(self, id: RequestId | None) -> int | None:
        """The position with which an earlier Append under this request id was answered."""
        if self._repeats is not None:
            self._known = {key: (content, at) for key, content, at in self._repeats.rows}
            self._repeats = None
        if id is None or id.key not in self._known:
            return None
        content, position = self._known[id.key]
        id.require_content(content)
        return position

    def append(
        self,
        row: Row,
        blocks: Sequence[Block],
        new_points: Sequence[Point],
        id: RequestId | None,
        counter: Counter,
        max_text: int,
    ) -> int:
        """Returns the position of the last item."""
        is_new, state = self._state(row.seq)
        names = {point.name for point in new_points}
        series = self._points.open(row.seq, names, state.series) if names else {}
        self._dirty.setdefault(row.seq, is_new)
        self._states[row.seq] = state
        state.position = max(state.position, lowest_position(len(counter.head.gaps)))
        attempt, now = row.record.operation.attempt, counter.alive_at
        stamps = {"attempt": attempt, "at": now, "clock_offset": counter.clock_offset}
        marks = []
        for block in blocks:
            state.position += block.chunks
            state.text_end += block.size
            marks.append(_mark(state, now))
            self._blocks.append(marks[-1] | stamps | {"data": block.data})
        state.text_start = max(state.text_start, state.text_end - max_text)
        if new_points:
            stamped = [_stamped(point, attempt, counter) for point in new_points]
            state.series += self._points.append(row.seq, series, state.position, stamped)
            state.position += len(stamped)
            state.points += len(stamped)
            marks.append(_mark(state, now))
        if (excess := state.points - bounds.KEPT_POINTS) > 0:
            state.series -= self._points.drop_oldest(row.seq, excess)
            state.points -= excess
        if id:
            marks[-1] |= id._asdict()
            self._known[id.key] = id.content, state.position
        self._appends += marks
        return state.position

    def end(self, seq: int, at: int) -> None:
        """Starts the time for which an operation's output is kept."""
        self._endings[seq] = at

    def flush(self, signals: Signals) -> None:
        session = self._session
        for statement, new in ((_INSERT_STATE, True), (_UPDATE_STATE, False)):
            changed = [self._states[seq] for seq, is_new in self._dirty.items() if is_new is new]
            session.write_many(statement, [*map(asdict, changed)])
        session.write_many(_INSERT_BLOCK, self._blocks)
        session.write_many(_INSERT_APPEND, self._appends)
        for seq in self._dirty:
            signals.send(output_channel(seq))
            if start := self._states[seq].text_start:
                size = _BLOCKS_DELETED_AT_ONCE
                session.write(_DELETE_DROPPED_TEXT, seq=seq, text_start=start, size=size)
        endings = [{"seq": seq, "ended_at": at} for seq, at in self._endings.items()]
        session.write_many(_SET_ENDING, endings)
        self._dirty, self._blocks, self._appends, self._endings = {}, [], [], {}

    def _state(self, seq: int) -> tuple[bool, OutputState]:
        if self._stored is not None:
            self._states = {row[0]: OutputState(*row) for row in self._stored.rows if row[0]}
            self._stored = None
        return seq not in self._states, self._states.get(seq) or OutputState(seq)


def _mark(state: OutputState, now: int) -> dict[str, Any]:
    place = {"seq": state.seq, "position": state.position, "text_end": state.text_end, "at": now}
    return place | {"key": None, "content": None}


def _stamped(given: Point, attempt: int, counter: Counter) -> Point:
    """Returns a copy, since the write may be run again."""
    point = Point(name=given.name, step=given.step, value=given.value, attempt=attempt)
    at = times.shifted(given.at, counter.clock_offset) if given.HasField("at") else counter.alive_at
    times.assign(point.at, at)
    return point
