"""Sends a reader its lines, and a follower those that are new or have changed."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from runwatch.v1 import output_service_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.selection import Key, Selection
from runwatch_server.features.output.lines.page import Wanted
from runwatch_server.features.output.lines.read import Lines, parse_cursor
from runwatch_server.features.output.part import output_channel
from runwatch_server.feed.subscription import Subscription
from runwatch_server.rpc.call import Call

# A follower of lines rests this many times as long as its read took, and at least so many seconds.
_REST_FACTOR, _SHORTEST_REST = 3, 0.05


async def pages_of_lines(
    key: Key, seq: int, wanted: Wanted, call: Call, idle_seconds: float, *, follow: bool
) -> AsyncGenerator[pb.ReadLinesResponse, None]:
    """Each page is a read of its own, so a follower that waits holds no screen."""
    now = asyncio.get_running_loop().time
    with Subscription(call.backend.feed, call.guard) as subscription:
        appends = subscription.listen(output_channel(seq))
        ending = subscription.join(replace(Selection.of_operation(key), endings_only=True))
        send_by = 0.0
        while True:
            subscription.check()
            latest, began = (appends.latest, ending.latest), now()
            lines = Lines(key, seq, wanted)
            async with aclosing(_heartbeats(lines, call, min(idle_seconds, 1))) as beats:
                async for beat in beats:
                    yield beat
            page, rest = lines.response, max(_SHORTEST_REST, (now() - began) * _REST_FACTOR)
            if page.lines or page.replaced or page.dropped_bytes or page.done or began >= send_by:
                yield page
                send_by = now() + idle_seconds
            if page.done or not follow:
                return
            cursor, after = parse_cursor(page.next_cursor), wanted.after or bounds.LINES
            wanted = replace(wanted, cursor=cursor, before=0, after=after)
            idle = pb.ReadLinesResponse(next_cursor=page.next_cursor, position=page.position)
            if not page.has_later:
                del page, lines
                await asyncio.sleep(min(rest, 1))
                while latest == (appends.latest, ending.latest):
                    if now() >= send_by:
                        yield idle
                        send_by = now() + idle_seconds
                    await subscription.sleep(send_by)


async def _heartbeats(
    lines: Lines, call: Call, period: float
) -> AsyncGenerator[pb.ReadLinesResponse, None]:
    """Runs a read. While a long one lasts, empty responses show that the server is at work."""
    reading = asyncio.create_task(call.backend.store.read_in_slices(lines))
    try:
        while not (await asyncio.wait([reading], timeout=period))[0]:
            yield pb.ReadLinesResponse()
        reading.result()
    finally:
        reading.cancel()
