"""The one writer: a thread that commits whatever is waiting, together."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import structlog
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from runwatch._errors import CallError, Overloaded, ShuttingDown, StoreUnavailable
from runwatch_server.common import bounds, telemetry
from runwatch_server.common.lag import note_lag
from runwatch_server.store.clock import Clock, steady
from runwatch_server.store.counter import Counter
from runwatch_server.store.database import Database, ThreadSession, driver_text
from runwatch_server.store.futures import answer, unavailable
from runwatch_server.store.session import Session
from runwatch_server.store.tables import FORMAT
from runwatch_server.store.transaction import Commit, Needs, Transaction
from runwatch_server.store.turns import Turns, current_workspace

T = TypeVar("T")

_log = structlog.get_logger()

_BATCH_COMMANDS = 1000
_BATCH_BYTES = 4 * bounds.MIB
_QUEUE_BYTES = 64 * bounds.MIB


class Write(Needs, ABC, Generic[T]):
    """What one call asks of the writer. It may be run again if its transaction is rolled back."""

    # It goes first, is never shed, and runs even if its caller has stopped waiting.
    urgent = False
    # It continues a call that has changed something. OVERLOADED would deny that, so it is not shed.
    begun = False

    @abstractmethod
    def run(self, tx: Transaction) -> T: ...

    @property
    def commands(self) -> int:
        """Its share of a batch, roughly in operations changed."""
        return len(self.keys) + len(self.lease_keys) or 1


class _Job:
    __slots__ = ("commands", "future", "queued_at", "size", "workspace", "write")

    def __init__(self, write: Write[Any], size: int, future: asyncio.Future[Any]) -> None:
        self.write = write
        self.commands = write.commands
        self.size = size
        self.future = future
        self.workspace = current_workspace.get()
        self.queued_at = time.monotonic()


class Writer:
    def __init__(
        self, database: Database, max_queue: int, on_commit: Callable[[Commit], None]
    ) -> None:
        # Whether the latest transaction went through.
        self.healthy = True
        self.clock = Clock()
        self._database = database
        self._max_queue = max_queue
        self._on_commit = on_commit
        self._loop = asyncio.get_running_loop()
        self._session = ThreadSession(database)
        # It guards the fields below it.
        self._arrival = threading.Condition()
        self._urgent: Turns[_Job] = Turns()
        self._ordinary: Turns[_Job] = Turns()
        self._taken: list[_Job] = []
        self._queued_commands = self._queued_bytes = 0
        self._closing = False
        telemetry.QUEUE_DEPTH.set_function(lambda: self._queued_commands)
        self._thread = threading.Thread(target=self._serve, name="writer", daemon=True)
        self._thread.start()

    def submit(self, write: Write[T], size: int) -> asyncio.Future[T]:
        job = _Job(write, size, self._loop.create_future())
        with self._arrival:
            if self._closing:
                raise ShuttingDown("the server is stopping; try again, or try another replica")
            if not (write.urgent or write.begun or self._has_room(job.workspace)):
                raise Overloaded("too many writes are waiting; try again after a pause")
            (self._urgent if write.urgent else self._ordinary).put(job.workspace, job)
            self._count(job, +1)
            self._arrival.notify()
        return job.future

    def abandon(self) -> None:
        """Answers everyone who waits, for when the thread hangs on a database that is away."""
        self._database.generation += 1
        self.clock.note_disruption()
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

    def _has_room(self, workspace: str) -> bool:
        """A workspace with nothing waiting is not shed for the backlog of the others."""
        share = 1 if workspace in self._ordinary else 2
        return (
            self._queued_commands < share * self._max_queue
            and self._queued_bytes < share * _QUEUE_BYTES
        )

    def _count(self, job: _Job, sign: int) -> None:
        self._queued_commands += sign * job.commands
        self._queued_bytes += sign * job.size

    def _serve(self) -> None:
        while self._take():
            # A caller that has gone would never learn of its claim.
            if wanted := [j for j in self._taken if j.write.urgent or not j.future.cancelled()]:
                note_lag("writes", time.monotonic() - wanted[-1].queued_at)
                self._process(wanted)
            del wanted
        self._session.close()

    def _take(self) -> bool:
        """Takes what is waiting now, and never waits to fill a batch. Returns False once closed."""
        with self._arrival:
            for job in self._taken:
                self._ordinary.yield_turn(job.workspace)
            self._taken = []
            while not (self._urgent or self._ordinary or self._closing):
                self._arrival.wait()
            # Each lane has a budget of its own, so that a flood of heartbeats starves no one.
            self._take_from(self._urgent)
            self._take_from(self._ordinary)
            return bool(self._taken)

    def _take_from(self, lane: Turns[_Job]) -> None:
        commands = size = 0
        while lane and size < _BATCH_BYTES:
            if commands and commands + lane.peek().commands > _BATCH_COMMANDS:
                return
            self._taken.append(job := lane.take())
            self._count(job, -1)
            commands += job.commands
            size += job.size

    def _put_back(self, jobs: list[_Job]) -> None:
        """They keep their turn, but heartbeats that have come meanwhile go before them."""
        with self._arrival:
            for job in reversed(jobs):
                self._ordinary.put_back(job.workspace, job)
                self._count(job, +1)
            left = set(jobs)
            self._taken = [job for job in self._taken if job not in left]

    def _process(self, jobs: list[_Job]) -> None:
        commit = None
        try:
            commit, results = self._transact(jobs)
            self.healthy = True
            if left := jobs[len(results) :]:
                jobs = jobs[: len(results)]
                self._put_back(left)
        except (OperationalError, InterfaceError, StoreUnavailable) as error:
            self._session.distrust_all()
            self.clock.note_disruption()
            if self.healthy:
                _log.error("cannot write to the database", cause=driver_text(error))
            self.healthy = False
            results = [unavailable() for _ in jobs]
        except Exception as error:
            self._session.close()
            results = [error] if len(jobs) == 1 else []
            if results and isinstance(error, DBAPIError):
                _log.error("the database refused a write", cause=driver_text(error))
                self.healthy = False
                results = [unavailable()]
        if results:
            self._loop.call_soon_threadsafe(self._finish, commit, jobs, results)
        else:
            # One command's fault must not fail the others in its commit.
            for job in jobs:
                self._process([job])

    def _transact(self, jobs: list[_Job]) -> tuple[Commit, list[Any]]:
        """Returns the results of as many jobs as fit, among them all that are urgent."""
        started = time.perf_counter()
        session = self._session.get()
        tx = Transaction(
            session,
            lambda prefetch: self._lock(session, prefetch),
            [job.write for job in jobs],
            shared=self._database.shared,
        )
        results: list[Any] = []
        for job in jobs:
            try:
                results.append(job.write.run(tx))
            except CallError as refusal:
                results.append(refusal.with_traceback(None))
            if tx.full and not job.write.urgent:
                break
        commit = tx.flush()
        session.commit(announce=bool(commit.events or commit.signals))
        self.clock.jump(commit.clock_jump)
        telemetry.COMMIT_SECONDS.observe(time.perf_counter() - started)
        telemetry.BATCH_SIZE.observe(sum(job.commands for job in jobs[: len(results)]))
        return commit, results

    def _lock(self, session: Session, prefetch: Callable[[], None]) -> tuple[Counter, Counter]:
        asked_at = steady()
        reading = session.lock_counter(prefetch)
        answered_at = steady()
        if reading.format != FORMAT:
            raise StoreUnavailable("a newer release has migrated the database")
        if session.ended_holder:
            self.clock.note_disruption()
        counter = reading.counter
        if counter.gaps != reading.stored.gaps:
            _log.warning("the database has failed over", last_revision=reading.stored.revision)
            # A reader's connection may still lead to the old primary.
            self._database.generation += 1
        return reading.stored, self.clock.tick(counter, reading.wall_clock, asked_at, answered_at)

    def _finish(self, commit: Commit | None, jobs: list[_Job], results: list[Any]) -> None:
        if commit is not None:
            self._on_commit(commit)
        for job, result in zip(jobs, results, strict=True):
            answer(job.future, result)
