"""PostgreSQL: any number of identical servers.

Nothing relies on session state, so a pooler in transaction mode may stand between. There no
notification arrives, and the monitor's regular read of the head takes their place.
"""

import asyncio
import contextlib
import os
import secrets
import socket
import time
from collections.abc import Callable
from typing import Any

import psycopg
import structlog
from sqlalchemy import URL, Connection, create_engine, event, text
from sqlalchemy.exc import OperationalError, ProgrammingError

from runwatch_server.problems import SetupError
from runwatch_server.store.database import Counter, Database, driver_text

_log = structlog.get_logger()

_APPLICATION = "runwatch"
_SCHEMA_LOCK = int.from_bytes(b"runwatch")
_FROZEN_SECONDS = 5
_SILENT_SECONDS = 30
# Settings in the URL win.
_CONNECTION_DEFAULTS = {
    # A standby would answer reads from the past.
    "target_session_attrs": "read-write",
    # With these, a dead network is noticed in seconds, not hours.
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# Whatever the database's defaults: an answered write is on disk, and each statement sees
# what the previous holder of the lock committed.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'
"""
# A waiter comes up for air, to see whether the holder has frozen.
_BEGIN_IMPATIENT = f"{_BEGIN}; SET LOCAL lock_timeout = '500ms'"
# The outer query runs after the wait for the lock, so the clock is read then.
_LOCK_COUNTER = f"""
    SELECT locked.*, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint,
        set_config('lock_timeout', '0', true)
    FROM (SELECT {", ".join(Counter._fields)} FROM counter FOR UPDATE) AS locked
"""
_HOLDERS = f"""
    FROM pg_stat_activity
    WHERE application_name = '{_APPLICATION}' AND backend_xid = (SELECT xmax FROM counter)
"""
_FIND_HOLDER = text(f"SELECT backend_xid::text {_HOLDERS}")
# Ending a wait for a standby would make the commit visible before it is replicated.
_END_HOLDER = text(f"""
    SELECT pg_terminate_backend(pid) {_HOLDERS}
    AND backend_xid::text = :holder AND wait_event IS DISTINCT FROM 'SyncRep'
""")
# A migration may be long, and so may the wait for another server's.
_LOCK_SCHEMA = f"""
    {_BEGIN}; SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;
    SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})
"""

# Since when each connection has been waiting for an answer.
_asked_at: dict["_TimedConnection", float] = {}


class _TimedConnection(psycopg.Connection[Any]):
    def wait(self, *args: Any, **options: Any) -> Any:
        _asked_at[self] = time.monotonic()
        try:
            return super().wait(*args, **options)
        finally:
            del _asked_at[self]

    def cut(self) -> None:
        """The thread that waits on it gets an OperationalError."""
        with (
            contextlib.suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self.fileno())) as twin,
        ):
            twin.shutdown(socket.SHUT_RDWR)


class Postgres(Database):
    shared = True

    def __init__(self, url: URL) -> None:
        query = _CONNECTION_DEFAULTS | dict(url.query) | {"application_name": _APPLICATION}
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=8,
            # Prepared statements belong to a session.
            connect_args={"prepare_threshold": None, "client_encoding": "utf8"},
        )
        event.listen(self.engine, "do_connect", _connect)
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        self._options = {name: value for name, value in options.items() if name != "context"}
        host, port = options.get("host", "localhost"), options.get("port", 5432)
        self.label = f"PostgreSQL at {host}:{port}/{options.get('dbname', '')}"
        self._server_id = secrets.token_hex(8)

    def lock_counter(self, connection: Connection) -> tuple[Counter, int]:
        """A server frozen in mid-transaction would stop all writes for good, so it is ended."""
        holder, seen_at = None, 0.0
        give_up_at = time.monotonic() + _SILENT_SECONDS
        while True:
            connection.exec_driver_sql(_BEGIN_IMPATIENT)
            try:
                *counter, now, _ = connection.exec_driver_sql(_LOCK_COUNTER).one()
                return Counter(*counter), now
            except OperationalError as error:
                locked = isinstance(error.orig, psycopg.errors.LockNotAvailable)
                if not locked or time.monotonic() > give_up_at:
                    raise
            connection.rollback()
            found = connection.scalar(_FIND_HOLDER)
            if found != holder:
                holder, seen_at = found, time.monotonic()
            elif holder and time.monotonic() - seen_at > _FROZEN_SECONDS:
                _end_holder(connection, holder)
                seen_at = time.monotonic()

    def lock_schema(self, connection: Connection) -> None:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise SetupError(
                f"{self.label} has the encoding {encoding}, which cannot hold every name; "
                "create it with ENCODING 'UTF8'"
            )
        connection.exec_driver_sql(_LOCK_SCHEMA)

    def commit(self, connection: Connection, *, announce: bool = False) -> None:
        if announce:
            connection.exec_driver_sql(f"NOTIFY runwatch, '{self._server_id}'; COMMIT")
        connection.commit()

    def reserve(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    async def attend_to_replicas(self, on_commit: Callable[[], None]) -> None:
        await asyncio.gather(self._listen(on_commit), _cut_silent_connections())

    async def _listen(self, on_commit: Callable[[], None]) -> None:
        while True:
            try:
                connection = await self._connect_for_listening()
                async with connection, contextlib.aclosing(connection.notifies()) as notifications:
                    if await self._shares_its_session(connection):
                        _log.info("behind a pooler; polling for the events of other servers")
                        return
                    await connection.execute("LISTEN runwatch")
                    on_commit()
                    async for notification in notifications:
                        if notification.payload != self._server_id:
                            on_commit()
            except psycopg.Error as error:
                _log.debug("not listening for other servers", cause=driver_text(error))
            await asyncio.sleep(1)

    async def _connect_for_listening(self) -> psycopg.AsyncConnection[Any]:
        return await psycopg.AsyncConnection.connect(
            autocommit=True, prepare_threshold=None, **self._options
        )

    async def _shares_its_session(self, connection: psycopg.AsyncConnection[Any]) -> bool:
        """A LISTEN would then stay in the pool, and pgbouncer log a warning for every commit."""
        async with await self._connect_for_listening() as other:
            # Several rounds, since a busy pool may by chance keep the two apart once.
            sessions = [
                await (await asked.execute("SELECT pg_backend_pid()")).fetchone()
                for asked in (connection, other) * 10
            ]
        return sessions[0] == sessions[1] or sessions != sessions[:2] * 10


def _connect(_dialect: object, _record: object, args: Any, options: Any) -> _TimedConnection:
    connection = _TimedConnection.connect(*args, **options)
    # A pooler may lend it a session that listens, and psycopg hoards what no handler takes.
    connection.add_notify_handler(lambda _: None)
    return connection


def _end_holder(connection: Connection, holder: str) -> None:
    try:
        if connection.scalar(_END_HOLDER, {"holder": holder}):
            _log.warning("ended the session of a server that froze in mid-transaction")
    except ProgrammingError as error:
        # It belongs to another role.
        _log.error("cannot end the session of a frozen server", cause=driver_text(error))


async def _cut_silent_connections() -> None:
    """TCP keepalives miss a proxy that acknowledges them and passes nothing on."""
    while True:
        await asyncio.sleep(1)
        for connection, asked_at in _asked_at.copy().items():
            if time.monotonic() - asked_at > _SILENT_SECONDS:
                _log.warning("gave up on a database connection that does not answer")
                connection.cut()
