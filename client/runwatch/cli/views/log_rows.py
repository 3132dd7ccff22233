"""Puts a log's lines on a terminal, and takes back those that change."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from rich.cells import cell_len

from runwatch.cli.views.output import inert
from runwatch.v1.output_service_pb2 import Line, Span

_STYLE = re.compile("[0-9;]+")
# It starts in the second column, since tmux copies a screen that is erased whole to its history.
_ERASE_FROM_HERE = "\x1b[C\x1b[J\r\x1b[K"


def painted(spans: Sequence[Span]) -> str:
    """Returns text in which a terminal obeys nothing but tabs and the styles of the spans."""
    parts = []
    for span in spans:
        text = "\t".join(map(inert, span.text.split("\t")))
        parts.append(f"\x1b[{span.style}m{text}\x1b[m" if _STYLE.fullmatch(span.style) else text)
    return "".join(parts)


def spans_of(line: Line) -> Sequence[Span]:
    return line.spans or [Span(text=line.text)]


class Rows:
    """It moves up only over rows that it has printed itself, and that are still in view."""

    def __init__(self) -> None:
        self._size = _terminal_size()
        # The cursor and the rows of each line that is in view, wholly or in part.
        self._lines: list[tuple[str, list[str]]] = []

    def forget(self) -> None:
        """Leaves the lines as they are for good, as it must once something else is printed."""
        self._lines = []

    def show(self, lines: Sequence[Line], replaced: Sequence[str] = ()) -> None:
        if self._size != (size := _terminal_size()):
            self._size, self._lines = size, []
        reach = max(1, size.lines - 1)
        old = [row for _, rows in self._lines for row in rows]
        kept = [one for one in self._lines if one[0] not in replaced]
        # Lines that scroll out of view at once need no measuring.
        kept += [(line.cursor, [painted(spans_of(line)) + "\n"]) for line in lines[:-reach]]
        kept += [(line.cursor, list(_rows(line, size.columns))) for line in lines[-reach:]]
        new = [row for _, rows in kept for row in rows]
        same = sum(takewhile(bool, map(str.__eq__, old, new)))
        up = min(len(old) - same, reach)
        print(f"\x1b[{up}A{_ERASE_FROM_HERE}" * bool(up), *new[same:], sep="", end="", flush=True)
        # If a change lay out of reach, the rows above the new ones are not those of their lines.
        stale, self._lines, height = up < len(old) - same, [], 0
        for one in reversed(kept):
            if height >= reach or (stale and height + len(one[1]) > len(new) - same):
                break
            self._lines.insert(0, one)
            height += len(one[1])


def _terminal_size() -> os.terminal_size:
    """COLUMNS may be out of date, so it counts only for a terminal that tells no size."""
    size = os.get_terminal_size(sys.stdout.fileno())
    return size if all(size) else shutil.get_terminal_size()


def _rows(line: Line, columns: int) -> Iterator[str]:
    """Splits a line where a terminal wraps it. Only the last row ends with a line break."""
    cells: list[tuple[str, str]] = []
    x = 0
    for span in spans_of(line):
        for given in span.text:
            for character in " " * (8 - x % 8) if given == "\t" else inert(given):
                if cells and x + cell_len(character) > columns:
                    yield _joined(cells)
                    cells, x = [], 0
                cells.append((span.style, character))
                x += cell_len(character)
    yield _joined(cells) + "\n"


def _joined(cells: list[tuple[str, str]]) -> str:
    groups = groupby(cells, key=lambda cell: cell[0])
    return painted([Span(style=style, text="".join(c for _, c in same)) for style, same in groups])
