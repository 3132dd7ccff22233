"""Reads the lines around a cursor, from as few blocks as can decide them."""

import re
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from runwatch.shared.errors import LogReplaced, RevisionAhead, invalid
from runwatch.v1.output_service_pb2 import ReadLinesResponse
from runwatch_server.common import bounds
from runwatch_server.common.selection import Key
from runwatch_server.features.output.cursor import END_OF_BLOCK_WITH, OutputCursor, parse_block
from runwatch_server.features.output.lines import redraws
from runwatch_server.features.output.lines.page import (
    MARKS_A_CHUNK,
    Page,
    Wanted,
    position_of,
    write_place,
)
from runwatch_server.features.output.lines.screen import Place
from runwatch_server.features.output.part import OutputState
from runwatch_server.features.output.tables import text_blocks
from runwatch_server.kernel.store import PausingRead
from runwatch_server.sql.prepared import Prepared, having
from runwatch_server.sql.session import Answer

BEGINNING: Place = 0, 0
# This count puts a cursor after every line that has its mark.
_PAST_ALL = 999_999
END: Place = 2**63 * MARKS_A_CHUNK, _PAST_ALL

_SLICE_SECONDS = 0.01
# A read first goes back by this many bytes, and so many more for each line.
_FIRST_BYTES, _LINE_BYTES = 16 * 1024, 160
# For the beginning of a line or a colour it goes back this far, and then does without.
_CONTEXT_BYTES = bounds.PAGE_BYTES
_GROWTH, _FIRST_BLOCKS, _BLOCKS = 4, 4, 256

_end, _of_operation = text_blocks.c.text_end, having(text_blocks, "seq")
# Both name a range. Given a list of blocks, PostgreSQL may pass over all those of the operation.
_SIZES_THROUGH = Prepared(
    select(_end, func.length(text_blocks.c.data), text_blocks.c.visible)
    .where(*_of_operation, _end <= bindparam("through"))
    .order_by(_end.desc())
    .limit(bindparam("size"))
)
_BETWEEN = Prepared(
    select(*text_blocks.c["position", "text_end", "attempt", "claim", "at", "data", "visible"])
    .where(*_of_operation, _end >= bindparam("first"), _end <= bindparam("last"))
    .order_by(_end)
    .limit(_BLOCKS)
)


class _Block(NamedTuple):
    text_end: int
    stored_bytes: int
    # The blocks that follow it may be skipped.
    before_gap: bool


def parse_cursor(text: str) -> Place:
    if not (found := re.fullmatch(r"([0-9]{1,24})\.([0-9]{1,6})", text)):
        raise invalid("cursor", "is damaged; pass on one from a response as it came")
    return int(found[1]), int(found[2])


class Lines(PausingRead):
    def __init__(self, key: Key, seq: int, wanted: Wanted) -> None:
        self._key, self._seq, self._wanted = key, seq, wanted
        # The text that is kept, in bytes, as of the first slice.
        self._start = self._end = 0
        self.response = ReadLinesResponse()

    def _work(self) -> Iterator[None]:
        """What a block costs depends on its text, so slices are cut by time."""
        pause_at = time.monotonic() + _SLICE_SECONDS
        for _ in self._read():
            if time.monotonic() > pause_at:
                yield
                pause_at = time.monotonic() + _SLICE_SECONDS

    def _read(self) -> Iterator[None]:
        wanted = self._wanted
        cursor = OutputCursor(self._key, self._seq, position_of(wanted.cursor[0]), set(), False)
        ended, state = cursor.read_state(self._session)
        self._start, self._end = state.text_start, state.text_end
        last: Place = state.position * MARKS_A_CHUNK, _PAST_ALL
        if wanted.cursor == END:
            wanted, offset, middle = replace(wanted, cursor=last), self._end, self._end
        else:
            offset = self._find_offset(cursor, state)
            asked = self._session.ask(END_OF_BLOCK_WITH, seq=self._seq, position=cursor.position)
            middle = max(self._start, asked.scalar or self._end)

        page = yield from self._find_page(wanted, middle)
        response = self.response = page.response
        if not response.has_later:
            response.next_cursor = write_place(last)
            response.done = ended or page.has_later_attempt
        if wanted.before and not response.earlier_cursor:
            response.dropped_bytes = self._start
        elif not 0 < page.first_mark <= wanted.cursor[0]:
            response.dropped_bytes = max(0, self._start - offset)
        response.position = state.position

    def _find_offset(self, cursor: OutputCursor, state: OutputState) -> int:
        """Returns how much text a reader at the cursor has certainly had."""
        try:
            offset = cursor.find_offset(self._session, state)
        except (LogReplaced, RevisionAhead) as error:
            problem = f"the output of {self._key.id} has no text at this cursor any more"
            raise type(error)(f"{problem}; read it without one", field="cursor") from None
        if self._wanted.cursor[0] % MARKS_A_CHUNK:
            return replace(cursor, position=cursor.position - 1).find_offset(self._session, state)
        return offset

    def _find_page(self, wanted: Wanted, middle: int) -> Generator[None, None, Page]:
        """Plays ever more of the text up to `middle`, until earlier text would change nothing."""
        blocks: list[_Block] = []
        walk, size, had_enough = self._walk(self._start, middle), 0, not wanted.before
        upcoming, goal = next(walk, None), _first_span(wanted.before)
        while True:
            while upcoming and size < goal:
                blocks.append(upcoming)
                size, upcoming = size + upcoming.stored_bytes, next(walk, None)
                yield
            page = Page(wanted, whole=not (upcoming or self._start))
            yield from self._play(page, blocks)
            reached = yield from self._play_on(page, middle, _first_span(wanted.after))
            page.finish(has_more_text=reached < self._end)
            had_context = had_enough and size >= _CONTEXT_BYTES
            if not upcoming or (page.has_enough and (page.is_certain or had_context)):
                return page
            had_enough, goal = page.has_enough, max(size * _GROWTH, _CONTEXT_BYTES)

    def _play_on(self, page: Page, reached: int, span: int) -> Generator[None, None, int]:
        """Plays later text until the page is full, and returns where that text ends."""
        while reached < self._end and not page.is_full:
            through, blocks = min(self._end, reached + span), []
            for block in self._walk(reached, through):
                blocks.append(block)
                yield
            yield from self._play(page, blocks, until_full=True)
            reached = max(reached, page.text_end) if page.is_full else through
            # Redraws are skipped only within a span, so a long run of them needs long spans.
            span *= 2 if len(blocks) < _BLOCKS else 1
        return reached

    def _walk(self, after: int, through: int) -> Iterator[_Block]:
        """Yields the blocks that end in a range and can be seen at its end, the latest first."""
        count = _FIRST_BLOCKS
        while through > after:
            rows = self._ask_sizes(through, count).rows
            count, through = min(count * _GROWTH, _BLOCKS), 0
            for end, size, visible in rows:
                if end <= after:
                    return
                yield _Block(end, size, False)
                through = end - 1
                if (note := redraws.parse_note(visible)) and note.distances:
                    ends = [end - distance for distance in note.distances]
                    count, through = _FIRST_BLOCKS, ends[0] - 1
                    asked = [self._ask_sizes(one, 1) for one in reversed(ends) if one > after]
                    yield from [_Block(row[0], row[1], True) for one in asked for row in one.rows]
                    break

    def _ask_sizes(self, through: int, count: int) -> Answer:
        return self._session.ask(_SIZES_THROUGH, seq=self._seq, through=through, size=count)

    def _play(
        self, page: Page, blocks: Sequence[_Block], *, until_full: bool = False
    ) -> Iterator[None]:
        """Loads and plays blocks, which are listed as `_walk` yields them."""
        for ranges in _batches(reversed(blocks)):
            asked = [self._session.ask(_BETWEEN, seq=self._seq, first=a, last=b) for a, b in ranges]
            for *row, visible in [row for answer in asked for row in answer.rows]:
                note = redraws.parse_note(visible)
                yield from page.play(parse_block(*row), row[1], self._start, note)
                if until_full and page.is_full:
                    return


def _first_span(lines: int) -> int:
    return min(_FIRST_BYTES + lines * _LINE_BYTES, 2 * bounds.PAGE_BYTES)


def _batches(blocks: Iterable[_Block]) -> Iterator[list[list[int]]]:
    """Yields the first and last ends of neighbouring blocks, for about a page at a time."""
    ranges: list[list[int]] = []
    size, count, after_gap = 0, 0, True
    for block in blocks:
        if after_gap:
            ranges.append([block.text_end, block.text_end])
        ranges[-1][1] = block.text_end
        size, count, after_gap = size + block.stored_bytes, count + 1, block.before_gap
        if size > bounds.PAGE_BYTES or count == _BLOCKS:
            yield ranges
            ranges, size, count, after_gap = [], 0, 0, True
    yield ranges
