"""Waiting claims stand in lines, so that news of work does not send them all to the writer."""

import asyncio
import contextlib
from bisect import insort
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from weakref import WeakValueDictionary

from runwatch_server.common import telemetry
from runwatch_server.feed.channels import Channels


class ClaimWaiters:
    def __init__(self) -> None:
        self._lines: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._ranks: dict[str, list[int]] = {}

    @contextlib.asynccontextmanager
    async def first_in_line(self, line: Hashable, until: float) -> AsyncIterator[bool]:
        """Waits to be the first of the claims for the same thing. Yields False if time ran out."""
        lock = self._lines.setdefault(line, asyncio.Lock())
        first = False
        with contextlib.suppress(TimeoutError), telemetry.WATCHERS.track_inprogress():
            async with asyncio.timeout_at(until):
                first = await lock.acquire()
        try:
            yield first
        finally:
            if first:
                lock.release()

    @contextlib.contextmanager
    def at_gate(self, channels: Channels, name: str, rank: int) -> Iterator[Callable[[], bool]]:
        """Stands, by rank, among the claims for operations that one gate blocks.

        It yields a test of being first. When the first leaves, the next is signalled to look.
        """
        ranks = self._ranks.setdefault(name, [])
        insort(ranks, rank)
        try:
            yield lambda: ranks[0] == rank
        finally:
            was_first = ranks[0] == rank
            ranks.remove(rank)
            if not ranks:
                del self._ranks[name]
            elif was_first:
                channels.signal(name)
