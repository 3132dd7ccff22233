"""What the store needs from a database, whichever kind it is."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from runwatch_server.problems import SetupError


class Counter(NamedTuple):
    revision: int
    floor: int
    log_id: str
    alive_at: int
    outage_ended_at: int


class Database(ABC):
    # In autocommit: a read is one statement, and a write begins its own transaction.
    engine: Engine
    # For messages. It never holds a password.
    label: str
    # Other servers may use it too, and a query crosses a network.
    shared: bool

    @abstractmethod
    def lock_counter(self, connection: Connection) -> tuple[Counter, int]:
        """Begins a write transaction. Gives the counter, and the time once it was locked."""

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Begins a transaction in which no one else migrates."""

    @abstractmethod
    def commit(self, connection: Connection, *, announce: bool = False) -> None:
        """With `announce`, other servers are told that the log has grown."""

    @abstractmethod
    def reserve(self) -> contextlib.AbstractContextManager[object]:
        """Held by a server for as long as it runs."""

    @abstractmethod
    async def attend_to_replicas(self, on_commit: Callable[[], None]) -> None:
        """Calls `on_commit` when another server may have committed. Runs until cancelled."""

    @contextlib.contextmanager
    def for_operator(self) -> Iterator[Connection]:
        """A connection for a command, whose failure is one line and no traceback."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise SetupError(f"cannot use {self.label}: {driver_text(error)}") from None


def driver_text(error: Exception) -> str:
    """The first line only: later ones may quote a statement's values."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]
