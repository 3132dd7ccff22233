"""Create long-running work, report on it, and wait for it without polling."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from runwatch._api.asyncio.claim import AsyncClaim
from runwatch._api.asyncio.reporter import AsyncReporter
from runwatch._api.blocking.claim import Claim
from runwatch._api.blocking.reporter import Reporter
from runwatch._api.client import AsyncClient, Client
from runwatch._api.current_job import CurrentJob, current
from runwatch._api.specs import Spec
from runwatch._api.workers import AsyncWorker, Worker
from runwatch._models.accounting import Account, Entry, Price, PurgeResult, Usage, UsageRow
from runwatch._models.comparison import Comparison, MetricSummary
from runwatch._models.filter import Filter
from runwatch._models.generation import (
    Balance,
    FailedImage,
    Generation,
    GenerationSpec,
    Image,
    ImageProgress,
    IsolatedReference,
    Lineage,
    OutputContract,
    Settlement,
)
from runwatch._models.operation import Event, Group, Kind, Operation, Outcome, State
from runwatch._models.output import Chunk, Point, Series
from runwatch._models.parts import (
    Approval,
    Artifact,
    Attempt,
    Blocker,
    CancelDetail,
    Failure,
    GroupLimits,
    Holder,
    Job,
    Machine,
    Policy,
    Progress,
    Run,
    Scope,
    Tree,
)
from runwatch._models.webhooks import Delivery, Webhook, WebhookGap
from runwatch._models.work_errors import (
    Cancelled,
    Failed,
    NotDone,
    ResultMismatch,
    Retryable,
    Stopped,
    StopReason,
    TimedOut,
    Unsuccessful,
)
from runwatch._models.workers import ListedWorker
from runwatch._output.log_handler import LogHandler
from runwatch.shared.errors import (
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

__all__ = [
    "Account",
    "AlreadyDone",
    "Approval",
    "Artifact",
    "AsyncClaim",
    "AsyncClient",
    "AsyncReporter",
    "AsyncWorker",
    "Attempt",
    "BadToken",
    "Balance",
    "Blocker",
    "CallError",
    "CancelDetail",
    "Cancelled",
    "Chunk",
    "Claim",
    "ClaimLost",
    "ClaimRequired",
    "Client",
    "Comparison",
    "CurrentJob",
    "Delivery",
    "Entry",
    "Error",
    "Event",
    "Failed",
    "FailedImage",
    "Failure",
    "Filter",
    "Generation",
    "GenerationSpec",
    "Group",
    "GroupLimits",
    "Holder",
    "IdTaken",
    "Image",
    "ImageProgress",
    "InsufficientCredits",
    "InvalidField",
    "IsolatedReference",
    "Job",
    "Kind",
    "LimitExceeded",
    "Lineage",
    "ListedWorker",
    "LogHandler",
    "LogReplaced",
    "Machine",
    "MetricSummary",
    "NotAllowed",
    "NotDone",
    "NotFound",
    "Operation",
    "Outcome",
    "OutputContract",
    "Overloaded",
    "Point",
    "Policy",
    "Price",
    "Progress",
    "PurgeResult",
    "Reporter",
    "RequestIdReused",
    "ResultMismatch",
    "Retryable",
    "RevisionAhead",
    "RevisionCompacted",
    "Run",
    "Scope",
    "Series",
    "Settlement",
    "ShuttingDown",
    "Spec",
    "State",
    "StopReason",
    "Stopped",
    "StoreUnavailable",
    "TimedOut",
    "Tree",
    "Unreachable",
    "Unsuccessful",
    "Usage",
    "UsageRow",
    "Webhook",
    "WebhookGap",
    "Worker",
    "WrongState",
    "current",
]

if TYPE_CHECKING:
    from runwatch import celery as celery
else:

    def __getattr__(name):
        # Only programs that use Celery have it, so it is imported on first use.
        if name == "celery":
            return _import_module("runwatch.celery")
        raise AttributeError(f"module 'runwatch' has no attribute {name!r}")
