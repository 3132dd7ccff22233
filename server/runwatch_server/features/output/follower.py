"""Streams an operation's output. Like a watch, it reads at its own pace and holds up no one."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace

from runwatch.v1.output_service_pb2 import ReadOutputResponse
from runwatch_server.common.selection import Selection
from runwatch_server.features.output.cursor import OutputCursor
from runwatch_server.features.output.part import output_channel
from runwatch_server.feed.feed import Feed
from runwatch_server.feed.subscription import Guard, Subscription
from runwatch_server.kernel.store import Store


async def stream_output(
    cursor: OutputCursor,
    feed: Feed,
    store: Store,
    guard: Guard,
    idle_seconds: float,
    *,
    follow: bool,
) -> AsyncGenerator[ReadOutputResponse, None]:
    now = asyncio.get_running_loop().time
    with Subscription(feed, guard) as subscription:
        appends = subscription.listen(output_channel(cursor.seq))
        ending = subscription.join(replace(Selection.of_operation(cursor.key), endings_only=True))
        speak_at, first_end = 0.0, None
        while True:
            subscription.check()
            latest = appends.latest, ending.latest
            page = await store.read(cursor.read_page)
            first_end = cursor.end if first_end is None else first_end
            last = page.done or (not follow and cursor.position >= first_end)
            if page.chunks or page.points or page.dropped_bytes or last or now() >= speak_at:
                yield page
                speak_at = now() + idle_seconds
            if last:
                return
            del page
            while cursor.position >= cursor.end and latest == (appends.latest, ending.latest):
                if now() >= speak_at:
                    yield ReadOutputResponse(position=cursor.position)
                    speak_at = now() + idle_seconds
                else:
                    await subscription.sleep(speak_at)
