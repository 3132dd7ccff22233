"""A session on PostgreSQL, which pipelines its statements and deals with a frozen lock holder."""

import time
from collections.abc import Callable, Sequence

import psycopg
import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError, ProgrammingError

from runwatch_server.drivers.postgres_pipeline import Pipeline
from runwatch_server.settings import Tuning
from runwatch_server.sql.counter import Counter, Reading
from runwatch_server.sql.database import driver_text
from runwatch_server.sql.prepared import Bulk, Parameters
from runwatch_server.sql.schema import VERSION_TABLE
from runwatch_server.sql.session import Answer, Session

_log = structlog.get_logger()

APPLICATION = "runwatch"
# A promoted standby and a physical backup are served by another postmaster, and a logical backup
# is restored into other files. A plain restart changes this too, which does no harm.
_ORIGIN = """('x' || left(md5(
    extract(epoch FROM pg_postmaster_start_time()) || pg_relation_filepath('counter')
), 15))::bit(60)::bigint"""
# Whatever the database's default, an answered write is on disk.
FLUSH_COMMIT = """CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""

# A plan that was made for an empty table must not outlast its filling.
_PLAN_SECONDS = 1
# Every query is written to scan an index. Statistics lag behind a queue that grows by the
# thousand, so the planner gets no other choices.
_PLANNER = (
    "enable_seqscan",
    "enable_bitmapscan",
    "enable_sort",
    "enable_hashjoin",
    "enable_mergejoin",
    "jit",
)
_PLAIN_PLANS = ", ".join(f"set_config('{setting}', 'off', true)" for setting in _PLANNER)
_SESSION_SETTINGS = "; ".join(
    ["SET plan_cache_mode = force_generic_plan", *(f"SET {setting} = off" for setting in _PLANNER)]
)
# A waiter gives up the wait for the lock twice a second, to see whether the holder has frozen.
_WRITE_SETTINGS = f"SELECT set_config('lock_timeout', '500ms', true), {FLUSH_COMMIT}"
_COLUMNS = ", ".join(Counter._fields)
_CLOCK = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
_READ_ONLY = "current_setting('transaction_read_only')::boolean"
_FACTS = f"(SELECT version_num FROM {VERSION_TABLE}), {_ORIGIN}, {_CLOCK}"
_READ = f"SELECT {_COLUMNS}, {_FACTS}, {_READ_ONLY} FROM counter"
# The outer query runs after the wait for the lock, so the clock is read then.
_LOCK = f"""
    SELECT locked.*, {_FACTS}, set_config('lock_timeout', '0', true)
    FROM (SELECT {_COLUMNS} FROM counter FOR UPDATE) AS locked
"""
_HOLDERS = f"""
    FROM pg_stat_activity
    WHERE application_name = '{APPLICATION}' AND backend_xid = (SELECT xmax FROM counter)
    AND wait_event IN ('ClientRead', 'ClientWrite')
"""
# A holder that is only busy begins new statements, or waits for something other than its client.
_MARK = "backend_xid::text || query_start::text"
_FIND_HOLDER = f"SELECT {_MARK} {_HOLDERS}"
_END_HOLDER = f"SELECT pg_terminate_backend(pid) {_HOLDERS} AND {_MARK} = %(holder)s"


class PostgresSession(Session):
    def __init__(self, connection: Connection, server_id: str, tuning: Tuning) -> None:
        super().__init__(connection)
        self._waiting: list[tuple[str, Parameters | None, Answer]] = []
        self._server_id, self._tuning = server_id, tuning
        self._read_only = False
        # Prepared statements and settings belong to a session, which a pooler does not keep. It
        # gives itself away by announcing a process id of its own making.
        (pid,) = connection.exec_driver_sql("SELECT pg_backend_pid()").one()
        self._direct = pid == self._driver.info.backend_pid
        if self._direct:
            connection.exec_driver_sql(_SESSION_SETTINGS)
        self._pipeline = Pipeline(self._driver, prepare=self._direct)
        self._planned_at = time.monotonic()

    @property
    def demoted(self) -> bool:
        # PostgreSQL 14 and later report these by themselves, with the answer to any query.
        status = self._driver.pgconn.parameter_status
        reported = status(b"default_transaction_read_only"), status(b"in_hot_standby")
        return self._read_only or b"on" in reported

    def send(self, sql: str, parameters: Parameters | None = None) -> Answer:
        self._waiting.append((sql, parameters, answer := Answer(self)))
        return answer

    def write_many(self, statement: Bulk, rows: Sequence[Parameters]) -> None:
        if len(rows) > 1:
            self.send(statement.for_arrays, statement.arrays(rows))
        elif rows:
            self.send(statement.sql(self.dialect), rows[0])

    def sync(self) -> None:
        if not self._waiting:
            return
        waiting, self._waiting = self._waiting, []
        try:
            results = self._pipeline.run([statement[:2] for statement in waiting])
        except psycopg.Error as error:
            raise self._translated(error) from None
        for (_, _, answer), rows in zip(waiting, results, strict=True):
            answer.set(rows)

    def read_counter(self) -> Reading:
        (row,) = self.send(_READ).rows
        self._read_only = row[-1]
        return Reading.of(row)

    def lock_counter(self, prefetch: Callable[[], object] = lambda: None) -> Reading:
        """A server frozen in mid-transaction would stop all writes for good, so it is ended."""
        # At this level each statement sees what the previous holder of the lock committed.
        self._begin("READ COMMITTED")
        self.send(_WRITE_SETTINGS)
        locked = self.send(_LOCK)
        prefetch()
        statements = self._waiting
        holder, seen_at, self.ended_holder = None, 0.0, False
        give_up_at = time.monotonic() + self._tuning.silent_database_seconds
        while True:
            try:
                self._waiting = statements
                return Reading.of(locked.rows[0])
            except OperationalError as error:
                busy = isinstance(error.orig, psycopg.errors.LockNotAvailable)
                if not busy or time.monotonic() > give_up_at:
                    raise
            self.rollback()
            found = self.send(_FIND_HOLDER).scalar
            if found != holder:
                holder, seen_at = found, time.monotonic()
            elif holder and time.monotonic() - seen_at > self._tuning.frozen_server_seconds:
                self._end_holder(holder)
                seen_at = time.monotonic()

    def commit(self, *, announce: bool = False) -> None:
        if announce:
            self.send(f"NOTIFY runwatch, '{self._server_id}'")
        self.send("COMMIT")
        self.sync()

    def begin_snapshot(self) -> None:
        self._begin("REPEATABLE READ")

    def rollback(self) -> None:
        self._waiting = []
        super().rollback()

    def _begin(self, level: str) -> None:
        self.send(f"BEGIN ISOLATION LEVEL {level}")
        if not self._direct:
            self.send(f"SELECT {_PLAIN_PLANS}")
        elif time.monotonic() - self._planned_at > _PLAN_SECONDS:
            self._planned_at = time.monotonic()
            self.send("DISCARD PLANS")

    def _end_holder(self, holder: str) -> None:
        try:
            if self.send(_END_HOLDER, {"holder": holder}).scalar:
                self.ended_holder = True
                _log.warning("ended the session of a server that froze in mid-transaction")
        except ProgrammingError as error:
            # The session belongs to another role.
            _log.error("cannot end the session of a frozen server", cause=driver_text(error))
