"""The one subscribe, read, wait loop behind Get, GetGroup, WaitImages and Claim."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from runwatch_server import metrics
from runwatch_server.feed.feed import Feed, Guard, Subscription
from runwatch_server.selection import Selection

T = TypeVar("T")


class Seen(NamedTuple, Generic[T]):
    value: T
    # It is what the caller waits for.
    ready: bool
    # Seconds after which to look again even if no event comes.
    again_in: float = math.inf


async def wait_for(
    feed: Feed,
    selection: Selection,
    guard: Guard,
    until: float,
    look: Callable[[], Awaitable[Seen[T]]],
) -> T:
    """Looks after each event of `selection`. At the loop's time `until`, gives what there is."""
    now = asyncio.get_running_loop().time
    with Subscription(feed, guard) as subscription:
        topic = subscription.join(selection)
        while True:
            guard()
            latest, last_look = topic.latest, now() >= until
            seen = await look()
            if seen.ready or last_look:
                return seen.value
            look_at = min(until, now() + seen.again_in)
            while topic.latest == latest and now() < look_at:
                await subscription.sleep(look_at)


class Lines:
    """Of the claims that wait for the same thing, only the first looks for it."""

    def __init__(self) -> None:
        self._turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def turn(self, line: Hashable, until: float) -> AsyncIterator[bool]:
        """False if the time ran out first."""
        lock = self._turns.setdefault(line, asyncio.Lock())
        first = False
        with contextlib.suppress(TimeoutError), metrics.WATCHERS.track_inprogress():
            async with asyncio.timeout_at(until):
                first = await lock.acquire()
        try:
            yield first
        finally:
            if first:
                lock.release()
