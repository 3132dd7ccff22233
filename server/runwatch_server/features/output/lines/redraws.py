"""Lets a read of lines skip the blocks that later ones have drawn over.

A block *only redraws* if it leaves each stream's cursor on the row where it found it, as a progress
bar does. In a run of such blocks, each lists the earlier ones of the run that can still be seen.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from runwatch.v1.output_service_pb2 import Chunk
from runwatch_server.features.output.lines.screen import HEIGHT, widen

# A number of columns for some rows. A key names the stream, and the row from the cursor.
_Columns = dict[str, int]

# These bound the work of an Append, and the state that the writer keeps.
_MOST_MOVES, _MOST_BLOCKS, _MOST_ROWS = 8192, 32, 256
# An erasure reaches this far. A line that is so wide may be folded, and is no redraw.
_WHOLE_ROW = 4096
_LONGEST_COLOUR = len("[38;2;255;255;255m")

_UP = re.compile(r"\x1b\[\d*[AF]")
_MOVE = re.compile(r"(\n|\x1b\[\d{0,2}[ABEF])")
_INVISIBLE = re.compile(r"\x1b\[(?:[0-9;:]{0,64}m|\?\d{1,4}[hl])")
_CUT_CODE = re.compile(r"\x1b(?:\[[0-9;:]{0,64})?\Z")
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ERASURE = re.compile(r"\x1b\[[02]?K")
_OTHER_CONTROL = re.compile(r"[\x1b\x08]")


class Extent(NamedTuple):
    """How far a block draws on each row, and how much lies outside its first and last returns."""

    widths: _Columns
    heads: _Columns
    tails: _Columns


class _Visible(msgspec.Struct, array_like=True):
    text_end: int
    widths: _Columns
    # The first block to draw on a row is never skipped, since the row's text begins there.
    first: bool


class _Run(msgspec.Struct, array_like=True):
    author: tuple[int, int]
    blocks: list[_Visible]
    tails: _Columns


def extent_of(chunks: Iterable[Chunk]) -> Extent | None:
    """Returns what a block draws, if it only redraws. It is far quicker than a Screen."""
    texts, extent = defaultdict(list), Extent({}, {}, {})
    for chunk in chunks:
        texts[chunk.stream].append(chunk.text)
    for stream, parts in texts.items():
        text, name = "".join(parts), f"{zlib.crc32(stream.encode()):x}"
        if "\n" in text and not _UP.search(text):
            return None
        text, slack = _without_colours(text)
        if not (widths := _widths(text)):
            return None
        extent.widths.update({f"{name} {y}": width for y, width in widths.items()})
        head, tail = text.partition("\r")[0], text.rpartition("\r")[2]
        extent.heads[f"{name} 0"] = len(widen(_MOVE.split(head, 1)[0].rstrip("\b")))
        extent.tails[f"{name} 0"] = len(widen(tail.rpartition("\n")[2])) - slack
    return extent if len(extent.widths) <= _MOST_ROWS else None


def _without_colours(text: str) -> tuple[str, int]:
    """Also returns how much of the next block may be the rest of a colour."""
    if "\x1b" not in text:
        return text, 0
    cuts = 0
    # In so much text on one row, a code that is cut off at the end is a colour and no move.
    if len(text) > _WHOLE_ROW and not _UP.search(text):
        text, cuts = _CUT_CODE.subn("", text)
    return _TO_FIRST_COLUMN.sub("\r", _INVISIBLE.sub("", text)), cuts * _LONGEST_COLOUR


def _widths(text: str) -> dict[int, int]:
    if "\r" not in text:
        return {}
    parts = _MOVE.split(text, _MOST_MOVES)
    drawings, y = defaultdict(list, {0: parts[:1]}), 0
    for move, drawing in zip(parts[1::2], parts[2::2], strict=True):
        y += 1 if move == "\n" else (int(move[2:-1] or 1) or 1) * (-1 if move[-1] in "AF" else 1)
        drawings[y].append(drawing)
    if y or "\n" in parts[-1] or max(drawings) - min(drawings) >= HEIGHT:
        return {}
    widths = {}
    for y, drawn in drawings.items():
        row, erasures = _ERASURE.subn("", "\r".join(drawn))
        # Keras steps back over its bar before it returns.
        pieces = [piece.rstrip("\b") for piece in widen(row).split("\r")]
        if (width := max(map(len, pieces))) >= _WHOLE_ROW or _OTHER_CONTROL.search("".join(pieces)):
            return {}
        widths[y] = _WHOLE_ROW if erasures else width
    return widths


def extend(
    stored: str, author: tuple[int, int], text_end: int, extent: Extent | None
) -> tuple[str, str]:
    """Adds a block to an operation's latest run. Returns the run, and the block's list."""
    if not extent:
        return "", ""
    run, widths = msgspec.json.decode(stored, type=_Run) if stored else None, extent.widths
    if not run or run.author != author:
        run = _Run(author, [], {})
    # A drawing that is split between two blocks needs both, unless the second draws over it.
    if any(n and run.tails.get(row, 0) + n > widths[row] for row, n in extent.heads.items()):
        return "", ""
    first = not widths.keys() <= {row for block in run.blocks for row in block.widths}
    blocks = [
        block
        for block in run.blocks
        if block.first or any(widths.get(row, -1) < width for row, width in block.widths.items())
    ]
    if len(blocks) >= _MOST_BLOCKS or sum(len(block.widths) for block in blocks) > _MOST_ROWS:
        return "", ""
    # Distances are shorter to store than the ends themselves.
    listed = " ".join(str(text_end - block.text_end) for block in blocks)
    run = _Run(author, [*blocks, _Visible(text_end, widths, first)], run.tails | extent.tails)
    return msgspec.json.encode(run).decode(), listed


def listed_ends(text_end: int, listed: str) -> list[int]:
    return [text_end - int(distance) for distance in listed.split()]
