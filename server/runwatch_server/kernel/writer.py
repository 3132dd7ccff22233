"""The one writer: a thread that commits whatever is waiting, together."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import structlog
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from runwatch.shared.errors import CallError, StoreUnavailable
from runwatch_server.common import telemetry
from runwatch_server.common.lag import note_lag
from runwatch_server.kernel.clock import Clock, steady
from runwatch_server.kernel.interface import Parts
from runwatch_server.kernel.readers import answer
from runwatch_server.kernel.records.cache import Cache
from runwatch_server.kernel.transaction import Commit, Transaction
from runwatch_server.kernel.write import Postponed, Write
from runwatch_server.kernel.write_queue import Job, WriteQueue
from runwatch_server.sql.counter import Counter
from runwatch_server.sql.database import Database, ThreadSession, driver_text
from runwatch_server.sql.schema import FORMAT
from runwatch_server.sql.session import Session, unavailable

T = TypeVar("T")

_log = structlog.get_logger()


class Writer:
    def __init__(
        self, database: Database, parts: Parts, max_queue: int, on_commit: Callable[[Commit], None]
    ) -> None:
        # Whether the latest transaction went through.
        self.healthy = True
        self.clock = Clock()
        self._database, self._parts = database, parts
        self._on_commit = on_commit
        self._loop = asyncio.get_running_loop()
        self._session = ThreadSession(database)
        self._cache = Cache()
        self._queue = WriteQueue(max_queue)
        self._thread = threading.Thread(target=self._serve, name="writer", daemon=True)
        self._thread.start()

    def submit(self, write: Write[T], size: int, *, repeats: bool = False) -> asyncio.Future[T]:
        self._queue.put(job := Job(write, size, self._loop.create_future(), repeats=repeats))
        return job.future

    def abandon(self) -> None:
        """Answers everyone who waits, for when the thread hangs on a database that is away."""
        self._database.generation += 1
        self.clock.note_disruption()
        for job in self._queue.clear():
            answer(job.future, unavailable())

    def close(self, seconds: float) -> None:
        self._queue.close()
        self._thread.join(seconds)

    def _serve(self) -> None:
        while jobs := self._queue.take():
            # A caller that has gone would never learn of its claim.
            if jobs := [job for job in jobs if job.write.urgent or not job.future.done()]:
                note_lag("writes", time.monotonic() - jobs[-1].queued_at)
                self._process(jobs)
            del jobs
        self._session.close()

    def _process(self, jobs: list[Job], *, retried: bool = False) -> None:
        if self._database.short_of_space and len({_is_essential(job) for job in jobs}) > 1:
            self._process([job for job in jobs if _is_essential(job)], retried=retried)
            self._process([job for job in jobs if not _is_essential(job)], retried=retried)
            return
        commit = None
        try:
            commit, results = self._transact(jobs)
            self.healthy = True
            if left := jobs[len(results) :]:
                self._queue.put_back(left)
            if results and (last := jobs[len(results) - 1]).repeats and results[-1] is True:
                self._queue.repeat(last)
                results.pop()
        except (OperationalError, InterfaceError, StoreUnavailable) as error:
            if not self._database.lacks_space(error):
                results = self._fail(jobs, error)
            else:
                self._session.close()
                if not retried:
                    self._database.make_room()
                    self._process(jobs, retried=True)
                    return
                results = self._fail(jobs, error) if _is_essential(jobs[0]) else _no_space(jobs)
        except Exception as error:
            self._session.close()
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
        self._loop.call_soon_threadsafe(self._finish, commit, jobs[: len(results)], results)

    def _fail(self, jobs: list[Job], error: Exception) -> list[Any]:
        self._session.distrust_all()
        self.clock.note_disruption()
        if self.healthy:
            _log.error("cannot write to the database", cause=driver_text(error))
        self.healthy = False
        return [unavailable() for _ in jobs]

    def _transact(self, jobs: list[Job]) -> tuple[Commit, list[Any]]:
        """Returns the results of as many jobs as fit, among them all that are urgent."""
        started = time.perf_counter()
        session = self._session.get()
        room = self._database.ration_space(session, essential=_is_essential(jobs[0]))
        tx = Transaction(
            session,
            lambda prefetch: self._lock(session, prefetch),
            self._parts,
            [job.write for job in jobs],
            shared=self._database.shared,
            advance=self.clock.advance,
            room=room,
            cache=self._cache,
        )
        results: list[Any] = []
        for job in jobs:
            try:
                results.append(job.write.run(tx))
            except CallError as refusal:
                results.append(refusal.with_traceback(None))
            except Postponed:
                break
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
        if reading.moved:
            _log.warning(
                "the database may have been restored or have failed over, so revisions jump ahead",
                last_revision=reading.stored.revision,
            )
            # A reader's connection may still lead to the old primary.
            self._database.generation += 1
        counter = self.clock.tick(reading.counter, reading.wall_clock, asked_at, answered_at)
        return reading.stored, counter

    def _finish(self, commit: Commit | None, jobs: list[Job], results: list[Any]) -> None:
        if commit is not None:
            self._on_commit(commit)
        for job, result in zip(jobs, results, strict=True):
            answer(job.future, result)


def _is_essential(job: Job) -> bool:
    return job.write.urgent or job.write.deletes


def _no_space(jobs: list[Job]) -> list[Any]:
    advice = "the database's disk is full; free some space, or purge finished work"
    return [StoreUnavailable(advice) for _ in jobs]
