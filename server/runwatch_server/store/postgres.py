"""PostgreSQL: any number of identical servers.

Nothing relies on session state, so a pooler in transaction mode may stand between. There the
notifications are lost, and the monitor's regular read of the head takes their place.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable

import psycopg
import structlog
from sqlalchemy import URL, Connection, create_engine, text
from sqlalchemy.exc import SQLAlchemyError

from runwatch_server.store.database import Counter, Database, driver_text

_log = structlog.get_logger()

_APPLICATION = "runwatch"
_SCHEMA_LOCK = int.from_bytes(b"runwatch")
_FROZEN_SECONDS = 5
# Settings in the URL win. With these, a dead network is noticed in seconds, not hours.
_CONNECTION_DEFAULTS = {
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
# The clock is read in the outer query, that is, after the wait for the lock.
_LOCK_COUNTER = f"""
    SELECT locked.*, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
    FROM (SELECT {", ".join(Counter._fields)} FROM counter FOR UPDATE) AS locked
"""
_HOLDERS = """
    FROM pg_stat_activity
    WHERE application_name = :application AND backend_xid = (SELECT xmax FROM counter)
"""
_FIND_HOLDER = text(f"SELECT backend_xid::text {_HOLDERS}")
_END_HOLDER = text(f"SELECT pg_terminate_backend(pid) {_HOLDERS} AND backend_xid::text = :holder")


class Postgres(Database):
    shared = True

    def __init__(self, url: URL) -> None:
        host = url.host or url.query.get("host", "localhost")
        self.label = f"PostgreSQL at {host}:{url.port or 5432}/{url.database or ''}"
        query = _CONNECTION_DEFAULTS | dict(url.query) | {"application_name": _APPLICATION}
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=8,
            # Prepared statements belong to a session.
            connect_args={"prepare_threshold": None, "client_encoding": "utf8"},
        )
        self._server_id = secrets.token_hex(8)
        self._waiting_since: float | None = None

    def lock_counter(self, connection: Connection) -> tuple[Counter, int]:
        connection.exec_driver_sql(_BEGIN)
        self._waiting_since = time.monotonic()
        try:
            *counter, now = connection.exec_driver_sql(_LOCK_COUNTER).one()
        finally:
            self._waiting_since = None
        return Counter(*counter), now

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"{_BEGIN}; SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def commit(self, connection: Connection, *, announce: bool = False) -> None:
        if announce:
            connection.exec_driver_sql(f"NOTIFY runwatch, '{self._server_id}'; COMMIT")
        connection.commit()

    def reserve(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    async def attend_to_replicas(self, on_commit: Callable[[], None]) -> None:
        await asyncio.gather(self._listen(on_commit), self._end_frozen_holders())

    async def _listen(self, on_commit: Callable[[], None]) -> None:
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        options = {name: value for name, value in options.items() if name != "context"}
        while True:
            try:
                connection = await psycopg.AsyncConnection.connect(autocommit=True, **options)
                async with contextlib.aclosing(connection.notifies()) as notifications, connection:
                    await connection.execute("LISTEN runwatch")
                    on_commit()
                    async for notification in notifications:
                        if notification.payload != self._server_id:
                            on_commit()
            except psycopg.Error as error:
                _log.debug("not listening for other servers", cause=driver_text(error))
            await asyncio.sleep(1)

    async def _end_frozen_holders(self) -> None:
        """A server frozen in mid-transaction would otherwise stop all writes for good."""
        holder, seen_at = None, 0.0
        while True:
            await asyncio.sleep(0.25)
            since = self._waiting_since
            if since is None or time.monotonic() - since < 0.1:
                continue
            with contextlib.suppress(SQLAlchemyError):
                overdue = holder if time.monotonic() - seen_at > _FROZEN_SECONDS else None
                found = await asyncio.to_thread(self._inspect_holder, overdue)
                if found != holder:
                    holder, seen_at = found, time.monotonic()

    def _inspect_holder(self, overdue: str | None) -> str | None:
        """Ends the transaction `overdue` if it still holds the counter; gives the holder now."""
        names = {"application": _APPLICATION, "holder": overdue}
        with self.engine.connect() as connection:
            if overdue and connection.execute(_END_HOLDER, names).scalar():
                _log.warning("ended the session of a server that froze in mid-transaction")
            return connection.execute(_FIND_HOLDER, names).scalar()
