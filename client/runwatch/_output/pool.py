"""The threads that send the output of one client's operations.

AsyncClient uses threads too. A write is not awaited and may come from any thread, and it has to
be sent while the event loop is busy and after that loop has ended.
"""

import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace

from runwatch._transport import forks
from runwatch._transport.caller import Caller
from runwatch._transport.connection import Connection
from runwatch._transport.threads import THREADS

# When more operations than this have output, they share the threads, and their batches grow.
_MOST_THREADS = 32


class SenderPool:
    """Runs steps in the order of their arrival. It has threads only while it has steps."""

    def __init__(self, client: Connection) -> None:
        self._own = None if client.runtime is THREADS else Connection(client.target, THREADS)
        self.reset()

    def reset(self) -> None:
        self._steps: deque[Callable[[], Awaitable[None]]] = deque()
        self._threads = 0
        # The lock is reentrant, because a signal handler may write.
        self._lock = threading.RLock()

    def on_threads(self, caller: Caller) -> Caller:
        return replace(caller, connection=self._own) if self._own else caller

    def submit(self, step: Callable[[], Awaitable[None]], *, from_step: bool = False) -> None:
        """Queues a step. One that another step queues needs no new thread."""
        self._steps.append(step)
        if not from_step:
            self.add_thread()

    def add_thread(self) -> None:
        """Starts a thread, if a step waits for one."""
        with self._lock:
            if not self._steps or self._threads >= _MOST_THREADS:
                return
            self._threads += 1
        try:
            THREADS.spawn(work := self._send_output())
        except RuntimeError:
            # No thread can be started now. The step stays queued for the next attempt.
            work.close()
            with self._lock:
                self._threads -= 1

    async def close(self) -> None:
        if self._own:
            await self._own.close()

    async def _send_output(self) -> None:
        while True:
            with self._lock:
                if not self._steps:
                    self._threads -= 1
                    return
                step = self._steps.popleft()
            await step()


_pools: "weakref.WeakKeyDictionary[Connection, SenderPool]" = weakref.WeakKeyDictionary()


def pool_of(client: Connection) -> SenderPool:
    return _pools.get(client) or _pools.setdefault(client, SenderPool(client))


async def close_pool(client: Connection) -> None:
    if pool := _pools.get(client):
        await pool.close()


def _after_fork() -> None:
    for pool in list(_pools.values()):
        pool.reset()


forks.in_child(_after_fork)
