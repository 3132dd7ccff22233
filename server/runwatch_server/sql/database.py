"""What the store needs from a database, whichever kind it is."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from sqlalchemy import Connection, Engine, select
from sqlalchemy.exc import DBAPIError

from runwatch.shared.errors import SetupError
from runwatch_server.sql.schema import counter
from runwatch_server.sql.session import Session

# Each server commits at least this often, so that a longer gap shows an outage.
PULSE_SECONDS = 0.5


class Database(ABC):
    # It is in autocommit, so a session begins its own transactions.
    engine: Engine
    # Names the database in messages. It never holds a password.
    label: str
    # Other servers may use it too, and a query crosses a network.
    shared: bool
    # Rises when the open connections are in doubt, so that their threads make new ones.
    generation = 0
    # Space is short, so writes that must go on are kept apart from those that may be refused.
    short_of_space = False

    @abstractmethod
    def session(self, connection: Connection) -> Session: ...

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Begins a transaction in which no one else migrates."""

    @abstractmethod
    def reserve(self) -> contextlib.AbstractContextManager[object]:
        """Returns what a server holds for as long as it runs."""

    # A SQLite file has one server and one lock, so these two do nothing there.

    def lock_tables(self, connection: Connection, names: list[str]) -> None:  # noqa: B027
        """Keeps running servers away from these tables until the transaction ends."""

    async def attend_to_replicas(self, on_commit: Callable[[], None]) -> None:  # noqa: B027
        """Calls `on_commit` when another server may have committed. Runs until cancelled."""

    # PostgreSQL looks after its own files, so these six do nothing there.

    def take_over(self) -> None:  # noqa: B027
        """Readies the migrated database for the server that has reserved it."""

    def maintain_files(self, session: Session) -> None:  # noqa: B027
        """Does what the files need from time to time."""

    def erase_old_pages(self, session: Session) -> None:  # noqa: B027
        """Clears deleted rows from the files, now or as soon as no reader needs them."""

    def ration_space(self, session: Session, *, essential: bool) -> int | None:
        """Limits how far the next transaction may grow the database.

        If space is short, it returns about how many bytes that transaction should change at most.
        """
        return None

    def lacks_space(self, error: Exception) -> bool:
        return False

    def make_room(self) -> None:  # noqa: B027
        """Frees what it can for another try of a write that lacked space."""

    def has_pulse(self) -> bool:
        """Whether a server is alive. A recent commit may be that of one that has just died."""
        give_up_at = time.monotonic() + 2 * PULSE_SECONDS
        with self.for_operator() as connection:
            # Every format has this column.
            query = select(counter.c.alive_at)
            first = connection.scalar(query)
            while first and time.monotonic() < give_up_at:
                time.sleep(0.05)
                if connection.scalar(query) != first:
                    return True
        return False

    @contextlib.contextmanager
    def for_operator(self) -> Iterator[Connection]:
        """A connection for a command, whose failure is one line and no traceback."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise SetupError(f"cannot use {self.label}: {driver_text(error)}") from None


class ThreadSession:
    """One thread's session, which is made on first use and again once it is in doubt."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._session: Session | None = None
        self._generation = 0

    def get(self) -> Session:
        if self._generation != self._database.generation:
            self.close()
        if self._session is None:
            self._generation = self._database.generation
            self._session = self._database.session(self._database.engine.connect())
        return self._session

    def distrust_all(self) -> None:
        """Has every thread reconnect, since what broke this connection may have hit theirs."""
        if self._session is not None and self._generation == self._database.generation:
            self._database.generation += 1
        self.close()

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None


def driver_text(error: Exception) -> str:
    """The driver's first line, or each host's cause. Other lines may quote a statement's values."""
    first, *rest = str(getattr(error, "orig", error)).strip().splitlines() or [""]
    if any(line.startswith("Multiple connection attempts failed") for line in rest):
        return "; ".join(line.removeprefix("- ") for line in rest if line.startswith("- host"))
    return first
