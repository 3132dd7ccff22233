"""The one writer: a thread that commits whatever is waiting, together."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from runwatch._errors import CallError, Overloaded, ShuttingDown
from runwatch_server import limits, metrics
from runwatch_server.selection import Key
from runwatch_server.store.answers import answer, unavailable
from runwatch_server.store.batch import Batch, Commit
from runwatch_server.store.database import Database, driver_text
from runwatch_server.store.repeats import RequestId

T = TypeVar("T")

_log = structlog.get_logger()

_BATCH_COMMANDS = 1000
_BATCH_BYTES = 4 * limits.MIB
_QUEUE_BYTES = 64 * limits.MIB


class Write(ABC, Generic[T]):
    """What one call asks of the writer. It may be run again if its transaction is rolled back."""

    # Loaded for the whole batch at once.
    keys: Sequence[Key] = ()
    request_ids: Sequence[RequestId] = ()
    # Goes first, and is never shed.
    urgent = False
    # Goes on with a call that has changed something. OVERLOADED would deny that, so it is not shed.
    begun = False

    @abstractmethod
    def run(self, batch: Batch) -> T: ...

    @property
    def commands(self) -> int:
        return len(self.keys) or 1


class _Job:
    __slots__ = ("commands", "future", "size", "write")

    def __init__(self, write: Write[Any], size: int, future: asyncio.Future[Any]) -> None:
        self.write = write
        self.commands = write.commands
        self.size = size
        self.future = future


class Writer:
    def __init__(
        self, database: Database, max_queue: int, on_commit: Callable[[Commit], None]
    ) -> None:
        # Whether the latest transaction went through.
        self.healthy = True
        # How far the database's clock is ahead of this machine's.
        self.clock_offset = 0
        self._database = database
        self._max_queue = max_queue
        self._on_commit = on_commit
        self._loop = asyncio.get_running_loop()
        self._connection: Connection | None = None
        # The database has been away, so the connection is unlikely to work.
        self._stale = False
        # Guards the fields below it.
        self._arrival = threading.Condition()
        self._urgent: deque[_Job] = deque()
        self._ordinary: deque[_Job] = deque()
        self._taken: list[_Job] = []
        self._queued_commands = self._queued_bytes = 0
        self._closing = False
        metrics.QUEUE_DEPTH.set_function(lambda: self._queued_commands)
        self._thread = threading.Thread(target=self._serve, name="writer", daemon=True)
        self._thread.start()

    def submit(self, write: Write[T], size: int) -> asyncio.Future[T]:
        job = _Job(write, size, self._loop.create_future())
        with self._arrival:
            if self._closing:
                raise ShuttingDown("the server is stopping; try again, or try another replica")
            if write.urgent:
                self._urgent.append(job)
            elif write.begun or (
                self._queued_commands < self._max_queue and self._queued_bytes < _QUEUE_BYTES
            ):
                self._ordinary.append(job)
            else:
                raise Overloaded("too many writes are waiting; try again after a pause")
            self._queued_commands += job.commands
            self._queued_bytes += size
            self._arrival.notify()
        return job.future

    def abandon(self) -> None:
        """Answers everyone who waits, for when the thread hangs on a database that is away."""
        self._stale = True
        with self._arrival:
            jobs = [*self._taken, *self._urgent, *self._ordinary]
            self._urgent.clear()
            self._ordinary.clear()
            self._queued_commands = self._queued_bytes = 0
        for job in jobs:
            answer(job.future, unavailable())

    def close(self, seconds: float) -> None:
        with self._arrival:
            self._closing = True
            self._arrival.notify()
        self._thread.join(seconds)

    def _serve(self) -> None:
        while jobs := self._take():
            # A caller that has gone would never learn of its claim.
            if wanted := [job for job in jobs if not job.future.cancelled()]:
                self._process(wanted)
        self._disconnect()

    def _take(self) -> list[_Job]:
        """What is waiting now: it never waits to fill a batch. Empty once closed."""
        with self._arrival:
            jobs = self._taken = []
            while not (self._urgent or self._ordinary or self._closing):
                self._arrival.wait()
            commands = size = 0
            while commands < _BATCH_COMMANDS and size < _BATCH_BYTES:
                if not (lane := self._urgent or self._ordinary):
                    break
                jobs.append(job := lane.popleft())
                commands += job.commands
                size += job.size
            self._queued_commands -= commands
            self._queued_bytes -= size
        return jobs

    def _put_back(self, jobs: list[_Job]) -> None:
        """They keep their turn, but heartbeats that have come meanwhile go before them."""
        with self._arrival:
            self._ordinary.extendleft(reversed(jobs))
            self._queued_commands += sum(job.commands for job in jobs)
            self._queued_bytes += sum(job.size for job in jobs)

    def _process(self, jobs: list[_Job]) -> None:
        commit = None
        try:
            commit, results = self._transact(jobs)
            self.healthy = True
            if left := jobs[len(results) :]:
                jobs = jobs[: len(results)]
                self._put_back(left)
        except (OperationalError, InterfaceError) as error:
            self._disconnect()
            if self.healthy:
                _log.error("cannot write to the database", cause=driver_text(error))
            self.healthy = False
            results = [unavailable() for _ in jobs]
        except Exception as error:
            self._disconnect()
            if len(jobs) > 1:
                # One command's fault must not fail the others in its commit.
                for job in jobs:
                    self._process([job])
                return
            results = [error]
            if isinstance(error, DBAPIError):
                _log.error("the database refused a write", cause=driver_text(error))
                self.healthy = False
                results = [unavailable()]
        self._loop.call_soon_threadsafe(self._finish, commit, jobs, results)

    def _transact(self, jobs: list[_Job]) -> tuple[Commit, list[Any]]:
        """Gives the results of as many jobs as fit, among them all that are urgent."""
        started = time.perf_counter()
        if self._stale:
            self._stale = False
            self._disconnect()
        connection = self._connection = self._connection or self._database.engine.connect()
        counter, clock = self._database.lock_counter(connection)
        ids = [id for job in jobs for id in job.write.request_ids]
        batch = Batch(connection, counter, clock, ids)
        self.clock_offset = batch.now - time.time_ns() // 1000
        batch.load(key for job in jobs for key in job.write.keys)
        results: list[Any] = []
        for job in jobs:
            try:
                results.append(job.write.run(batch))
            except CallError as refusal:
                results.append(refusal.with_traceback(None))
            if batch.full and not job.write.urgent:
                break
        commit = batch.flush()
        self._database.commit(connection, announce=bool(commit.events))
        metrics.COMMIT_SECONDS.observe(time.perf_counter() - started)
        metrics.BATCH_SIZE.observe(sum(job.commands for job in jobs[: len(results)]))
        return commit, results

    def _finish(self, commit: Commit | None, jobs: list[_Job], results: list[Any]) -> None:
        if commit is not None:
            self._on_commit(commit)
        for job, result in zip(jobs, results, strict=True):
            answer(job.future, result)

    def _disconnect(self) -> None:
        """Closing the driver's connection rolls back whatever it had begun."""
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None
