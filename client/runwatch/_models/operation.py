"""Operations, and what the server says about them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal

from runwatch._models import fields, parts
from runwatch._models.fields import Field, Model
from runwatch._models.generation import Generation
from runwatch.shared.enums import CAUSES, KINDS, QUEUE_REASONS, STATES
from runwatch.shared.proto_json import from_json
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


class Operation(Model[operation_pb2.Operation]):
    """A run, a job or a generation task, as it stood at one moment."""

    _summary = ("id", "kind", "name", "state", "cost_usd")
    _changed: bool | None = None

    id = fields.text()
    kind: Field[Kind] = Field(KINDS.word)
    state: Field[State] = Field(STATES.word)
    done = fields.flag()
    revision = fields.integer()
    scope = Field(parts.Scope)
    name = fields.text()
    group_id = fields.text()
    tags: Field[Mapping[str, str]] = fields.mapping()
    input: Field[Any] = Field(from_json)
    policy = Field(parts.Policy._of)
    created_at = fields.time()
    started_at = fields.optional_time()
    ended_at = fields.optional_time()
    updated_at = fields.time()
    state_changed_at = fields.time()
    last_active_at = fields.optional_time()
    time_queued = fields.duration()
    time_running = fields.duration()
    ended_revision = fields.integer()
    attempt = fields.integer()
    attempts = fields.many(parts.Attempt)
    queue_reason: Field[str | None] = Field(QUEUE_REASONS.word)
    next_attempt_at = fields.optional_time()
    progress = fields.optional(parts.Progress)
    result: Field[Any] = Field(from_json)
    has_checkpoint = fields.flag()
    artifacts = fields.many(parts.Artifact)
    cost_usd = fields.money()
    failure = fields.optional(parts.Failure)
    cancel_requested = fields.flag()
    cancel_detail = fields.optional(parts.CancelDetail)
    holder = fields.optional(parts.Holder)
    priority = fields.integer()
    locks = fields.many(str)
    blocker = fields.optional(parts.Blocker)
    reserved_by = fields.text()
    rerun_of = fields.text()
    rerun_as = fields.text()
    account = fields.text()
    spend_usd: Field[Mapping[str, Decimal]] = fields.mapping(Decimal)
    adjustment_usd = fields.money()
    late_spend_usd = fields.money()
    winding_down_until = fields.optional_time()
    parent_id = fields.text()
    root_id = fields.text()
    tree = fields.optional(parts.Tree)
    run = fields.optional(parts.Run)
    job = fields.optional(parts.Job)
    generation = fields.optional(Generation)

    def __init__(self, proto: operation_pb2.Operation, changed: bool | None = None) -> None:
        self._message, self._changed = proto, changed

    @property
    def changed(self) -> bool | None:
        """Whether the `cancel`, `approve`, `reject` or `rerun` that returned it did anything.

        It is False if that had been done before, and None for the result of any other call.
        """
        return self._changed


class Event(Model[event_pb2.Event]):
    """One change, with the operation as it then stood.

    If it is `purged`, little is left of the operation but its id, kind, state and amounts.
    """

    _summary = ("revision", "cause", "operation")
    _extras = ("cursor",)

    revision = fields.integer()
    cause: Field[str] = Field(CAUSES.word)
    operation = Field(Operation)
    previous_state: Field[State | None] = Field(STATES.word)
    actor = fields.text()
    on_behalf_of = fields.text()
    reason = fields.text()
    purged = fields.flag()

    def __init__(self, proto: event_pb2.Event, cursor: str = "") -> None:
        self._message, self._cursor = proto, cursor

    @property
    def cursor(self) -> str:
        """What `watch(after=...)` takes to resume after this event. Only a watch gives one."""
        return self._cursor


class Group(Model[status_service_pb2.Group]):
    """The operations that share a group id, counted by state.

    The totals count deleted members too. `deleted` says how those without a rerun ended.
    """

    _summary = ("group_id", "done", "total", "cost_usd")

    group_id = fields.text()
    done = fields.flag()
    total = fields.integer()
    counts: Field[Mapping[str, int]] = fields.mapping()
    cost_usd = fields.money()
    net_charged_points = fields.money()
    limits = fields.optional(parts.GroupLimits)
    closed = fields.flag()
    superseded = fields.integer()
    active = fields.integer()
    budget_used_usd = fields.optional_money()
    budget_reached_at = fields.optional_time()
    deleted: Field[Mapping[str, int]] = fields.mapping()
    changed_by = fields.text()
    changed_on_behalf_of = fields.text()
    changed_at = fields.optional_time()


class Outcome(Model[worker_service_pb2.ReportOutcome]):
    """The revision and the state in which a report left the operation."""

    _summary = ("revision", "state", "cancel_requested")

    revision = fields.integer()
    state: Field[State] = Field(STATES.word)
    cancel_requested = fields.flag()
    notice = fields.text()
