"""The threads that send output and backlogs.

AsyncClient uses threads too. A write is not awaited and may come from any thread, and it has to
be sent while the event loop is busy and after that loop has ended.
"""

import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable

from runwatch._transport import forks
from runwatch._transport.threads import THREADS

# An outage holds up every thread, so the server's return meets no more calls than this. When more
# operations have output, they share the threads, and their batches grow.
_MOST_THREADS = 32


class Pool:
    """Runs steps in the order of their arrival. It has threads only while it has steps."""

    # The lock is reentrant, because a signal handler may write or report. All pools and backlogs
    # share it, so that such a handler cannot take two locks in the wrong order.
    lock = threading.RLock()

    def __init__(self) -> None:
        self.reset()
        _pools.add(self)

    def reset(self) -> None:
        """Forgets all steps and threads, as a forked child must."""
        self._steps: deque[Callable[[], Awaitable[None]]] = deque()
        self._threads = 0
        self._on_idle()

    def _on_idle(self) -> None:
        """Is called when no step and no thread is left."""

    def enqueue(self, step: Callable[[], Awaitable[None]]) -> None:
        """Queues a step. Unless another step does so, `add_thread` must follow."""
        self._steps.append(step)

    def add_thread(self) -> None:
        """Starts a thread, if a step waits for one."""
        with self.lock:
            if not self._steps or self._threads >= _MOST_THREADS:
                return
            self._threads += 1
        try:
            THREADS.spawn(work := self._run_steps())
        except RuntimeError:
            # No thread can be started now. The step stays queued for the next attempt.
            work.close()
            with self.lock:
                self._threads -= 1

    async def _run_steps(self) -> None:
        while True:
            with self.lock:
                if not self._steps:
                    self._threads -= 1
                    if not self._threads:
                        self._on_idle()
                    return
                step = self._steps.popleft()
            await step()


_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


def _after_fork() -> None:
    Pool.lock = threading.RLock()
    for pool in _pools:
        pool.reset()


forks.register(after_in_child=_after_fork)
