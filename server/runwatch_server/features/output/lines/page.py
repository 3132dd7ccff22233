"""Plays blocks of text onto screens, and keeps the lines that one response needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from runwatch.v1 import output_service_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.features.output.lines.redraws import Note
from runwatch_server.features.output.lines.screen import (
    HEIGHT,
    Author,
    Line,
    Place,
    Row,
    Screen,
    narrow,
)

# A character's mark is its chunk's position times this, less the characters that follow it there.
MARKS_A_CHUNK = 1 << 18
# A line that has this many columns is folded where the text passes a multiple of so many bytes.
# The folds thus stay where they are, wherever a read begins.
_FOLD_COLUMNS, _FOLD_BYTES = 16 * 1024, 64 * 1024
_CHARACTERS_AT_ONCE = 4096
_MOST_SCREENS, _MOST_SPANS = 64, 1000
# Lines of this size in all are certainly more than a response takes.
_SURPLUS_BYTES = 2 * bounds.PAGE_BYTES

_place = attrgetter("place")


@dataclass(frozen=True)
class Wanted:
    cursor: Place
    before: int
    after: int
    # An empty set means all, and so does attempt 0.
    streams: frozenset[str]
    attempt: int
    # It is in lower case.
    contains: str


class Page:
    def __init__(self, wanted: Wanted, *, whole: bool) -> None:
        """`whole` says that it is given the text from the very beginning."""
        self._wanted, self._whole = wanted, whole
        self._screens: dict[str, Screen] = {}
        self._author: tuple[int, int] | None = None
        # The streams whose redraws may have been skipped since their last text.
        self._interrupted: set[str] = set()
        # Each screen's list of doubtful rows, which grows as its cursor moves up.
        self._doubtful: list[list[Row]] = []
        # The final lines up to the cursor and after it, and how many characters each list has.
        self._earlier: list[Line] = []
        self._later: list[Line] = []
        self._earlier_size = self._later_size = 0
        self._latest = wanted.cursor
        # The lines that could still change when the text had reached the cursor.
        self._at_cursor: set[Place] | None = None
        # Where the text that it was given begins, and where it ends in bytes.
        self.first_mark = self.text_end = 0
        self.has_later_attempt = False
        # `finish` sets the rest. It has enough with all the lines before the cursor that are wanted
        # or that fit, and is certain if so much came before them that no more would change them.
        self.response = pb.ReadLinesResponse()
        self.has_enough = self.is_certain = False

    @property
    def is_full(self) -> bool:
        full = len(self._later) > self._wanted.after or self._later_size > bounds.PAGE_BYTES
        return full or self.has_later_attempt

    def play(
        self, chunks: Sequence[pb.Chunk], text_end: int, text_start: int, note: Note | None
    ) -> Iterator[None]:
        """Takes a block, but nothing before `text_start`. It yields between bounded pieces."""
        texts = [chunk.text.encode() for chunk in chunks]
        offset = text_end - sum(map(len, texts))
        if offset != self.text_end:
            self._interrupted = set(self._screens)
        self.text_end = text_end
        for chunk, text in zip(chunks, texts, strict=True):
            start, offset = offset, offset + len(text)
            if offset <= text_start:
                continue
            screen = self._screen_for(chunk)
            if screen and note:
                first_row, last_row, cut_code = note.passage(chunk.stream)
                if chunk.stream in self._interrupted and first_row is not None:
                    screen.resume(first_row, cut_code)
                screen.row_in_run = last_row
            self._interrupted.discard(chunk.stream)
            # A character that is cut counts towards the text before the cut.
            first = max(start, text_start)
            cuts = [first, *range(_next_fold(first), offset + 1, _FOLD_BYTES)]
            end = chunk.position * MARKS_A_CHUNK
            marks = [end - len(text[cut - start :].decode(errors="ignore")) for cut in cuts]
            self.first_mark = self.first_mark or marks[0]
            characters, at = chunk.text, marks[0]
            for number, stop in enumerate([*marks[1:], end], 1):
                while at < stop:
                    piece_end = self._next_stop(at, stop)
                    if screen:
                        screen.feed(characters[at - end : piece_end - end or None], piece_end)
                    at = piece_end
                    yield
                if number < len(marks):
                    for one in self._screens.values():
                        one.fold(_FOLD_COLUMNS)

    def _next_stop(self, at: int, stop: int) -> int:
        """Ends a piece at the cursor, and notes the lines as they are when the next one begins."""
        cursor = self._wanted.cursor[0]
        if at >= cursor and self._at_cursor is None:
            self._at_cursor = {line.place for line in self._changing()}
        return min(stop, at + _CHARACTERS_AT_ONCE, cursor if at < cursor else stop)

    def _screen_for(self, chunk: pb.Chunk) -> Screen | None:
        wanted, author = self._wanted, (chunk.attempt, chunk.claim)
        if author != self._author:
            self._close_screens()
            self._whole, self._author = self._whole or self._author is not None, author
        self.has_later_attempt = 0 < wanted.attempt < chunk.attempt
        if wanted.attempt not in (0, chunk.attempt):
            return None
        if wanted.streams and chunk.stream not in wanted.streams:
            return None
        # The screen that was used last goes to the end, so the first is the one to give up.
        if not (screen := self._screens.pop(chunk.stream, None)):
            if len(self._screens) == _MOST_SCREENS:
                self._screens.pop(next(iter(self._screens))).close()
            screen = Screen(Author(chunk.stream, *author), self._keep, whole=self._whole)
            if len(self._doubtful) < _MOST_SCREENS:
                self._doubtful.append(screen.doubtful)
        self._screens[chunk.stream] = screen
        return screen

    def _close_screens(self) -> None:
        for screen in self._screens.values():
            screen.close()
        self._screens.clear()

    def _changing(self) -> Iterator[Line]:
        lines = (line for screen in self._screens.values() for line in screen.lines())
        return filter(self._matches, lines)

    def _matches(self, line: Line) -> bool:
        return not self._wanted.contains or self._wanted.contains in line.text.lower()

    def _keep(self, line: Line) -> None:
        if not self._matches(line):
            return
        if line.place > self._wanted.cursor:
            # The rest of a block can be far more than a page, since one code moves many columns.
            overfull = len(self._later) > self._wanted.after or self._later_size > _SURPLUS_BYTES
            if not overfull or line.place < self._latest:
                self._later.append(line)
                self._later_size += len(line.text)
                self._latest = max(self._latest, line.place)
            return
        if self._at_cursor:
            self._at_cursor.discard(line.place)
        self._earlier.append(line)
        self._earlier_size += len(line.text)
        most = self._wanted.before + HEIGHT + 1
        if len(self._earlier) > 4 * most or self._earlier_size > 2 * _SURPLUS_BYTES:
            self._earlier.sort(key=_place)
            self._earlier, self._earlier_size = self._earlier[-most:], 0
            for number, one in enumerate(reversed(self._earlier), 1):
                self._earlier_size += len(one.text)
                if self._earlier_size > _SURPLUS_BYTES:
                    del self._earlier[:-number]
                    break

    def finish(self, *, has_more_text: bool) -> None:
        self._close_screens()
        wanted, response = self._wanted, self.response
        room = bounds.PAGE_BYTES // (2 if wanted.before and wanted.after else 1)
        earlier, later = sorted(self._earlier, key=_place)[::-1], sorted(self._later, key=_place)
        before = list(_fitting(earlier[: wanted.before], room))
        after = list(_fitting(later[: wanted.after], room))
        response.lines.extend([*before[::-1], *after])
        response.replaced.extend(map(write_place, sorted(self._at_cursor or ())))
        if spare := earlier[len(before) :] if wanted.before else []:
            response.earlier_cursor = write_place(spare[0].place)
        has_more_text &= not self.has_later_attempt
        response.has_later = len(after) < len(later) or has_more_text
        response.next_cursor = after[-1].cursor if after else write_place(wanted.cursor)
        shown = [*earlier[: len(before)], *later[: len(after)]]
        doubtful = {row for rows in self._doubtful for row in rows}
        doubted = any(line.row in doubtful for line in shown)
        # A row that is erased after the cursor is not shown, but its line has to be replaced.
        doubted |= any(row.touched > wanted.cursor[0] for row in doubtful)
        self.has_enough = bool(spare) or not wanted.before
        self.is_certain = len(earlier) - len(before) >= HEIGHT and not doubted


def write_place(place: Place) -> str:
    return f"{place[0]}.{place[1]}"


def position_of(mark: int) -> int:
    """Returns the position of the chunk that holds the character before a mark."""
    return -(-mark // MARKS_A_CHUNK)


def _next_fold(offset: int) -> int:
    return (offset // _FOLD_BYTES + 1) * _FOLD_BYTES


def _fitting(lines: Sequence[Line], room: int) -> Iterator[pb.Line]:
    """Yields messages until they fill the room, and so at least one."""
    for line in lines:
        if room <= 0:
            return
        start = line.row.start or line.place[0]
        position = position_of(start + 1)
        message = pb.Line(
            text=line.text,
            spans=_spans(line.row),
            stream=line.author.stream,
            attempt=line.author.attempt,
            claim=line.author.claim,
            cursor=write_place(line.place),
            unfinished=line.unfinished,
            continued=line.row.continued,
            position=position,
            characters=position * MARKS_A_CHUNK - start,
        )
        room -= message.ByteSize()
        yield message


def _spans(row: Row) -> list[pb.Span]:
    cells = row.shown
    if not (row.styles and any(styles := row.styles[: len(cells)])):
        return []
    spans: list[pb.Span] = []
    start = 0
    for style, same in groupby(styles):
        if len(spans) == _MOST_SPANS:
            return []
        stop = start + len(list(same))
        spans.append(pb.Span(text=narrow(cells[start:stop]), style=style))
        start = stop
    return spans
