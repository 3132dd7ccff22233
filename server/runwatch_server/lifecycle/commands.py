"""The commands that change an operation, and the transition that each results in."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from google.protobuf.struct_pb2 import Value

from runwatch.v1.event_pb2 import Cause
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.run_pb2 import Decision
from runwatch.v1.update_pb2 import Update
from runwatch_server.common.access import SERVER, Actor
from runwatch_server.common.record_pb2 import Record

# Turns the claims of an image's receipt into a signed token.
Signer = Callable[[dict[str, str | int]], str]


@dataclass(slots=True)
class TakeClaim:
    # The unguessable beginning of the claim's token.
    nonce: str
    worker: str
    lease: int
    confirm: bool = False
    # These are as in StoredClaim.
    listed_as: int = 0
    session: int = 0
    call: int = 0
    by_create: bool = False


@dataclass(slots=True)
class Heartbeat:
    token: str


@dataclass(slots=True)
class Reassign:
    """Moves a claim to another session and worker, where 0 is none. It is never handed back."""

    session: int
    worker: int


@dataclass(slots=True)
class Extend:
    """Lets a lease last longer, although its holder has not been heard from."""

    until: int


@dataclass(slots=True)
class HandBack:
    """Ends a claim that never reached its worker."""


@dataclass(slots=True)
class Report:
    updates: Sequence[Update]
    sign: Signer
    token: str = ""
    attempt: int = 0
    force: bool = False
    reserve: bool = False
    # Added to a time in an update, it gives stored time.
    clock_offset: int = 0


@dataclass(slots=True)
class NoteOutput:
    """Counts output as activity."""


@dataclass(slots=True)
class Cancel:
    reason: str = ""
    actor: Actor = SERVER


@dataclass(slots=True)
class Decide:
    key: str
    decision: Decision.ValueType
    comment: str = ""
    actor: Actor = SERVER


@dataclass(slots=True)
class Timer:
    """Acts on the earliest deadline, which must be due."""

    outage_ended_at: int = 0
    # When the latest slow commit began and ended. Servers were up meanwhile.
    slow_commit: tuple[int, int] = (0, 0)
    # A limit keeps the work from being claimed.
    blocked: bool = False
    # Whether any of its descendants is unfinished, and when the last of them ended.
    unfinished_below: bool = False
    last_ended_below: int = 0


@dataclass(slots=True)
class Reserve:
    """Keeps queued work for one worker. Without a lease, it renews the reservation."""

    worker: str = ""
    lease: int = 0


@dataclass(slots=True)
class EndAtBudget:
    """Fails active work as of the time at which one of its owners reached its budget."""

    at: int
    failure: Failure


@dataclass(slots=True)
class Supersede:
    rerun_id: str


@dataclass(slots=True)
class OriginalStopped:
    """Tells a rerun that its original has wound down, and what that saved last."""

    checkpoint: Value | None
    checkpoint_digest: bytes


@dataclass(slots=True)
class Refund:
    # None means all that is left.
    points: int | None
    reason: str = ""


@dataclass(slots=True)
class Adjust:
    dollars: int
    reason: str = ""


Command = (
    Refund
    | Adjust
    | TakeClaim
    | Heartbeat
    | Reassign
    | Extend
    | HandBack
    | Report
    | NoteOutput
    | Cancel
    | Decide
    | Timer
    | Reserve
    | EndAtBudget
    | Supersede
    | OriginalStopped
)


@dataclass(frozen=True, slots=True)
class PriceTerms:
    """What the price list may do to a new generation task."""

    # The caller left these out, so its spec has only defaults for them.
    default_price: bool = False
    default_estimate: bool = False


@dataclass(slots=True)
class Transition:
    # The very record that was passed in, if nothing changed.
    record: Record
    # The cause of the one event to log. CAUSE_UNSPECIFIED: no caller-visible change, no event.
    cause: Cause.ValueType
    # Millionths of a point to take from its balance; negative for a refund.
    points: int = 0
    checkpoint: Value | None = None
    # When the change took effect, if that was before now, as with a timer that fires late.
    at: int | None = None
    # The names of a report's updates.
    updates: Set[str] = frozenset()
    # The keys under which it has reported spend.
    spend_keys: Set[str] = frozenset()
    # The report came after its claim, its attempt or the work was over.
    late: bool = False
    # The command came from the claim that held the operation.
    by_holder: bool = False
    reason: str = ""
    # Only a create has these.
    price_terms: PriceTerms = PriceTerms()
