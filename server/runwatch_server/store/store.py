"""The event loop's way to the database."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from runwatch._errors import Overloaded, StoreUnavailable
from runwatch_server.store.answers import answer, unavailable
from runwatch_server.store.batch import Commit
from runwatch_server.store.database import Database, driver_text
from runwatch_server.store.log import Head, read_head
from runwatch_server.store.writer import Write, Writer

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[Connection, P], T]

_log = structlog.get_logger()

_READERS = 4
_WAITING_READS = 50_000
_PROBE_SECONDS = 5


class _Readers:
    """Daemon threads, unlike an executor's, so that a hung query cannot block a shutdown."""

    def __init__(self, database: Database, threads: int) -> None:
        self.waiting: set[asyncio.Future[Any]] = set()
        self._database = database
        self._threads = threads
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[
            tuple[Callable[[Connection], Any], asyncio.Future[Any]] | None
        ]
        self._jobs = queue.SimpleQueue()
        for _ in range(threads):
            threading.Thread(target=self._serve, name="reader", daemon=True).start()

    async def run(self, query: Callable[[Connection], T]) -> T:
        future: asyncio.Future[T] = self._loop.create_future()
        self.waiting.add(future)
        self._jobs.put((query, future))
        try:
            return await future
        finally:
            self.waiting.discard(future)

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _serve(self) -> None:
        for query, future in iter(self._jobs.get, None):
            if future.done():
                continue
            try:
                with self._database.engine.connect() as connection:
                    result = query(connection)
            except DBAPIError as error:
                result = _read_failed(error)
            except Exception as error:
                result = error
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(answer, future, result)


class Store:
    def __init__(
        self, database: Database, max_queue: int, on_commit: Callable[[Commit], None]
    ) -> None:
        # False from a failed probe to the next good one. Calls are refused at once meanwhile.
        self.reachable = True
        self._writer = Writer(database, max_queue, on_commit)
        self._readers = _Readers(database, _READERS)
        # Its own thread, so that slow scans do not pass for an outage.
        self._prober = _Readers(database, 1)
        self._inline = None if database.shared else database.engine.connect()

    @property
    def healthy(self) -> bool:
        return self.reachable and self._writer.healthy

    def now(self) -> int:
        return time.time_ns() // 1000 + self._writer.clock_offset

    def require_reachable(self) -> None:
        if not self.reachable:
            raise unavailable()

    def write(self, write: Write[T], size: int = 0) -> asyncio.Future[T]:
        """Done once the write is committed. `size` is that of its request, in bytes."""
        self.require_reachable()
        return self._writer.submit(write, size)

    async def read(self, query: Query[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        self.require_reachable()
        if len(self._readers.waiting) >= _WAITING_READS:
            raise Overloaded("too many reads are waiting; try again after a pause")
        return await self._readers.run(lambda connection: query(connection, *args, **options))

    async def read_promptly(self, query: Callable[[Connection], T]) -> T:
        """For the server's own small reads, which must not wait behind its callers'."""
        self.require_reachable()
        return await self._prober.run(query)

    async def look_up(self, query: Query[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        """For a read by key: on SQLite that takes less time than handing it to a thread."""
        if self._inline is None:
            return await self.read(query, *args, **options)
        try:
            return query(self._inline, *args, **options)
        except DBAPIError as error:
            raise _read_failed(error) from None

    async def probe(self) -> Head | None:
        """Reads the head to learn whether the database is there."""
        try:
            head = await asyncio.wait_for(self._prober.run(read_head), _PROBE_SECONDS)
        except (StoreUnavailable, TimeoutError):
            self.reachable = False
            self._writer.abandon()
            for future in self._readers.waiting | self._prober.waiting:
                answer(future, unavailable())
            return None
        self.reachable = True
        return head

    def close(self) -> None:
        self._writer.close(seconds=1)
        self._readers.close()
        self._prober.close()
        if self._inline is not None:
            self._inline.close()


def _read_failed(error: DBAPIError) -> StoreUnavailable:
    _log.warning("cannot read from the database", cause=driver_text(error))
    return unavailable()
