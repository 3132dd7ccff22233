"""SQLite: one server for each file."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock
from sqlalchemy import URL, Connection, NullPool, create_engine, event

from runwatch._errors import SetupError
from runwatch_server.store.counter import Counter, Reading
from runwatch_server.store.database import Database
from runwatch_server.store.prepared import Bulk, Parameters
from runwatch_server.store.session import Answer, Session
from runwatch_server.store.tables import VERSION_TABLE

_COUNTER = f"SELECT {', '.join(Counter._fields)}, version_num FROM counter, {VERSION_TABLE}"
_BUSY_SECONDS = 60


class _SqliteSession(Session):
    """Runs each statement at once, since there are no round trips to save."""

    def send(self, sql: str, parameters: Parameters | None = None) -> Answer:
        try:
            # Reading to the end releases the statement's snapshot.
            return Answer(self, self._driver.execute(sql, parameters or ()).fetchall())
        except sqlite3.Error as error:
            raise self._translated(error) from None

    def write_many(self, statement: Bulk, rows: Sequence[Parameters]) -> None:
        try:
            if rows:
                self._driver.executemany(statement.sql(self.dialect), rows)
        except sqlite3.Error as error:
            raise self._translated(error) from None

    def sync(self) -> None:
        pass

    def read_counter(self) -> Reading:
        return Reading.of((*self.send(_COUNTER).rows[0], 0, time.time_ns() // 1000))

    def lock_counter(self, prefetch: Callable[[], object] = lambda: None) -> Reading:
        self.send("BEGIN IMMEDIATE")
        prefetch()
        return self.read_counter()

    def commit(self, *, announce: bool = False) -> None:
        self.send("COMMIT")

    def erase_old_pages(self) -> None:
        # Writes wait while this does, so it gives up soon if a backup is reading the log.
        self.send("PRAGMA busy_timeout=250")
        try:
            self.send("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self.send(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")

    def begin_snapshot(self) -> None:
        self.send("BEGIN")


class Sqlite(Database):
    shared = False

    def __init__(self, path: Path, *, create: bool) -> None:
        self.path = path.expanduser().resolve()
        self.label = str(self.path)
        if not self.path.exists():
            if not create:
                raise SetupError(f"there is no database at {self.label}; check --db")
            # It holds claim tokens and the key that signs receipts.
            with _explained(f"cannot make {self.label}"):
                self.path.touch(mode=0o600)
        self.engine = create_engine(
            URL.create("sqlite", database=self.label),
            isolation_level="AUTOCOMMIT",
            paramstyle="named",
            hide_parameters=True,
            poolclass=NullPool,
            connect_args={"timeout": _BUSY_SECONDS},
        )
        event.listen(self.engine, "connect", _configure)

    def session(self, connection: Connection) -> Session:
        return _SqliteSession(connection)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def lock_tables(self, connection: Connection, names: list[str]) -> None:
        """Does nothing, since a write transaction holds the whole file."""

    @contextlib.contextmanager
    def reserve(self) -> Iterator[None]:
        lock = filelock.FileLock(f"{self.path}.lock", blocking=False)
        with _explained(f"cannot lock {self.label}"):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise SetupError(
                    f"{self.label} is in use by another server; stop that one, "
                    "or use PostgreSQL to run several"
                ) from None
        try:
            yield
        finally:
            lock.release()

    async def attend_to_replicas(self, on_commit: Callable[[], None]) -> None:
        """Returns at once, since a file has one server."""

    def copy_to(self, target: Path) -> None:
        """Copies the file in one read transaction, which is consistent and blocks no writer."""
        if target.exists():
            raise SetupError(f"{target} exists; name a new file")
        partial = target.with_name(f"{target.name}.partial")
        with _explained(f"cannot write {target}"), self.for_operator() as connection:
            partial.unlink(missing_ok=True)
            partial.touch(mode=0o600)
            try:
                connection.exec_driver_sql("VACUUM INTO :target", {"target": str(partial)})
                # An older SQLite does not flush the copy.
                with partial.open("rb+") as copy:
                    os.fsync(copy.fileno())
                partial.rename(target)
            finally:
                partial.unlink(missing_ok=True)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    _switch_to_wal(connection)
    connection.execute("PRAGMA synchronous=FULL")
    # On macOS, a plain fsync leaves the data in the drive's cache.
    connection.execute("PRAGMA fullfsync=ON")
    # A purged customer must not linger in free pages. Some builds have this off.
    connection.execute("PRAGMA secure_delete=ON")
    connection.execute("PRAGMA cache_size=-32768")
    # Reports rewrite the same pages, and a checkpoint copies each once however often it changed.
    connection.execute("PRAGMA wal_autocheckpoint=8000")


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """Retries, since this statement ignores the busy timeout if two processes make the file."""
    give_up_at = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up_at:
                raise
        time.sleep(0.01)


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"{what}: {error.strerror}") from None
