"""Reads an operation's text as lines, which the server draws as a terminal would."""

import copy
import math
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from runwatch._calls.output_stream import pages_of_lines
from runwatch._transport.caller import Caller
from runwatch.shared.limits import LINES
from runwatch.v1.output_service_pb2 import Line, ReadLinesRequest, ReadLinesResponse


async def page(
    caller: Caller, template: ReadLinesRequest, cursor: str = "", *, before: int = 0, after: int = 0
) -> ReadLinesResponse:
    """Returns as many of the lines around a cursor as the server gives at once."""
    request = copy.deepcopy(template)
    request.cursor, request.follow = cursor, False
    request.before, request.after = min(before, LINES), min(after, LINES)
    async with aclosing(pages_of_lines(caller, request)) as responses:
        return await anext(responses)


async def tail(caller: Caller, template: ReadLinesRequest, count: int) -> ReadLinesResponse:
    """Returns the last `count` lines, of which a folded one has all its parts."""
    last = earliest = await page(caller, template, before=count)
    lines = list(last.lines)
    while earliest.earlier_cursor and (missing := count - sum(not x.continued for x in lines)) > 0:
        earliest = await page(caller, template, earliest.earlier_cursor, before=missing)
        # A line that was unfinished then, and has been written to since, is here already.
        changed = {(line.stream, line.attempt, line.claim) for line in lines}
        changed -= {(line.stream, line.attempt, line.claim) for line in lines[:1] if line.continued}
        lines[:0] = [
            line
            for line in earliest.lines
            if not (line.unfinished and (line.stream, line.attempt, line.claim) in changed)
        ]
    found = ReadLinesResponse(lines=lines, dropped_bytes=earliest.dropped_bytes)
    found.next_cursor, found.position, found.done = last.next_cursor, last.position, last.done
    return found


async def pages(
    caller: Caller, template: ReadLinesRequest, count: int | None, deadline: float = math.inf
) -> AsyncGenerator[ReadLinesResponse, None]:
    """Yields all lines or the last `count`, and then what changes if the request follows."""
    if count is None:
        yield (latest := await page(caller, template, after=LINES))
    else:
        yield (latest := await tail(caller, template, count))
    if template.follow:
        request = copy.deepcopy(template)
        request.cursor, request.after = latest.next_cursor, LINES
        async with aclosing(pages_of_lines(caller, request, deadline)) as responses:
            async for response in responses:
                yield response
        return
    # Work that writes faster than this reads must not keep it going.
    end = latest.position
    while latest.has_later and not any(line.position > end for line in latest.lines):
        yield (latest := await page(caller, template, latest.next_cursor, after=LINES))


def ends_of(lines: Sequence[Line]) -> list[str]:
    """Returns what follows each line in plain text. The last has no break if it is unfinished."""
    joined = [
        line.unfinished and (later is None or (later.continued and later.stream == line.stream))
        for line, later in zip(lines, [*lines[1:], None], strict=False)
    ]
    return ["" if one else "\n" for one in joined]
