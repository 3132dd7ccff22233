"""Validates an Append, and packs its text into the blocks that are stored."""

from collections.abc import Iterable, Iterator

from runwatch.shared.errors import invalid, too_much
from runwatch.v1.output_service_pb2 import AppendRequest, Chunk
from runwatch_server.common import bounds
from runwatch_server.common.access import DEFAULT_STREAM
from runwatch_server.common.record_pb2 import TextBlock
from runwatch_server.features.output.lines.redraws import extent_of
from runwatch_server.features.output.part import Block
from runwatch_server.rpc.validation import fields

# A reader loads whole blocks, so they are kept well below a page.
_BLOCK_BYTES = 128 * 1024
_BLOCK_CHUNKS = 512
# This is of the characters in the names of its streams, which each chunk repeats.
_NAMES = 16 * 1024


def check_append(request: AppendRequest) -> list[Block]:
    chunks, points = request.chunks, request.points
    if (count := len(chunks) + len(points)) > bounds.APPENDED_ITEMS:
        problem = (
            f"and points are {count:,} together; at most {bounds.APPENDED_ITEMS:,} are allowed"
        )
        raise too_much("chunks", problem)
    names: set[str] = set()
    for place, point in enumerate(points):
        if point.name not in names:
            names.add(fields.label(point.name, f"points[{place}].name", required=True))
        if point.HasField("at"):
            fields.moment(point.at, f"points[{place}].at")
        if point.HasField("advance") and (point.step or point.advance < 0):
            raise invalid(f"points[{place}].advance", "must be 0 or more, and come without a step")
    blocks = list(_pack(_pieces(chunks)))
    if not (blocks or points):
        raise invalid("chunks", "hold no text, and there are no points")
    return blocks


def _pieces(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, int]]:
    """Yields chunks that are neither empty nor larger than a block, each with its size."""
    streams: set[str] = set()
    for place, chunk in enumerate(chunks):
        chunk.stream = chunk.stream or DEFAULT_STREAM
        if chunk.stream not in streams:
            streams.add(fields.label(chunk.stream, f"chunks[{place}].stream"))
        if chunk.HasField("at"):
            fields.moment(chunk.at, f"chunks[{place}].at")
        chunk.attempt = chunk.position = 0
        text = chunk.text.encode()
        if 0 < len(text) <= _BLOCK_BYTES:
            yield chunk, len(text)
            continue
        start = 0
        while start < len(text):
            stop = min(start + _BLOCK_BYTES, len(text))
            # A byte of the form 10xxxxxx continues a character.
            while stop < len(text) and text[stop] & 0xC0 == 0x80:
                stop -= 1
            at = chunk.at if chunk.HasField("at") else None
            yield Chunk(stream=chunk.stream, text=text[start:stop].decode(), at=at), stop - start
            start = stop


def _pack(pieces: Iterable[tuple[Chunk, int]]) -> Iterator[Block]:
    block, size, names = TextBlock(), 0, 0
    for chunk, length in pieces:
        if size + length > _BLOCK_BYTES or len(block.chunks) == _BLOCK_CHUNKS or names > _NAMES:
            yield _sealed(block, size)
            block, size, names = TextBlock(), 0, 0
        block.chunks.append(chunk)
        size, names = size + length, names + len(chunk.stream)
    if size:
        yield _sealed(block, size)


def _sealed(block: TextBlock, size: int) -> Block:
    return Block(block.SerializeToString(), len(block.chunks), size, extent_of(block.chunks))
