"""Reads an operation's output, a bounded page at a time."""

import json
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table, bindparam, select

from runwatch.shared.errors import LogReplaced, RevisionAhead
from runwatch.v1.output_service_pb2 import Chunk, ReadOutputResponse
from runwatch_server.common import bounds, times
from runwatch_server.common.record_pb2 import TextBlock
from runwatch_server.common.selection import Key
from runwatch_server.features.output.part import OutputState
from runwatch_server.features.output.tables import appends, outputs, points, series, text_blocks
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.loading import IS_OVER
from runwatch_server.kernel.tables import operations
from runwatch_server.sql.prepared import Prepared, collect, having, unindexed
from runwatch_server.sql.session import Session

_BLOCKS = 256
_POINTS = 1000
# A backward scan is usually short, so its first slice is too.
_FIRST_SCAN_BLOCKS = 16

_STATE = Prepared(
    select(IS_OVER, outputs)
    .outerjoin(outputs, outputs.c.seq == operations.c.seq)
    .where(*having(operations, "seq"))
)


def _text_end_at(table: Table) -> Prepared:
    query = select(table.c.text_end).where(*having(table, "seq"))
    query = query.where(table.c.position <= bindparam("position"))
    return Prepared(query.order_by(table.c.position.desc()).limit(1))


_TEXT_END_AT = _text_end_at(text_blocks), _text_end_at(appends)
_end, _of_operation = text_blocks.c.text_end, having(text_blocks, "seq")
_ends = select(_end).where(*_of_operation).limit(bindparam("size"))
_ENDS_AFTER, _ENDS_THROUGH = (
    Prepared(select(collect(query.subquery().c[0])))
    for query in (
        _ends.where(_end > bindparam("offset")).order_by(_end),
        _ends.where(_end <= bindparam("offset")).order_by(_end.desc()),
    )
)
_BETWEEN = Prepared(
    select(*text_blocks.c["position", "text_end", "attempt", "claim", "at", "data"])
    .where(*_of_operation, _end >= bindparam("first"), _end <= bindparam("last"))
    .order_by(_end)
)
END_OF_BLOCK_WITH = Prepared(
    select(text_blocks.c.text_end)
    .where(*having(text_blocks, "seq"), text_blocks.c.position >= bindparam("position"))
    .order_by(text_blocks.c.position)
    .limit(1)
)
_POINTS_AFTER = Prepared(
    select(*points.c["position", "series", "data"])
    .where(*having(points, "seq"), points.c.position > bindparam("position"))
    .where(unindexed(points.c.level) == 0)
    .order_by(points.c.position)
    .limit(_POINTS)
)
_NAMES = Prepared(select(series.c.id, series.c.name).where(*having(series, "seq")))


@dataclass
class OutputCursor:
    """A place in one operation's output, which moves on with each page that is read."""

    key: Key
    seq: int
    position: int
    # An empty set means all.
    streams: Set[str]
    with_points: bool
    # How many bytes of text lie before the cursor; None until that has been looked up.
    offset: int | None = None
    # The operation's last position, as of the latest page.
    end: int = 0

    def read_page(self, session: Session) -> ReadOutputResponse:
        ended, state = self.read_state(session)
        self.end = state.position
        offset = self.find_offset(session, state)
        response = ReadOutputResponse(dropped_bytes=max(0, state.text_start - offset))
        offset, reach = max(offset, state.text_start), max(state.position, self.position)
        new_points = []
        if self.with_points and state.points:
            new_points = session.read(_POINTS_AFTER, seq=self.seq, position=self.position)
            reach = new_points[-1][0] if len(new_points) == _POINTS else reach
        if offset < state.text_end:
            offset, reach = self._read_text(session, response, offset, state.text_end, reach)
        if new_points:
            names: dict[int, str] = dict(session.read(_NAMES, seq=self.seq))
            for position, id, data in new_points:
                if position <= reach:
                    response.points.add(name=names[id]).MergeFromString(data)
        self.offset = offset
        response.position = self.position = reach
        response.done = ended and reach >= state.position
        return response

    def read_state(self, session: Session) -> tuple[bool, OutputState]:
        """Returns whether the operation has ended and wound down, and what output it has."""
        rows = session.read(_STATE, seq=self.seq)
        if not rows:
            raise queries.not_found(session, self.key)
        ((ended, *state),) = rows
        return bool(ended), OutputState(*state) if state[0] else OutputState(self.seq)

    def find_offset(self, session: Session, state: OutputState) -> int:
        """Within a block it gives that block's start, and `_read_text` skips the chunks sent."""
        self._require_position(session, state)
        if self.offset is not None:
            return self.offset
        # The blocks that would say so may have expired.
        if self.position >= state.text_position:
            return state.text_end
        asked = [session.ask(q, seq=self.seq, position=self.position) for q in _TEXT_END_AT]
        return max(answer.scalar or 0 for answer in asked)

    def _require_position(self, session: Session, state: OutputState) -> None:
        gaps = json.loads(state.gaps)
        if ahead := self.position > state.position:
            gaps.append((state.position, session.read_head().jumped_to))
        if any(start < self.position < end for start, end in gaps):
            raise LogReplaced(
                f"position {self.position} of the output of {self.key.id} was lost when the "
                "database was restored or failed over; read it from the beginning",
                field="after_position",
            )
        if ahead:
            raise RevisionAhead(
                f"after_position is {self.position}, and the output of {self.key.id} ends at "
                f"{state.position}; read it from the beginning",
                field="after_position",
            )

    def _read_text(
        self, session: Session, response: ReadOutputResponse, offset: int, end: int, reach: int
    ) -> tuple[int, int]:
        """Adds a page of chunks up to `reach`, and returns the new offset and the new reach."""
        ends = sorted(session.ask(_ENDS_AFTER, seq=self.seq, offset=offset, size=_BLOCKS).collected)
        last = max(at for at in ends if at == ends[0] or at - offset <= bounds.PAGE_BYTES)
        for row in session.read(_BETWEEN, seq=self.seq, first=ends[0], last=last):
            if row[0] > reach:
                return offset, reach
            block = parse_block(*row)
            for chunk in _from_offset(block, row[1] - offset):
                if chunk.position > self.position and self.wants(chunk):
                    response.chunks.append(chunk)
            offset, position = row[1], row[0]
            if response.ByteSize() > bounds.PAGE_BYTES:
                break
        return offset, reach if offset == end else max(position, self.position)

    def wants(self, chunk: Chunk) -> bool:
        return not self.streams or chunk.stream in self.streams


class BackwardScan:
    """Reads blocks a slice at a time, from the one that ends at `through` to ever earlier ones."""

    def __init__(self, seq: int, through: int) -> None:
        self._seq, self._through, self._blocks = seq, through, _FIRST_SCAN_BLOCKS

    def read(self, session: Session, lowest: int = 0, size: int = bounds.PAGE_BYTES) -> list[Any]:
        """Returns about `size` bytes of the blocks that end after `lowest`, the latest first."""
        asked = session.ask(_ENDS_THROUGH, seq=self._seq, offset=self._through, size=self._blocks)
        if not (ends := [end for end in asked.collected if end > lowest]):
            return []
        first = min(end for end in ends if max(ends) - end <= size)
        rows = session.read(_BETWEEN, seq=self._seq, first=first, last=self._through)
        self._through, self._blocks = first - 1, _BLOCKS
        return rows[::-1]


class Tail:
    """A sliced read that moves a cursor forward to the last so many bytes of its streams."""

    def __init__(self, cursor: OutputCursor, size: int) -> None:
        self._cursor, self._wanted = cursor, size
        self._scan: BackwardScan | None = None

    def step(self, session: Session) -> bool:
        cursor = self._cursor
        _, state = cursor.read_state(session)
        lowest = max(cursor.find_offset(session, state), state.text_start)
        self._scan = self._scan or BackwardScan(cursor.seq, state.text_end)
        budget = bounds.PAGE_BYTES if cursor.streams else min(self._wanted, bounds.PAGE_BYTES)
        rows = self._scan.read(session, lowest, budget)
        for position, end, *_, data in rows:
            for chunk in reversed(TextBlock.FromString(data).chunks):
                size = len(chunk.text.encode())
                if cursor.wants(chunk):
                    if size >= self._wanted:
                        if end - self._wanted >= lowest:
                            cursor.offset = end - self._wanted
                            cursor.position = max(cursor.position, position - 1)
                        return True
                    self._wanted -= size
                position, end = position - 1, end - size
        return not rows


def parse_block(
    position: int, _: int, attempt: int, claim: int, at: int, data: bytes
) -> list[Chunk]:
    chunks = TextBlock.FromString(data).chunks[:]
    for place, chunk in enumerate(chunks, position - len(chunks) + 1):
        chunk.position, chunk.attempt, chunk.claim = place, attempt, claim
        if not chunk.HasField("at"):
            times.assign(chunk.at, at)
    return chunks


def _from_offset(chunks: list[Chunk], size: int) -> list[Chunk]:
    """Returns the chunks that hold a block's last `size` bytes, less a character that is cut."""
    kept: list[Chunk] = []
    for chunk in reversed(chunks):
        if size <= 0:
            break
        text = chunk.text.encode()
        if len(text) > size:
            chunk.text = text[-size:].decode(errors="ignore")
        kept += [chunk] if chunk.text else []
        size -= len(text)
    return kept[::-1]
