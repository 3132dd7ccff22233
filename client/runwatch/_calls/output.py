"""Reads an operation's text as chunks, from its beginning or its last lines, and its points."""

import copy
import math
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from runwatch._calls.output_stream import pages
from runwatch._models.output import Chunk
from runwatch._transport.caller import Caller
from runwatch.v1 import output_service_pb2 as pb

# The server counts a tail in bytes. This is the first guess at a line, and how fast it grows.
_LINE_BYTES, _GROWTH = 160, 8
_MOST_BYTES = 2**63 - 1
# The server leaves out a character that a tail cuts, which is at most this many bytes.
_CUT_CHARACTER = 3
# A read always has text, so one for points alone asks for a stream that has none.
_NO_STREAM = "(points only)"


async def chunks(
    caller: Caller, request: pb.ReadOutputRequest, tail: int | None, deadline: float = math.inf
) -> AsyncGenerator[Chunk, None]:
    if tail is not None:
        last, request.after_position = await last_lines(caller, request, tail)
        for chunk in last:
            yield chunk
        if not request.follow:
            return
    async with aclosing(pages(caller, request, deadline)) as responses:
        async for response in responses:
            for chunk in _chunks_of(response):
                yield chunk


async def last_lines(
    caller: Caller, template: pb.ReadOutputRequest, count: int, most_bytes: int = _MOST_BYTES
) -> tuple[list[Chunk], int]:
    """Returns the chunks of the last `count` lines, and the position to go on from."""
    request = copy.deepcopy(template)
    request.follow, request.tail_bytes = False, min(count * _LINE_BYTES + 1, most_bytes)
    while True:
        responses = [response async for response in pages(caller, request)]
        found = [chunk for response in responses for chunk in _chunks_of(response)]
        position = responses[-1].position if responses else request.after_position
        if (lines := cut_to_lines(found, count)) is not None:
            return lines, position
        size = sum(len(chunk.text.encode()) for chunk in found)
        if size + _CUT_CHARACTER < request.tail_bytes or request.tail_bytes == most_bytes:
            return found, position
        request.tail_bytes = min(request.tail_bytes * _GROWTH, most_bytes)


def cut_to_lines(found: Sequence[Chunk], count: int) -> list[Chunk] | None:
    """Returns the last `count` lines, or None if the chunks do not show where those begin."""
    if not count:
        return []
    # A final line break ends the last line, and begins no other.
    breaks = count + bool(found and found[-1].text.endswith("\n"))
    for place in reversed(range(len(found))):
        text = found[place].text
        if (own := text.count("\n")) >= breaks:
            first = found[place].proto
            first.text = "\n".join(text.rsplit("\n", breaks)[1:])
            return [*([Chunk(first)] if first.text else []), *found[place + 1 :]]
        breaks -= own
    return None


def _chunks_of(response: pb.ReadOutputResponse) -> Iterator[Chunk]:
    dropped = response.dropped_bytes
    if dropped and not response.chunks:
        yield Chunk(pb.Chunk(position=response.position), dropped)
    for chunk in response.chunks:
        yield Chunk(chunk, dropped)
        dropped = 0


async def points(caller: Caller, id: str, names: Sequence[str]) -> AsyncGenerator[pb.Point, None]:
    """Yields every point that is kept of the named series, or of all, in the order of writing."""
    request = pb.ReadOutputRequest(
        id=id, streams=[_NO_STREAM], with_points=True, scope=caller.scope()
    )
    async with aclosing(pages(caller, request)) as responses:
        async for response in responses:
            for point in response.points:
                if not names or point.name in names:
                    yield point


async def whole_series(caller: Caller, id: str, names: Sequence[str]) -> list[pb.Series]:
    found: dict[str, pb.Series] = {}
    async for point in points(caller, id, names):
        name, point.name = point.name, ""
        if name not in found:
            found[name] = pb.Series(name=name)
        found[name].points.append(point)
        found[name].total_points += 1
    return [found[name] for name in sorted(found)]
