"""Operations, and what the server says about them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

from runwatch._snapshots import fields, parts
from runwatch._snapshots.fields import Field, Snapshot
from runwatch._snapshots.generation import Generation
from runwatch._values import Words, from_json
from runwatch.v1 import event_pb2, operation_pb2, status_service_pb2, worker_service_pb2

Kind = Literal["run", "job", "generation"]
State = Literal[
    "queued",
    "starting",
    "running",
    "awaiting_approval",
    "succeeded",
    "failed",
    "cancelled",
    "timed_out",
]

KINDS = Words(operation_pb2.Kind)
STATES = Words(operation_pb2.State)
QUEUE_REASONS = Words(operation_pb2.QueueReason)


def _mapping(items: Mapping[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType(dict(sorted(items.items())))


class Operation(Snapshot[operation_pb2.Operation]):
    """A run, a job or a generation task, as it stood at one moment."""

    _summary = ("id", "kind", "name", "state", "cost_usd")

    id = fields.text()
    kind: Field[Kind] = Field(KINDS.word)
    state: Field[State] = Field(STATES.word)
    done = fields.flag()
    revision = fields.integer()
    scope = Field(parts.Scope)
    name = fields.text()
    group_id = fields.text()
    tags: Field[Mapping[str, str]] = Field(_mapping)
    input: Field[Any] = Field(from_json)
    policy = Field(parts.Policy._of)
    created_at = fields.time()
    started_at = fields.optional_time()
    ended_at = fields.optional_time()
    updated_at = fields.time()
    state_changed_at = fields.time()
    ended_revision = fields.integer()
    attempt = fields.integer()
    attempts = fields.many(parts.Attempt)
    queue_reason: Field[str | None] = Field(QUEUE_REASONS.word)
    next_attempt_at = fields.optional_time()
    progress = fields.optional(parts.Progress)
    result: Field[Any] = Field(from_json)
    artifacts = fields.many(parts.Artifact)
    cost_usd = fields.money()
    failure = fields.optional(parts.Failure)
    cancel_requested = fields.flag()
    cancel_detail = fields.optional(parts.CancelDetail)
    holder = fields.optional(parts.Holder)
    run = fields.optional(parts.Run)
    job = fields.optional(parts.Job)
    generation = fields.optional(Generation)


class Event(Snapshot[event_pb2.Event]):
    """One change, with the operation as it then stood."""

    _summary = ("revision", "cause", "operation")

    revision = fields.integer()
    cause: Field[str] = Field(Words(event_pb2.Cause).word)
    operation = Field(Operation)
    previous_state: Field[State | None] = Field(STATES.word)
    actor = fields.text()

    def __init__(self, proto: event_pb2.Event, cursor: str = "") -> None:
        vars(self).update(_message=proto, _cursor=cursor)

    @property
    def cursor(self) -> str:
        """For `watch(after=...)`, to go on after this event. Only a watch's events have one."""
        return str(vars(self)["_cursor"])


class Group(Snapshot[status_service_pb2.Group]):
    """The operations that share a group id, counted by state."""

    _summary = ("group_id", "done", "total", "cost_usd")

    group_id = fields.text()
    done = fields.flag()
    total = fields.integer()
    counts: Field[Mapping[str, int]] = Field(_mapping)
    cost_usd = fields.money()
    net_charged_points = fields.money()


class Outcome(Snapshot[worker_service_pb2.ReportOutcome]):
    """Where a report left the operation."""

    _summary = ("revision", "state", "cancel_requested")

    revision = fields.integer()
    state: Field[State] = Field(STATES.word)
    cancel_requested = fields.flag()
