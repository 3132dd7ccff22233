"""Threads for work on large messages, which would hold up the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from runwatch_server.kernel.fair_queue import current_workspace

T = TypeVar("T")

LARGE_REQUEST = 256 * 1024


class SharedThread:
    """One thread, in whose queue each workspace has one job at a time.

    More threads would only take the GIL from the event loop and the writer more often.
    """

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)
        self._locks: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        async with self._lock("run", current_workspace.get()):
            return await self._submit(work, *arguments)

    async def parse(self, work: Callable[..., T], *arguments: Any) -> T:
        """Like `run`, but the job is queued only once the previous parse has returned.

        A parsed request can take sixty times its size. Its validation is thus queued before the
        next parse, and requests wait as bytes.
        """
        async with self._lock("parse", current_workspace.get()), self._lock("parse"):
            return await self._submit(work, *arguments)

    def _lock(self, *key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    def _submit(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._executor, work, *arguments)


VALIDATOR = SharedThread("validator")
