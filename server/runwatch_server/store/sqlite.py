"""SQLite: one server for each file."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
from sqlalchemy import URL, Connection, create_engine, event, select

from runwatch_server.problems import SetupError
from runwatch_server.store.database import Counter, Database
from runwatch_server.store.prepared import Prepared
from runwatch_server.store.tables import counter

_COUNTER = Prepared(select(*counter.c[Counter._fields]))
_BUSY_SECONDS = 60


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
            pool_size=8,
            connect_args={"timeout": _BUSY_SECONDS},
        )
        event.listen(self.engine, "connect", _configure)

    def lock_counter(self, connection: Connection) -> tuple[Counter, int]:
        self.lock_schema(connection)
        return Counter(*_COUNTER.run(connection).one()), time.time_ns() // 1000

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def commit(self, connection: Connection, *, announce: bool = False) -> None:
        connection.commit()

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
        """There are none."""

    def copy_to(self, target: Path) -> None:
        """One read transaction, so the copy is consistent and holds up no writer."""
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
    connection.execute("PRAGMA cache_size=-32768")
    # Reports rewrite the same pages, and a checkpoint copies each once however often it changed.
    connection.execute("PRAGMA wal_autocheckpoint=8000")


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """When two processes open a new file, this statement ignores the busy timeout."""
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
