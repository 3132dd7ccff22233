"""One stream's text as a terminal would show it, if it had no right edge and never forgot a line.

Text is placed by *marks*, which are numbers that rise with each character of an operation's text.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from unicodedata import east_asian_width

from runwatch_server.features.output.lines.colours import restyle

# The cursor reaches this many of the last rows, so those above them are final.
HEIGHT = 64
# A movement takes the cursor no further right than this, since the gap has to be filled.
_LAST_COLUMN = 1000
# This stands in the second column of a wide character.
_FILLER = "\0"

_TOKEN = re.compile(
    r"(?P<text>[^\x00-\x08\x0a-\x0c\x0e-\x1f\x7f-\x9f]+)(?P<newline>\n)?"
    r"|(?P<unfinished>\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[\]PX^_][^\a\x1b\n]{0,2000}|[ -/]{0,4})\Z)"
    r"|\x1b\[(?P<values>[0-?]{0,64})(?P<command>[ -/]{0,4}[@-~])"
    r"|\x08+|\x1b[\]PX^_][^\a\x1b\n]{0,2000}|\x1b[ -/]{0,4}[0-~]|(?s:.)"
)
_ALIASES = {"\x1b7": "s", "\x1b8": "u", "\x1bM": "A"}
# The gap leaves out the blocks that bars are drawn with, which spares looking them up.
_MAYBE_WIDE = re.compile("[\u1100-\u24ff\u25fd-\U0003ffff]")


class Author(NamedTuple):
    stream: str
    attempt: int
    claim: int


@dataclass(slots=True, eq=False)
class Row:
    # The marks before the first and after the last thing that came while the cursor was on it.
    start: int = 0
    touched: int = 0
    cells: str = ""
    # The colour of each cell, unless none has any.
    styles: list[str] | None = None
    redrawn: bool = False
    # It holds the rest of a line that was too long.
    continued: bool = False

    @property
    def shown(self) -> str:
        """A bar erases what it drew before with spaces, which are no part of the line."""
        return self.cells.rstrip(" ") if self.redrawn else self.cells


# Lines are ordered by when they were last touched, so a bar stays below another stream's lines.
# A line that was touched before the one above it has that one's mark, and counts on from it.
Place = tuple[int, int]


class Line(NamedTuple):
    place: Place
    text: str
    row: Row
    author: Author
    unfinished: bool


class Screen:
    def __init__(self, author: Author, settle: Callable[[Line], None], *, whole: bool) -> None:
        """`settle` gets each line that is final. `whole` says that no earlier text was left out."""
        self._author, self._settle = author, settle
        self._rows, self._y, self._x = [Row()], 0, 0
        self._saved = self._rows[0], 0
        self._style = self._held = ""
        self._place: Place = 0, 0
        # These rows may have begun in the text that was left out.
        self.doubtful = [] if whole else self._rows[:]
        # Where the latest block of redraws leaves the cursor, as redraws.py counts rows.
        self.row_in_run: int | None = None

    def feed(self, text: str, end: int) -> None:
        """Takes the text that comes before the mark `end`."""
        text, self._held = self._held + text, ""
        origin = end - len(text)
        for token in _TOKEN.finditer(text):
            kind, row = token.lastgroup, self._rows[self._y]
            if kind == "unfinished":
                self._held = token[0]
                return
            row.start, row.touched = row.start or origin + token.start(), origin + token.end()
            if kind == "command":
                self._obey(token["command"], token["values"])
            elif kind:
                self._print(row, token["text"])
                if kind == "newline":
                    self._next_row()
            elif token[0] == "\n":
                self._next_row()
            elif token[0][0] == "\b":
                self._x = max(0, self._x - len(token[0]))
            elif token[0] in _ALIASES:
                self._obey(_ALIASES[token[0]], "")

    def resume(self, row_in_run: int, cut_code: str) -> None:
        """Prepares for text that follows skipped redraws, and may begin in the middle of one."""
        rows_down = 0 if self.row_in_run is None else row_in_run - self.row_in_run
        for _ in range(rows_down):
            self._next_row()
        self._move_to(self._y + min(rows_down, 0))
        self._x, self._style, self._held = 0, "", cut_code

    def fold(self, width: int) -> None:
        """Goes on in a new line, if this one is so wide already."""
        if self._x >= width:
            self.close()
            self._rows, self._y, self._x = [Row(continued=True)], 0, 0

    def lines(self) -> Iterator[Line]:
        """Yields the lines that may still change. Blank rows from the cursor down are none."""
        rows, place = self._rows[:], self._place
        while len(rows) > self._y and not rows[-1].shown:
            rows.pop()
        for y, row in enumerate(rows):
            if row.touched or place[0]:
                place = _after(place, row)
                yield self._line(place, row, y >= self._y)

    def close(self) -> None:
        for line in list(self.lines()):
            self._place = line.place
            self._settle(line)

    def _line(self, place: Place, row: Row, unfinished: bool) -> Line:
        return Line(place, narrow(row.shown), row, self._author, unfinished)

    def _next_row(self) -> None:
        self._y, self._x = self._y + 1, 0
        if self._y == len(self._rows):
            self._rows.append(Row())
            if self._y == HEIGHT:
                row, self._y = self._rows.pop(0), self._y - 1
                if row.touched or self._place[0]:
                    self._place = _after(self._place, row)
                    self._settle(self._line(self._place, row, False))

    def _print(self, row: Row, text: str) -> None:
        first, *drawings = widen(text).split("\r")
        self._put(row, first)
        if drawings:
            # Of many drawings, only the last and the ends of longer ones can be seen.
            seen, longest = "", max(map(len, drawings))
            for drawing in reversed(drawings):
                seen += drawing[len(seen) :]
                if len(seen) == longest:
                    break
            self._x, row.redrawn = 0, row.redrawn or bool(seen)
            self._put(row, seen)
            self._x = len(drawings[-1])

    def _put(self, row: Row, text: str, style: str | None = None) -> None:
        if not text:
            return
        style = self._style if style is None else style
        start, stop, cells = self._x, self._x + len(text), row.cells.ljust(self._x)
        if style or row.styles:
            styles = row.styles = row.styles or []
            styles += [""] * (len(cells) - len(styles))
            styles[start:stop] = [style] * len(text)
        row.redrawn |= start < len(cells)
        row.cells, self._x = cells[:start] + text + cells[stop:], stop

    def _obey(self, command: str, values: str) -> None:
        if (first := _first_number(values)) is None:
            return
        row = self._rows[self._y]
        count = first or 1
        if command == "m":
            self._style = restyle(self._style, values)
        elif command in ("A", "F", "B", "E"):
            self._move_to(self._y + (-count if command in "AF" else count))
            self._x = self._x if command in "AB" else 0
        elif command in ("C", "D", "G"):
            x = {"C": self._x + count, "D": self._x - count, "G": count - 1}[command]
            self._x = max(0, min(x, max(self._x, _LAST_COLUMN)))
        elif command == "K":
            self._erase(row, first)
        elif command == "J" and not first:
            self._erase(row, 0)
            for below in self._rows[self._y + 1 :]:
                below.cells, below.styles = "", None
        elif command in ("H", "f"):
            # A log has no top to go to, and `clear` must not wipe it, so a new line begins.
            self._y, self._x = len(self._rows) - 1, 0
            if self._rows[-1].cells:
                self._next_row()
        elif command == "s":
            self._saved = row, self._x
        elif command == "u" and self._saved[0] in self._rows:
            self._y, self._x = self._rows.index(self._saved[0]), self._saved[1]

    def _move_to(self, y: int) -> None:
        if y < 0 and self.doubtful:
            above = [Row() for _ in range(min(-y, HEIGHT - len(self._rows)))]
            self._rows[:0] = above
            self.doubtful += above
        self._y = max(0, min(y, len(self._rows) - 1))

    def _erase(self, row: Row, part: int) -> None:
        x, row.redrawn = self._x, row.redrawn or self._x < len(row.cells) or part > 0
        if part == 1:
            self._x = 0
            self._put(row, " " * min(x + 1, len(row.cells)), "")
            self._x = x
        elif part in (0, 2):
            row.cells = row.cells[: 0 if part else x]
            if row.styles:
                del row.styles[len(row.cells) :]


def widen(text: str) -> str:
    """Returns text with a character for each column that it takes."""
    return text if text.isascii() else _MAYBE_WIDE.sub(_in_columns, text)


def narrow(cells: str) -> str:
    return cells.replace(_FILLER, "")


def _in_columns(found: re.Match[str]) -> str:
    return found[0] + _FILLER * (east_asian_width(found[0]) in "WF")


@lru_cache(1024)
def _first_number(values: str) -> int | None:
    """Returns None for a private sequence, such as the one that hides the cursor."""
    return None if set(values) & set("<=>?") else int(re.split("[;:]", values)[0] or 0)


def _after(place: Place, row: Row) -> Place:
    return (row.touched, 0) if row.touched > place[0] else (place[0], place[1] + 1)
