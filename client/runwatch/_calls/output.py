"""Reads an operation's text as chunks, from its beginning or its last lines, and its points."""

import copy
import math
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from runwatch._calls import output_lines
from runwatch._calls.output_stream import pages
from runwatch._models.output import Chunk
from runwatch._transport.caller import Caller
from runwatch.v1 import output_service_pb2 as pb

# A read always has text, so one for points alone asks for a stream that has none.
_NO_STREAM = "(points only)"


async def chunks(
    caller: Caller,
    request: pb.ReadOutputRequest,
    tail: int | None,
    deadline: float = math.inf,
    attempt: int = 0,
) -> AsyncGenerator[Chunk, None]:
    """Yields text as it was written. `attempt` only says whose lines `tail` counts."""
    starts: dict[str, pb.Line] = {}
    end = 0
    if tail is not None:
        asked = pb.ReadLinesRequest(
            id=request.id, streams=request.streams, attempt=attempt, scope=request.scope
        )
        last = await output_lines.tail(caller, asked, tail)
        for line in sorted(last.lines, key=lambda line: (line.position, -line.characters)):
            starts.setdefault(line.stream, line)
        end, request = last.position, copy.deepcopy(request)
        first = min((line.position - 1 for line in starts.values()), default=end)
        request.after_position = max(request.after_position, 0 if last.dropped_bytes else first)
    async with aclosing(pages(caller, request, deadline)) as responses:
        async for response in responses:
            for chunk in _chunks_of(response):
                if chunk.position <= end and chunk.text:
                    chunk = _from_line(chunk, starts.get(chunk.stream))
                elif chunk.text and tail is not None and not request.follow:
                    return
                if chunk.text or chunk.dropped_bytes:
                    yield chunk


def _from_line(chunk: Chunk, start: pb.Line | None) -> Chunk:
    """Cuts off the text that comes before its stream's first line."""
    message = chunk.proto
    if not start or chunk.position < start.position:
        message.text = ""
    elif chunk.position == start.position:
        message.text = chunk.text[-start.characters :]
    return Chunk(message, chunk.dropped_bytes)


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
