"""A database connection that runs prepared statements, in as few round trips as it can."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from runwatch_server.sql.counter import Head, Reading
from runwatch_server.sql.futures import unavailable
from runwatch_server.sql.prepared import Bulk, Parameters, Prepared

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
        values: list[Any] = json.loads(self.scalar)
        return values


class Session(ABC):
    """Statements take effect in order, but may wait to be sent until an answer is needed.

    They go straight to the driver, since SQLAlchemy's work on each call would outweigh most.
    """

    def __init__(self, connection: Connection) -> None:
        self.dialect = connection.dialect
        # The latest lock was won by ending the session of a frozen server.
        self.ended_holder = False
        self._connection = connection
        self._driver: Any = connection.connection.driver_connection

    @property
    def connection(self) -> Connection:
        """SQLAlchemy's connection, for statements that are too rare to prepare."""
        self.sync()
        return self._connection

    def ask(self, statement: Prepared, /, **parameters: Any) -> Answer:
        return self.send(*statement.bind(self.dialect, parameters))

    def read(self, statement: Prepared, /, **parameters: Any) -> Rows:
        return self.ask(statement, **parameters).rows

    def write(self, statement: Prepared, /, **parameters: Any) -> None:
        self.ask(statement, **parameters)

    @abstractmethod
    def write_many(self, statement: Bulk, rows: Sequence[Parameters]) -> None: ...

    @abstractmethod
    def send(self, sql: str, parameters: Parameters | None = None) -> Answer: ...

    @abstractmethod
    def sync(self) -> None:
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
        try:
            self._driver.rollback()
        except self._driver.Error as error:
            raise self._translated(error) from None

    def close(self) -> None:
        """Drops the connection, which rolls back whatever it had begun."""
        self._connection.invalidate()
        self._connection.close()

    def _translated(self, error: Exception) -> Exception:
        root = self.dialect.loaded_dbapi.Error
        return DBAPIError.instance(None, None, error.with_traceback(None), root)
