"""Async reads and writes, run on the reader and writer threads."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec, Protocol, TypeVar
from weakref import WeakValueDictionary

import structlog

from runwatch.shared.errors import Overloaded, StoreUnavailable
from runwatch_server.kernel.fair_queue import current_workspace, sheddable
from runwatch_server.kernel.interface import Parts
from runwatch_server.kernel.readers import Readers, answer, run_query
from runwatch_server.kernel.transaction import Commit
from runwatch_server.kernel.write import Write
from runwatch_server.kernel.writer import Writer
from runwatch_server.sql.counter import Reading
from runwatch_server.sql.database import Database, ThreadSession
from runwatch_server.sql.schema import FORMAT
from runwatch_server.sql.session import Session, unavailable

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[Session, P], T]

_log = structlog.get_logger()

_READERS = 4
_WAITING_READS = 50_000
_PROBE_SECONDS = 5


class SlicedRead(Protocol):
    def step(self, session: Session) -> bool:
        """Does a bounded part of the work, and returns whether that was the last."""


class PausingRead(ABC):
    """A sliced read whose work is a generator, which pauses wherever a slice should end."""

    _session: Session
    _paused: Iterator[None] | None = None

    @abstractmethod
    def _work(self) -> Iterator[None]: ...

    def step(self, session: Session) -> bool:
        self._session, self._paused = session, self._paused or self._work()
        return next(self._paused, True) is True


class Task(Protocol):
    """A background loop that commits may wake."""

    def notice(self, commit: Commit) -> None: ...

    async def run(self, store: "Store") -> None: ...


class Store:
    def __init__(
        self, database: Database, parts: Parts, max_queue: int, on_commit: Callable[[Commit], None]
    ) -> None:
        # False from a failed probe to the next good one. Calls are refused at once meanwhile.
        self.reachable = True
        self._outdated = False
        self._database = database
        self.parts, self.view = parts, parts.gatekeeper.view_all
        self._writer = Writer(database, parts, max_queue, on_commit)
        self.clock = self._writer.clock
        self.now = self.clock.now
        self._readers = Readers(database, _READERS)
        self._long_reads: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # The probe has its own thread, so that a crowd of reads does not pass for an outage.
        self._prober = Readers(database, 1)
        self._inline = None if database.shared else ThreadSession(database)

    @property
    def healthy(self) -> bool:
        return self.reachable and self._writer.healthy

    def require_reachable(self) -> None:
        if not self.reachable:
            raise unavailable()

    def write(self, write: Write[T], size: int = 0) -> asyncio.Future[T]:
        """Returns a future that is done once the write is committed. `size` is its request's."""
        self.require_reachable()
        return self._writer.submit(write, size)

    def repeat(self, step: Write[bool]) -> asyncio.Future[bool]:
        """Runs a step of retention, a commit at a time, until it returns False."""
        self.require_reachable()
        return self._writer.submit(step, 0, repeats=True)

    async def read(self, query: Query[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        """Runs a bounded query, whose statements all see the database as of one moment."""
        self._require_room()
        return await self._readers.run(lambda s: query(s, *args, **options), snapshot=True)

    async def read_in_slices(self, work: SlicedRead) -> None:
        """Runs a long read as many short ones, between which other workspaces are served."""
        done = await self.read(work.step)
        while not done:
            # Threads share the GIL, so a workspace's long reads would gain little from several,
            # and would starve the writer and the event loop.
            async with self._long_reads.setdefault(current_workspace.get(), asyncio.Lock()):
                done = await self.read(work.step)

    async def read_promptly(self, query: Callable[[Session], T]) -> T:
        """Runs one of the server's own small reads, which must not wait behind its callers'."""
        self.require_reachable()
        return await self._prober.run(query, snapshot=False)

    async def look_up(self, query: Query[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        """Runs a read by key. On SQLite, that takes less time than handing it to a thread."""
        self._require_room()
        if self._inline is None:
            return await self._readers.run(lambda s: query(s, *args, **options), snapshot=False)
        return run_query(self._inline, lambda s: query(s, *args, **options), snapshot=False)

    async def erase_old_pages(self) -> None:
        """Clears what has been deleted from the database's files, as far as a server can."""
        await self._readers.run(self._database.erase_old_pages, snapshot=False)

    async def maintain_files(self) -> None:
        await self._readers.run(self._database.maintain_files, snapshot=False)

    async def probe(self) -> Reading | None:
        """Reads the counter, to learn whether the database is there and still has our format."""
        asking = self._prober.run(lambda session: session.read_counter(), snapshot=False)
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                reading = await asking
        except (StoreUnavailable, TimeoutError):
            reading = None
        if reading is not None and reading.format == FORMAT:
            self.reachable = True
            self.clock.note_serving()
            return reading
        if reading is not None and not self._outdated:
            self._outdated = True
            _log.error("a newer release has migrated the database; upgrade this server")
        self.reachable = False
        self._writer.abandon()
        for future in self._readers.waiting | self._prober.waiting:
            answer(future, unavailable())
        return None

    def close(self) -> None:
        self._writer.close(seconds=1)
        self._readers.close(seconds=1)
        self._prober.close(seconds=1)
        if self._inline is not None:
            self._inline.close()

    def _require_room(self) -> None:
        self.require_reachable()
        if len(self._readers.waiting) >= _WAITING_READS and sheddable.get():
            raise Overloaded("too many reads are waiting; try again after a pause")
