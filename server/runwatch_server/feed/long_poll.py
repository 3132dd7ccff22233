"""The one long-poll loop behind Get, GetGroup, WaitImages and Claim."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from runwatch_server.common.selection import Selection
from runwatch_server.feed.feed import Feed
from runwatch_server.feed.subscription import Guard, Subscription

T = TypeVar("T")


class Seen(NamedTuple, Generic[T]):
    value: T
    # Whether it is what the caller waits for.
    ready: bool
    # The loop's time at which to look again even without news.
    again_at: float = math.inf


async def wait_for(
    feed: Feed,
    news: Iterable[Selection | str],
    guard: Guard,
    until: float,
    look: Callable[[], Awaitable[Seen[T]]],
) -> T:
    """Looks again after each event of a selection, and each signal on a channel, in `news`.

    At the loop's time `until` it returns what there is.
    """
    now = asyncio.get_running_loop().time
    with Subscription(feed, guard) as subscription:
        sources = [
            subscription.listen(one) if isinstance(one, str) else subscription.join(one)
            for one in news
        ]
        while True:
            guard()
            latest, last_look = [source.latest for source in sources], now() >= until
            seen = await look()
            if seen.ready or last_look:
                return seen.value
            look_at = min(until, seen.again_at)
            # It may be megabytes, which every waiting call would hold.
            del seen
            while latest == [source.latest for source in sources] and now() < look_at:
                await subscription.sleep(look_at)
