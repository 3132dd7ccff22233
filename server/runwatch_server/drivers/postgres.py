"""PostgreSQL: any number of identical servers.

Nothing relies on session state, so a pooler in transaction mode may stand between. There no
notification arrives, and the monitor's regular read of the head takes their place.
"""

import asyncio
import contextlib
import os
import secrets
import ssl
from collections.abc import Callable
from typing import Any

import psycopg
import structlog
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import OperationalError

from runwatch.shared.errors import SetupError
from runwatch_server.drivers import postgres_url
from runwatch_server.drivers.postgres_pipeline import TimedConnection
from runwatch_server.drivers.postgres_session import APPLICATION, FLUSH_COMMIT, PostgresSession
from runwatch_server.settings import Tuning
from runwatch_server.sql.database import Database, driver_text
from runwatch_server.sql.session import Session

_log = structlog.get_logger()

_SCHEMA_LOCK = int.from_bytes(b"runwatch")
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
# A migration may be long, and so may the wait for another server's. Under another name, its
# session is not taken for a frozen server's.
_LOCK_SCHEMA = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;
    SET LOCAL application_name = '{APPLICATION} migration';
    SELECT {FLUSH_COMMIT}, pg_advisory_xact_lock({_SCHEMA_LOCK})
"""


class Postgres(Database):
    shared = True

    def __init__(self, url: str, tuning: Tuning) -> None:
        self._tuning = tuning
        given = postgres_url.read_url(url)
        self.label = postgres_url.describe(given)
        self._options: dict[str, Any] = _CONNECTION_DEFAULTS | given
        self._options.update(application_name=APPLICATION, client_encoding="utf8")
        if given.get("sslrootcert", os.environ.get("PGSSLROOTCERT")) == "system":
            _share_system_certificates()
        self.engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._server_id = secrets.token_hex(8)

    def session(self, connection: Connection) -> Session:
        return PostgresSession(connection, self._server_id, self._tuning)

    def lock_schema(self, connection: Connection) -> None:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise SetupError(
                f"{self.label} has the encoding {encoding}, which cannot hold every name; "
                "create it with ENCODING 'UTF8'"
            )
        connection.exec_driver_sql(_LOCK_SCHEMA)

    def lock_tables(self, connection: Connection, names: list[str]) -> None:
        connection.exec_driver_sql("SAVEPOINT unlocked")
        while True:
            try:
                connection.exec_driver_sql(f"LOCK TABLE {', '.join(names)}")
                return
            except OperationalError as error:
                # A running server's read may hold one of the tables, and wait for another.
                if not isinstance(error.orig, psycopg.errors.DeadlockDetected):
                    raise
                connection.exec_driver_sql("ROLLBACK TO unlocked")

    def reserve(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    async def attend_to_replicas(self, on_commit: Callable[[], None]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._listen(on_commit))
            group.create_task(_cut_silent_connections(self._tuning.silent_database_seconds))

    def _connect(self) -> TimedConnection:
        connection = TimedConnection.connect(prepare_threshold=None, **self._options)
        # A pooler may lend it a session that listens, and psycopg hoards what no handler takes.
        connection.add_notify_handler(lambda _: None)
        return connection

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
        """Whether a pooler stands between. It would keep a LISTEN, and warn at every commit."""
        async with await self._connect_for_listening() as other:
            # Several rounds, since a busy pool may by chance keep the two apart once.
            sessions = [
                await (await asked.execute("SELECT pg_backend_pid()")).fetchone()
                for asked in (connection, other) * 10
            ]
        return sessions[0] == sessions[1] or sessions != sessions[:2] * 10


def _share_system_certificates() -> None:
    """psycopg's binary wheel has an OpenSSL of its own, which looks in the wrong place."""
    if found := ssl.get_default_verify_paths().cafile:
        os.environ.setdefault("SSL_CERT_FILE", found)


async def _cut_silent_connections(seconds: float) -> None:
    """Cuts connections that do not answer. A stuck proxy still acknowledges TCP keepalives."""
    while True:
        await asyncio.sleep(1)
        for connection in TimedConnection.waiting_longer_than(seconds):
            _log.warning("gave up on a database connection that does not answer")
            connection.cut()
