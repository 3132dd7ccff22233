"""Lets a read of lines skip the blocks that later ones have drawn over.

A block *redraws* if each of its streams returns to text that it has written, as progress bars do.
In a run of such blocks, each has a note that lists the earlier ones that can still be seen. A block
may be cut anywhere, so the note also says where the cursors stand, for a read that skips to it.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from runwatch.v1.output_service_pb2 import Chunk
from runwatch_server.features.output.lines.screen import HEIGHT, widen

# These bound the work of an Append, and the state that the writer keeps.
_MOST_MOVES, _MOST_STREAMS, _MOST_BLOCKS, _MOST_ROWS = 16_384, 8, 32, 256
# An erasure reaches this far. A line that is so wide may be folded, and is no redraw.
_WHOLE_ROW = 4096

_UP = re.compile(r"\x1b\[\d*[AF]")
_MOVE = re.compile(r"(\n|\x1b\[[0-9]{0,2}[ABEF])")
_INVISIBLE = re.compile(r"\x1b\[(?:[0-9;:]{0,64}m|\?\d{1,4}[hl])")
_START_OF_CODE = re.compile(r"\x1b(?:\[[0-9;:?]{0,64})?\Z")
_REST_OF_CODE = re.compile(r"\[?[0-9;:?]{0,64}[A-Za-z]")
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ERASURE = re.compile(r"\x1b\[[02]?K")
_OTHER_CONTROL = re.compile(r"[\x1b\x08]")


class Drawing(NamedTuple):
    """What some text of one stream draws. Rows count down from the one that it begins on."""

    widths: dict[int, int]
    last_row: int
    # How many columns it draws before its first return or move, and after its last return.
    head: int
    tail: int
    # These are left out of the above: what may end a code that was cut off, and one that is.
    opening: str = ""
    cut_code: str = ""


# It is keyed by `key_of` a stream.
Extent = dict[str, Drawing]


class Passage(NamedTuple):
    """How a stream's cursor passes through a block. Rows count from the start of the run."""

    # It is None in the stream's first block, which is never skipped.
    first_row: int | None = 0
    last_row: int = 0
    # The block begins with the rest of this code.
    cut_code: str = ""


class Note(msgspec.Struct, array_like=True):
    # The distances in bytes back to the ends of the blocks that can still be seen.
    distances: list[int]
    # Those that equal the default are left out.
    passages: dict[str, Passage]

    def passage(self, stream: str) -> Passage:
        return self.passages.get(key_of(stream), Passage())


class _Visible(msgspec.Struct, array_like=True):
    text_end: int
    # A key names a stream and a row.
    widths: dict[str, int]
    # The first block to draw on a row is never skipped, since the row's text begins there.
    first: bool


class _Cursor(NamedTuple):
    row: int = 0
    column: int = 0
    cut_code: str = ""


class _Run(msgspec.Struct, array_like=True):
    author: tuple[int, int]
    blocks: list[_Visible]
    cursors: dict[str, _Cursor]


def key_of(stream: str) -> str:
    return f"{zlib.crc32(stream.encode()):x}"


def extent_of(chunks: Iterable[Chunk]) -> Extent | None:
    """Returns what a block draws, if it redraws. It is far quicker than a Screen."""
    texts, extent = defaultdict(list), {}
    for chunk in chunks:
        texts[chunk.stream].append(chunk.text)
    for stream, parts in texts.items():
        text = "".join(parts)
        if len(texts) > _MOST_STREAMS or ("\n" in text and not _UP.search(text)):
            return None
        opening = found[0] if (found := _REST_OF_CODE.match(text)) else ""
        cut_code = found[0] if (found := _START_OF_CODE.search(text[-70:])) else ""
        text = _TO_FIRST_COLUMN.sub("\r", text[len(opening) : len(text) - len(cut_code)])
        if "\r" not in text or not (drawing := _measure(text)):
            return None
        extent[key_of(stream)] = drawing._replace(opening=opening, cut_code=cut_code)
    return extent if sum(len(one.widths) for one in extent.values()) <= _MOST_ROWS else None


def _measure(text: str) -> Drawing | None:
    """Returns None for text that is too wide or tall, or that has codes which it cannot follow."""
    parts = _MOVE.split(_INVISIBLE.sub("", text), _MOST_MOVES)
    drawn, y = defaultdict(list, {0: parts[:1]}), 0
    for move, part in zip(parts[1::2], parts[2::2], strict=True):
        y += 1 if move == "\n" else (int(move[2:-1] or 1) or 1) * (-1 if move[-1] in "AF" else 1)
        drawn[y].append(part)
    if "\n" in parts[-1] or max(drawn) - min(drawn) >= HEIGHT:
        return None
    widths, pieces = {}, {}
    for row, texts in drawn.items():
        text, erasures = _ERASURE.subn("", "\r".join(texts))
        # Keras steps back over its bar before it returns.
        pieces[row] = [piece.rstrip("\b") for piece in widen(text).split("\r")]
        width = max(map(len, pieces[row]))
        if width >= _WHOLE_ROW or _OTHER_CONTROL.search("".join(pieces[row])):
            return None
        widths[row] = _WHOLE_ROW if erasures else width
    return Drawing(widths, y, len(pieces[0][0]), len(pieces[y][-1]))


def extend(
    stored: str, author: tuple[int, int], text_end: int, extent: Extent | None
) -> tuple[str, str]:
    """Adds a block to an operation's latest run. Returns the run, and the block's note."""
    if not extent:
        return "", ""
    run = msgspec.json.decode(stored, type=_Run) if stored else None
    if not run or run.author != author:
        run = _Run(author, [], {})
    widths: dict[str, int] = {}
    passages = {}
    for key, drawing in extent.items():
        cursor = run.cursors.get(key, _Cursor())
        if not (placed := _place(drawing, cursor)):
            return "", ""
        widths |= {f"{key} {row}": width for row, width in placed.widths.items()}
        first_row = cursor.row if key in run.cursors else None
        if (passage := Passage(first_row, placed.last_row, cursor.cut_code)) != Passage():
            passages[key] = passage
        run.cursors[key] = _Cursor(placed.last_row, drawing.tail, drawing.cut_code)
    first = not widths.keys() <= {row for block in run.blocks for row in block.widths}
    blocks = [block for block in run.blocks if block.first or not _covers(widths, block.widths)]
    if len(blocks) >= _MOST_BLOCKS or sum(len(block.widths) for block in blocks) > _MOST_ROWS:
        return "", ""
    note = Note([text_end - block.text_end for block in blocks], passages)
    run.blocks = [*blocks, _Visible(text_end, widths, first)]
    return msgspec.json.encode(run).decode(), msgspec.json.encode(note).decode()


def _place(drawing: Drawing, cursor: _Cursor) -> Drawing | None:
    """Returns a whole drawing in the rows of its run, unless it needs the block before it."""
    if not (opening := _measure(cursor.cut_code + drawing.opening)):
        return None
    top, head = cursor.row + opening.last_row, opening.tail + drawing.head
    # Text that is split between two blocks needs both, unless the second draws over it.
    if head and cursor.column and cursor.column + head > drawing.widths[0]:
        return None
    widths = {top + row: width for row, width in drawing.widths.items()}
    widths[top] = max(widths[top], head, opening.widths[opening.last_row])
    return drawing._replace(widths=widths, last_row=top + drawing.last_row)


def _covers(later: Mapping[str, int], earlier: Mapping[str, int]) -> bool:
    return all(later.get(row, -1) >= width for row, width in earlier.items())


def parse_note(stored: str) -> Note | None:
    return msgspec.json.decode(stored, type=Note) if stored else None
