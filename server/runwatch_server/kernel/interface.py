"""How features join a transaction. features/registry.py lists those that do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import ColumnElement

from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server import lifecycle
from runwatch_server.common.access import Actor
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Owner, Scope, Selection
from runwatch_server.common.times import Now
from runwatch_server.kernel.gates import Blocked, Gate
from runwatch_server.kernel.log.event_log import LoggedEvent
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.sql.session import Session

if TYPE_CHECKING:
    from runwatch_server.kernel.transaction import Transaction


class Change(NamedTuple):
    """What a command did to an operation. `row.record` is the record after it."""

    row: Row
    # It is None if the operation is new.
    before: Record | None
    transition: lifecycle.Transition
    actor: Actor
    # The stored time at which it took effect, which for a late timer is in the past.
    at: int


class Creation(NamedTuple):
    """What a write wants read ahead for an operation that it may create."""

    scope: Scope
    spec: OperationSpec


class Part:
    """A feature's state within one transaction. It overrides only the hooks that it needs.

    It gathers its changes, and the session flushes them: see `Session.insert` and `defer`.
    It must not keep the transaction, whose rows are to be freed without the garbage collector.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def read_ahead(self, wanted: Sequence[object]) -> None:
        """Asks, along with the lock, for those of the writes' `wanted` that it knows."""

    def before_create(
        self, tx: "Transaction", created: lifecycle.Transition, field: str, sums: Counter[object]
    ) -> None:
        """May refuse a new operation or amend it, and must change nothing else.

        A call creates all its operations or none, so `sums` can add up what they take together.
        """

    def before_change(self, tx: "Transaction", row: Row, command: lifecycle.Command) -> None:
        """May add to a command what the rules need and only the feature has."""

    def after_change(self, tx: "Transaction", change: Change) -> None:
        """Follows a change before its event is made. A report of progress alone skips this."""

    def after_new_state(self, tx: "Transaction", row: Row, logged: LoggedEvent) -> None:
        """Follows an event that has created an operation or changed its state."""

    def after_delete(self, row: Row) -> None:
        """Follows the deletion of a finished operation, by retention or by a purge."""

    def before_commit(self, tx: "Transaction") -> None:
        """Makes its last changes, and asks for what its flush will read, to share a round trip."""

    def fire_timers(self, tx: "Transaction") -> None:
        """Acts on what has fallen due. It is called at least twice a second."""

    @classmethod
    def add_details(cls, session: Session, operations: Sequence[Operation]) -> None:
        """Adds to operations what only Get and BatchGet show."""


class Gatekeeper(Part, ABC):
    """The one part that says what holds work back. The queue and claims go by its answers."""

    def __init__(self, session: Session, tallies: Tallies) -> None:
        self._session, self._tallies = session, tallies

    @abstractmethod
    def expect(self, gates: Sequence[Gate]) -> None:
        """Asks in one query for what it needs to judge these gates."""

    @abstractmethod
    def gates_of(self, record: Record) -> list[Gate]:
        """All at which it could wait, with those that let the least through first."""

    @abstractmethod
    def is_open(self, gate: Gate, now: int) -> bool: ...

    @staticmethod
    @abstractmethod
    def has_free_slot(
        workspace: ColumnElement[str], environment: ColumnElement[str], account: ColumnElement[str]
    ) -> ColumnElement[bool]:
        """Says in SQL whether an account's gate is open, so that one query can judge many."""

    @abstractmethod
    def last_rank(self, gate: Gate) -> int:
        """The last rank that an open gate lets through."""

    @abstractmethod
    def blocker(self, record: Record, now: int) -> Blocked | None: ...

    @abstractmethod
    def freed_by(self, gates: Sequence[Gate], now: int) -> list[Gate]:
        """Follows a change at these gates, and returns others that may have opened through it."""

    @abstractmethod
    def enforce(self, tx: "Transaction", row: Row) -> bool:
        """Ends work that may not go on. It is called when a row is loaded, and after its events.

        It returns False if the commit is too full for it to find that out.
        """

    @abstractmethod
    def sweep(self, tx: "Transaction", owner: Owner) -> None:
        """Ends some of the work of an owner whose tally's deadline has come."""

    @abstractmethod
    def ask_for_waiting(self, selection: Selection) -> Callable[["Transaction"], list[int]]:
        """Asks for blocked work that a claim must attend to. What it returns gives the seqs."""

    @abstractmethod
    def attend_to(self, tx: "Transaction", seqs: Sequence[int], *, named: bool) -> int | None:
        """Hears that a claim wants this work. Returns for how long it will remember that."""

    @abstractmethod
    def after_blocked(self, tx: "Transaction", row: Row) -> None:
        """Hears that a claim has loaded this work and found it blocked."""

    @abstractmethod
    def view(self, record: Record, now: Now) -> Operation:
        """Like `lifecycle.view`, with the totals of its tree, and why queued work waits."""

    @classmethod
    @abstractmethod
    def view_all(cls, session: Session, records: Sequence[Record], now: Now) -> list[Operation]:
        """Does the same for a read, outside any transaction."""


class Parts(NamedTuple):
    """The kinds of part that every transaction has."""

    gatekeeper: type[Gatekeeper]
    others: Sequence[type[Part]]
