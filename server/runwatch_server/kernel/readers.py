"""The threads that run reads, each on a connection of its own."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import structlog
from sqlalchemy.exc import DBAPIError

from runwatch_server.common.lag import note_lag
from runwatch_server.kernel.fair_queue import FairQueue, current_workspace
from runwatch_server.sql.database import Database, ThreadSession, driver_text
from runwatch_server.sql.session import Session, unavailable

T = TypeVar("T")

_log = structlog.get_logger()


class _Read(NamedTuple):
    query: Callable[[Session], Any]
    snapshot: bool
    future: asyncio.Future[Any]
    queued_at: float


class Readers:
    """They are daemons, unlike an executor's threads, so a hung query cannot block a shutdown."""

    def __init__(self, database: Database, threads: int) -> None:
        self.waiting: set[asyncio.Future[Any]] = set()
        self._database = database
        self._loop = asyncio.get_running_loop()
        # It guards the two fields below it.
        self._arrival = threading.Condition(threading.Lock())
        self._reads: FairQueue[_Read] = FairQueue()
        self._closing = False
        self._threads = [
            threading.Thread(target=self._serve, name="reader", daemon=True) for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    async def run(self, query: Callable[[Session], T], *, snapshot: bool) -> T:
        future: asyncio.Future[T] = self._loop.create_future()
        self.waiting.add(future)
        with self._arrival:
            read = _Read(query, snapshot, future, time.monotonic())
            self._reads.put(current_workspace.get(), read)
            self._arrival.notify()
        try:
            return await future
        finally:
            self.waiting.discard(future)

    def close(self, seconds: float) -> None:
        """Waits a while, since a thread that closes its connection during the exit disturbs it."""
        with self._arrival:
            self._closing = True
            self._arrival.notify_all()
        give_up_at = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, give_up_at - time.monotonic()))

    def _serve(self) -> None:
        session = ThreadSession(self._database)
        while read := self._take():
            if not read.future.done():
                note_lag("reads", time.monotonic() - read.queued_at)
                self._answer(session, read)
        session.close()

    def _take(self) -> _Read | None:
        with self._arrival:
            while not (self._reads or self._closing):
                self._arrival.wait()
            return None if self._closing else self._reads.take()

    def _answer(self, session: ThreadSession, read: _Read) -> None:
        try:
            result = run_query(session, read.query, snapshot=read.snapshot)
        except Exception as error:
            result = error
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(answer, read.future, result)
        # An error's traceback holds this frame, which would hold the error in turn.
        del result, read


def run_query(connection: ThreadSession, query: Callable[[Session], T], *, snapshot: bool) -> T:
    """Runs a query, and refuses to answer from a database that has stopped being the primary."""
    try:
        session = connection.get()
        if snapshot:
            session.begin_snapshot()
        try:
            return query(session)
        finally:
            # This also drops what was asked ahead and never read, which would precede a BEGIN.
            session.rollback()
            if session.demoted:
                _log.warning("the database has become read-only; looking for the primary")
                connection.distrust_all()
                raise unavailable()
    except DBAPIError as error:
        _log.warning("cannot read from the database", cause=driver_text(error))
        connection.distrust_all()
        raise unavailable() from None


def answer(future: asyncio.Future[Any], result: Any) -> None:
    """Gives a waiting call a thread's result or its error. It runs on the event loop."""
    if future.done():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
