"""Create long-running work, report on it, and wait for it without polling."""

from runwatch._client import AsyncClient, Client
from runwatch._endings import Cancelled, Failed, NotDone, Retryable, Stopped, TimedOut, Unsuccessful
from runwatch._errors import (
    AlreadyDone,
    BadToken,
    CallError,
    ClaimLost,
    ClaimRequired,
    Error,
    IdTaken,
    InsufficientCredits,
    InvalidField,
    LimitExceeded,
    LogReplaced,
    NotAllowed,
    NotFound,
    Overloaded,
    RequestIdReused,
    RevisionAhead,
    RevisionCompacted,
    ShuttingDown,
    StoreUnavailable,
    Unreachable,
    WrongState,
)
from runwatch._snapshots.generation import Balance, FailedImage, Image
from runwatch._snapshots.operation import Event, Group, Operation, Outcome
from runwatch._snapshots.parts import Policy
from runwatch._specs import Spec
from runwatch._work.claim import AsyncClaim, Claim
from runwatch._work.reporter import AsyncReporter, Reporter
from runwatch._work.workers import AsyncWorker, Worker

__all__ = [
    "AlreadyDone",
    "AsyncClaim",
    "AsyncClient",
    "AsyncReporter",
    "AsyncWorker",
    "BadToken",
    "Balance",
    "CallError",
    "Cancelled",
    "Claim",
    "ClaimLost",
    "ClaimRequired",
    "Client",
    "Error",
    "Event",
    "Failed",
    "FailedImage",
    "Group",
    "IdTaken",
    "Image",
    "InsufficientCredits",
    "InvalidField",
    "LimitExceeded",
    "LogReplaced",
    "NotAllowed",
    "NotDone",
    "NotFound",
    "Operation",
    "Outcome",
    "Overloaded",
    "Policy",
    "Reporter",
    "RequestIdReused",
    "Retryable",
    "RevisionAhead",
    "RevisionCompacted",
    "ShuttingDown",
    "Spec",
    "Stopped",
    "StoreUnavailable",
    "TimedOut",
    "Unreachable",
    "Unsuccessful",
    "Worker",
    "WrongState",
]
