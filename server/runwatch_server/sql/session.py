"""A database connection that runs prepared statements, in as few round trips as it can."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from typing import Any

import msgspec
from sqlalchemy import Connection, Table
from sqlalchemy.exc import DBAPIError

from runwatch.shared.errors import StoreUnavailable
from runwatch_server.sql.counter import Head, Reading
from runwatch_server.sql.prepared import Bulk, Parameters, Prepared, insert_into

Rows = list[tuple[Any, ...]]


class Answer:
    """The rows of a query, which may not have been sent yet. Reading them sends it."""

    __slots__ = ("_rows", "_session")

    def __init__(self, session: "Session", rows: Rows | None = None) -> None:
        self._session, self._rows = session, rows

    def set(self, rows: Rows) -> None:
        self._rows = rows

    @property
    def rows(self) -> Rows:
        if self._rows is None:
            self._session.sync()
        assert self._rows is not None
        return self._rows

    @property
    def scalar(self) -> Any:
        return self.rows[0][0] if self.rows else None

    @property
    def collected(self) -> list[Any]:
        """The values of a query that selects `collect(...)`."""
        values: list[Any] = msgspec.json.decode(self.scalar)
        return values


class Session(ABC):
    """Statements take effect in order, but may wait to be sent until an answer is needed.

    They go straight to the driver, since SQLAlchemy's work on each call would outweigh most.

    A writer gathers its changes, through `insert` and `defer`, so that they take few statements.
    The session flushes them before any statement that names their table, so no query misses one.
    """

    def __init__(self, connection: Connection) -> None:
        self.dialect = connection.dialect
        # The latest lock was won by ending the session of a frozen server.
        self.ended_holder = False
        self._connection = connection
        self._driver: Any = connection.connection.driver_connection
        self._inserts: defaultdict[Table, list[Parameters]] = defaultdict(list)
        self._deferred: dict[Callable[[], None], tuple[Table, ...]] = {}

    @property
    def connection(self) -> Connection:
        """SQLAlchemy's connection, for statements too rare to prepare. It flushes nothing."""
        self.sync()
        return self._connection

    def ask(self, statement: Prepared, /, **parameters: Any) -> Answer:
        if self._deferred or self._inserts:
            self._flush_tables(statement.tables)
        return self.send(*statement.bind(self.dialect, parameters))

    def load(self, statement: Prepared, /, **parameters: Any) -> Answer:
        """Asks for rows that the caller does not hold yet, so that no flush could change them."""
        return self.send(*statement.bind(self.dialect, parameters))

    def read(self, statement: Prepared, /, **parameters: Any) -> Rows:
        return self.ask(statement, **parameters).rows

    def write(self, statement: Prepared, /, **parameters: Any) -> None:
        self.ask(statement, **parameters)

    def insert(self, table: Table, row: Parameters) -> None:
        self._inserts[table].append(row)

    def defer(self, flush: Callable[[], None], *tables: Table) -> None:
        """Has `flush` called once, before the next statement that names one of these tables."""
        self._deferred[flush] = tables

    def flush(self) -> None:
        """Writes all that has been gathered. `commit` does not, so call this before it."""
        while self._deferred:
            del self._deferred[flush := next(iter(self._deferred))]
            flush()
        self._flush_tables(self._inserts.keys())

    @abstractmethod
    def write_many(self, statement: Bulk, rows: Sequence[Parameters]) -> None:
        """Flushes nothing first, so the rows must be the caller's own or have just been read."""

    @abstractmethod
    def send(self, sql: str, parameters: Parameters | None = None) -> Answer: ...

    def sync(self) -> None:  # noqa: B027
        """Sends what is waiting, and receives its answers."""

    @abstractmethod
    def read_counter(self) -> Reading: ...

    @abstractmethod
    def lock_counter(self, prefetch: Callable[[], object] = lambda: None) -> Reading:
        """Begins a write transaction, and reads the counter once it is locked.

        What `prefetch` asks is answered after the lock, in the same round trip.
        """

    @abstractmethod
    def commit(self, *, announce: bool = False) -> None:
        """Commits. With `announce`, other servers are told that there is something new."""

    @abstractmethod
    def begin_snapshot(self) -> None:
        """Has the reads until `rollback` see the database as of one moment."""

    @property
    def demoted(self) -> bool:
        """Whether the database has said that it takes no more writes, as after a switchover."""
        return False

    def read_head(self) -> Head:
        """Refuses for the moment in which a jump of revisions is due and not yet committed."""
        reading = self.read_counter()
        if reading.moved:
            raise unavailable()
        return reading.stored.head

    def rollback(self) -> None:
        self._discard()
        try:
            self._driver.rollback()
        except self._driver.Error as error:
            raise self._translated(error) from None

    def close(self) -> None:
        """Drops the connection, which rolls back whatever it had begun."""
        self._discard()
        self._connection.invalidate()
        self._connection.close()

    def _flush_tables(self, tables: Set[object]) -> None:
        # One flush may cause another through its own statements, so each is looked up again.
        for flush in [one for one, to in self._deferred.items() if not tables.isdisjoint(to)]:
            if flush in self._deferred:
                del self._deferred[flush]
                flush()
        for table in [table for table in self._inserts if table in tables]:
            self.write_many(insert_into(table), self._inserts.pop(table))

    def _discard(self) -> None:
        self._inserts.clear()
        self._deferred.clear()

    def _translated(self, error: Exception) -> Exception:
        root = self.dialect.loaded_dbapi.Error
        return DBAPIError.instance(None, None, error.with_traceback(None), root)


def unavailable() -> StoreUnavailable:
    """The refusal for any failure of the database. The driver's words go to the log alone."""
    return StoreUnavailable(
        "the server cannot use its database; try again, with the same request_id"
    )
