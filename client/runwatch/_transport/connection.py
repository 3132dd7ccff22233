"""A connection that is made on first use, and again after a failure, a fork or a new loop."""

import itertools
import threading
import time
import weakref
from collections.abc import Hashable

from runwatch._transport import forks
from runwatch._transport.pool import Pool
from runwatch._transport.runtime import Channel, Runtime
from runwatch._transport.target import Target
from runwatch._transport.threads import THREADS

# However many calls fail at once, one address is not dialled more often than this.
_SHORTEST_LIFE = 0.1

_numbers = itertools.count()
_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()
# A forked child must neither use nor free its parent's channels.
_inherited: list[object] = []


class Link:
    """An open channel to one address, and the number of calls that are using it."""

    def __init__(self, channel: Channel, address: str, loop: Hashable) -> None:
        self.channel, self.address, self.loop = channel, address, loop
        self.made_at = time.monotonic()
        self.users = 0


class Connection:
    """Keeps one Link for each event loop, and moves to the next address when a Link fails."""

    def __init__(self, target: Target, runtime: Runtime) -> None:
        self.target, self.runtime = target, runtime
        # An AsyncClient's calls from threads go through this twin.
        self.twin = None if runtime is THREADS else Connection(target, THREADS)
        # This sends the output of the client's operations.
        self.output_pool = Pool()
        self._addresses = itertools.cycle(target.addresses)
        self._address = next(self._addresses)
        # A link that has been removed from here gets no new calls, and its last user closes it.
        self._links: dict[Hashable, Link] = {}
        # A get joins a BatchGet only if one of these is under way.
        self.gets_under_way: set[int] = set()
        # The lock is reentrant, because the garbage collector may close a stream at any point.
        self._lock = threading.RLock()
        _connections.add(self)

    async def acquire(self) -> Link:
        loop = self.runtime.loop()
        with self._lock:
            if link := self._links.get(loop):
                link.users += 1
                return link
        await self.runtime.close_with_loop(self)
        for gone in filter(self.runtime.is_closed, self._links.copy()):
            await self._close(gone)
        with await forks.begin(self.runtime.sleep), self._lock:
            if (link := self._links.get(loop)) is None:
                channel = self.runtime.connect(self.target, self._address, next(_numbers))
                link = self._links[loop] = Link(channel, self._address, loop)
            link.users += 1
        return link

    async def release(self, link: Link, *, failed: bool = False) -> None:
        """Ends a use of the link. If it `failed`, later calls get a new one to the next address."""
        with self._lock:
            link.users -= 1
            if failed and self._is_current(link) and self._worth_replacing(link):
                del self._links[link.loop]
                if link.address == self._address:
                    self._address = next(self._addresses)
            unused = not link.users and not self._is_current(link)
        if unused:
            with await forks.begin(self.runtime.sleep):
                await link.channel.close()

    async def close(self) -> None:
        """Closes this loop's link once its calls have ended. A later call connects again."""
        await self._close(self.runtime.loop())

    async def _close(self, loop: Hashable) -> None:
        with self._lock:
            if (link := self._links.pop(loop, None)) is None:
                return
            link.users += 1
        await self.release(link)

    def _is_current(self, link: Link) -> bool:
        return self._links.get(link.loop) is link

    def _worth_replacing(self, link: Link) -> bool:
        return len(self.target.addresses) > 1 or time.monotonic() - link.made_at > _SHORTEST_LIFE

    def _start_afresh(self) -> None:
        for link in self._links.values():
            link.users += 1
            _inherited.append(link)
        self._links, self._lock = {}, threading.RLock()
        self.gets_under_way.clear()


def _after_fork() -> None:
    for connection in _connections:
        connection._start_afresh()


forks.register(after_in_child=_after_fork)
