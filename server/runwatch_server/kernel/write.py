"""What a call asks of the writer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from runwatch.v1.operation_pb2 import Operation
from runwatch_server.common.selection import Key, Scope
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.interface import Gatekeeper
from runwatch_server.sql.session import Session

if TYPE_CHECKING:
    from runwatch_server.kernel.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")


class Postponed(Exception):
    """The write has changed nothing yet, and is to be run again in the next commit."""


class ActionResult(NamedTuple):
    """What a cancel, a decision or a rerun led to."""

    operation: Operation
    # This request took effect, now or when it was first sent.
    changed: bool


class Write(ABC, Generic[T]):
    """It may be run again if its transaction is rolled back."""

    # It goes first, is never shed, and runs even if its caller has stopped waiting.
    urgent = False
    # It frees space, and so may use what is set aside for when the disk is full.
    deletes = False

    # These are read ahead, for all the writes of a transaction together, along with the lock.
    keys: Sequence[Key] = ()
    lease_keys: Sequence[Key] = ()
    request_id: RequestId | None = None
    sessions: Sequence[int] = ()
    # The scopes that it may change, beyond those of its keys.
    scopes: Sequence[Scope] = ()
    # What features should read for it. Each part picks out the types that it knows.
    wanted: Sequence[object] = ()

    @abstractmethod
    def run(self, tx: "Transaction") -> T: ...

    @property
    def commands(self) -> int:
        """Its share of a batch, roughly in operations changed."""
        return len(self.keys) + len(self.lease_keys) or 1

    @property
    def request_ids(self) -> Sequence[RequestId | None]:
        return (self.request_id,)

    def ask_ahead(self, session: Session, gatekeeper: Gatekeeper) -> bool:
        """May ask questions of its own about the queue, and returns whether it did."""
        return False


@dataclass
class _Function(Write[T]):
    work: Callable[["Transaction"], T]
    commands: int = 1
    urgent: bool = False
    deletes: bool = False

    def run(self, tx: "Transaction") -> T:
        return self.work(tx)


def as_write(
    commands: int = 1, *, urgent: bool = False, deletes: bool = False
) -> Callable[[Callable[Concatenate["Transaction", P], T]], Callable[P, Write[T]]]:
    """Makes a write of a function that needs nothing read ahead. Callers leave out its `tx`."""
    return lambda work: (
        lambda *arguments, **options: _Function(
            lambda tx: work(tx, *arguments, **options), commands, urgent, deletes
        )
    )
