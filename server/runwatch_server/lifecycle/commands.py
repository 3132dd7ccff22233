"""What can be asked of an operation, and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from google.protobuf.struct_pb2 import Value

from runwatch.v1.event_pb2 import Cause
from runwatch.v1.run_pb2 import Decision
from runwatch.v1.update_pb2 import Update
from runwatch_server.record_pb2 import Record

# Turns the claims of an image's receipt into a signed token.
Signer = Callable[[dict[str, str | int]], str]


@dataclass(slots=True)
class Claim:
    token: str
    worker: str
    lease: int


@dataclass(slots=True)
class Heartbeat:
    token: str


@dataclass(slots=True)
class Report:
    updates: Sequence[Update]
    sign: Signer
    token: str = ""
    attempt: int = 0
    force: bool = False


@dataclass(slots=True)
class Cancel:
    reason: str = ""
    actor: str = ""
    on_behalf_of: str = ""


@dataclass(slots=True)
class Decide:
    key: str
    decision: Decision.ValueType
    comment: str = ""
    actor: str = ""
    on_behalf_of: str = ""


@dataclass(slots=True)
class Timer:
    """Acts on the earliest deadline, which must be due."""

    outage_ended_at: int = 0


Command = Claim | Heartbeat | Report | Cancel | Decide | Timer


@dataclass(slots=True)
class Outcome:
    # The very record that was passed in, if nothing changed.
    record: Record
    # The cause of the one event to log. CAUSE_UNSPECIFIED: no caller-visible change, no event.
    cause: Cause.ValueType
    # Millionths of a point to take from the scope's balance; negative for a refund.
    points: int = 0
    checkpoint: Value | None = None
