"""SQLite: one server for each file."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock
from sqlalchemy import URL, Connection, NullPool, create_engine, event, select
from sqlalchemy.exc import OperationalError

from runwatch.shared.errors import SetupError
from runwatch_server.drivers.sqlite_origin import note_commit, read_origin
from runwatch_server.drivers.sqlite_spare import Spare, file_limit
from runwatch_server.sql.counter import Counter, Reading
from runwatch_server.sql.database import Database
from runwatch_server.sql.prepared import Bulk, Parameters
from runwatch_server.sql.schema import VERSION_TABLE, counter
from runwatch_server.sql.session import Answer, Session

_COUNTER = f"SELECT {', '.join(Counter._fields)}, version_num FROM counter, {VERSION_TABLE}"
_BUSY_SECONDS = 60
_PAGE_BYTES = 4096
_MOST_PAGES = 2**32 - 2
_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


class _SqliteSession(Session):
    """Runs each statement at once, since there are no round trips to save."""

    def __init__(self, connection: Connection, origin: int) -> None:
        super().__init__(connection)
        # The most pages that the file may have, and that the log may have before a checkpoint.
        self.limits = (0, 0)
        self._origin = origin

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

    def read_counter(self) -> Reading:
        return Reading.of((*self.send(_COUNTER).rows[0], self._origin, time.time_ns() // 1000))

    def lock_counter(self, prefetch: Callable[[], object] = lambda: None) -> Reading:
        self.send("BEGIN IMMEDIATE")
        prefetch()
        return self.read_counter()

    def commit(self, *, announce: bool = False) -> None:
        self.send("COMMIT")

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
            with explained(f"cannot make {self.label}"):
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
        # Only a server has one, so an operator's command takes no part in noticing a restore.
        self._origin = 0
        self._spare = Spare(self.path)
        # SQLite refuses a second checkpoint at once, where a full disk must wait for the first.
        self._checkpointing = threading.Lock()
        self._limits = _MOST_PAGES, 8000
        # A purge may have been cut short before its bytes were gone.
        self._has_old_pages = True

    def session(self, connection: Connection) -> Session:
        return _SqliteSession(connection, self._origin)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextlib.contextmanager
    def reserve(self) -> Iterator[None]:
        lock = filelock.FileLock(f"{self.path}.lock", blocking=False)
        with explained(f"cannot lock {self.label}"):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise SetupError(
                    f"{self.label} is in use by another server; stop that one, "
                    "or use PostgreSQL to run several"
                ) from None
        try:
            self._spare.use_if_full()
            yield
        finally:
            if self._origin:
                with contextlib.suppress(OperationalError), self.engine.connect() as connection:
                    note_commit(self.path, self.session(connection).read_counter().stored.alive_at)
            # The log's file has just gone, and another program must not get its space.
            if self._spare.in_use:
                self._spare.replenish(stopping=True)
            lock.release()

    def take_over(self) -> None:
        with self.for_operator() as connection:
            version = connection.exec_driver_sql("PRAGMA schema_version").scalar_one()
            alive_at = connection.execute(select(counter.c.alive_at)).scalar_one()
        self._origin = read_origin(self.path, version, alive_at)
        self._replenish()

    def maintain_files(self, session: Session) -> None:
        note_commit(self.path, session.read_counter().stored.alive_at)
        self._replenish()
        if self._has_old_pages:
            # This kind of checkpoint holds up no write, and shows whether a reader is in the way.
            with self._checkpointing:
                busy, logged, copied = session.send("PRAGMA wal_checkpoint(PASSIVE)").rows[0]
            if not busy and logged == copied:
                self.erase_old_pages(session)

    def erase_old_pages(self, session: Session) -> None:
        self._has_old_pages, erased = False, False
        try:
            with self._checkpointing:
                erased = _checkpoint(session, "TRUNCATE")
        finally:
            self._has_old_pages |= not erased

    def ration_space(self, session: Session, *, essential: bool) -> int | None:
        assert isinstance(session, _SqliteSession)
        pages, logged = self._limits
        if essential and self.short_of_space:
            pages = _MOST_PAGES
        if session.limits != (pages, logged):
            session.send(f"PRAGMA max_page_count={pages}")
            session.send(f"PRAGMA wal_autocheckpoint={logged}")
            session.limits = pages, logged
        return logged * _PAGE_BYTES if self._spare.in_use else None

    def lacks_space(self, error: Exception) -> bool:
        return getattr(getattr(error, "orig", None), "sqlite_errorcode", None) in _NO_SPACE

    def make_room(self) -> None:
        self._spare.use()
        self._set_limits()
        with (
            contextlib.suppress(OperationalError),
            self._checkpointing,
            self.engine.connect() as connection,
        ):
            # The log starts again from its beginning, and keeps the space that it has.
            _checkpoint(self.session(connection), "RESTART")

    def _replenish(self) -> None:
        self._spare.replenish()
        self._set_limits()

    def _set_limits(self) -> None:
        spare = self._spare.largest
        # SQLite raises a limit that is too low to the size that the file has.
        pages = 1 if self._spare.in_use else (file_limit() - spare) // _PAGE_BYTES
        # Reports rewrite the same pages, and a checkpoint copies each once however often it
        # changed, so the log is as long as the spare space allows.
        logged = spare // (8 if self._spare.in_use else 2) // _PAGE_BYTES
        self._limits = min(max(1, pages), _MOST_PAGES), max(1, logged)
        self.short_of_space = pages < _MOST_PAGES


def _configure(connection: sqlite3.Connection, _: object) -> None:
    _switch_to_wal(connection)
    connection.execute("PRAGMA synchronous=FULL")
    # On macOS, a plain fsync leaves the data in the drive's cache.
    connection.execute("PRAGMA fullfsync=ON")
    # A purged customer must not linger in free pages. Some builds have this off.
    connection.execute("PRAGMA secure_delete=ON")
    connection.execute("PRAGMA cache_size=-32768")


def _checkpoint(session: Session, mode: str) -> bool:
    """Writes wait while this does, so it gives up soon if a backup is reading the log."""
    session.send("PRAGMA busy_timeout=250")
    try:
        return not session.send(f"PRAGMA wal_checkpoint({mode})").scalar
    finally:
        session.send(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")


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
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"{what}: {error.strerror}") from None
