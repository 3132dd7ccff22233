"""Lets a read of lines skip the blocks that later ones have drawn over.

A block *only redraws* if it leaves each stream's cursor on the row where it found it, as a progress
bar does. In a run of such blocks, each lists the earlier ones of the run that can still be seen.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from runwatch.v1.output_service_pb2 import Chunk
from runwatch_server.features.output.screen import HEIGHT, widen

# How many columns a block draws on each row. A key names the stream, and the row from the cursor.
Extent = dict[str, int]

# These bound the work of an Append, and the state that the writer keeps.
_MOST_MOVES, _MOST_BLOCKS, _MOST_ROWS = 8192, 32, 256
# An erasure reaches this far. A line that is so wide may be folded, and is no redraw.
_WHOLE_ROW = 4096

_UP = re.compile(r"\x1b\[\d*[AF]")
_MOVE = re.compile(r"(\n|\x1b\[\d{0,2}[ABEF])")
_INVISIBLE = re.compile(r"\x1b\[(?:[0-9;:]{0,64}m|\?\d{1,4}[hl])")
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ERASURE = re.compile(r"\x1b\[[02]?K")
_OTHER_CONTROL = re.compile(r"[\x1b\x08]")


class _Visible(msgspec.Struct, array_like=True):
    text_end: int
    extent: Extent
    # The first block to draw on a row is never skipped, since the row's text begins there.
    first: bool


class _Run(msgspec.Struct, array_like=True):
    author: tuple[int, int]
    blocks: list[_Visible]


def extent_of(chunks: Iterable[Chunk]) -> Extent:
    """Returns what a block draws, if it only redraws. It is far quicker than a Screen."""
    texts = defaultdict(list)
    extent: Extent = {}
    for chunk in chunks:
        texts[chunk.stream].append(chunk.text)
    for stream, parts in texts.items():
        if not (widths := _widths("".join(parts))):
            return {}
        extent |= {f"{zlib.crc32(stream.encode()):x} {y}": width for y, width in widths.items()}
    return extent if len(extent) <= _MOST_ROWS else {}


def _widths(text: str) -> dict[int, int]:
    if "\n" in text and not _UP.search(text):
        return {}
    if "\x1b" in text:
        text = _TO_FIRST_COLUMN.sub("\r", _INVISIBLE.sub("", text))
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


def extend(run: str, author: tuple[int, int], text_end: int, extent: Extent) -> tuple[str, str]:
    """Adds a block to an operation's latest run. Returns the run, and the block's list."""
    if not extent:
        return "", ""
    stored = msgspec.json.decode(run, type=_Run) if run else None
    earlier = stored.blocks if stored and stored.author == author else []
    first = not extent.keys() <= {row for block in earlier for row in block.extent}
    blocks = [
        block
        for block in earlier
        if block.first or any(extent.get(row, -1) < width for row, width in block.extent.items())
    ]
    if len(blocks) >= _MOST_BLOCKS or sum(len(block.extent) for block in blocks) > _MOST_ROWS:
        return "", ""
    # Distances are shorter to store than the ends themselves.
    listed = " ".join(str(text_end - block.text_end) for block in blocks)
    blocks.append(_Visible(text_end, extent, first))
    return msgspec.json.encode(_Run(author, blocks)).decode(), listed


def listed_ends(text_end: int, listed: str) -> list[int]:
    return [text_end - int(distance) for distance in listed.split()]
