"""What operations of every kind are made of, and the details of runs and jobs."""

from collections.abc import Mapping

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch._values.arguments import explained
from runwatch._values.scalars import Money, Seconds, to_duration, to_money
from runwatch.shared.enums import DECISIONS
from runwatch.v1 import failure_pb2, job_pb2, operation_pb2, run_pb2


class Policy(Model[operation_pb2.Policy]):
    """Limits that the server enforces by itself. One that is left out does not apply."""

    max_attempts = fields.integer()
    retry_delay = fields.duration()
    max_runtime = fields.duration()
    capacity_wait = fields.duration()
    budget_usd = fields.optional_money()
    cancel_grace = fields.duration()
    timeout = fields.duration()
    stall_timeout = fields.duration()

    @explained
    def __init__(
        self,
        *,
        max_attempts: int | None = None,
        retry_delay: Seconds | None = None,
        max_runtime: Seconds | None = None,
        capacity_wait: Seconds | None = None,
        budget_usd: Money | None = None,
        cancel_grace: Seconds | None = None,
        timeout: Seconds | None = None,
        stall_timeout: Seconds | None = None,
    ) -> None:
        policy = operation_pb2.Policy(
            max_attempts=max_attempts or 0,
            retry_delay=to_duration(retry_delay, "retry_delay"),
            max_runtime=to_duration(max_runtime, "max_runtime"),
            capacity_wait=to_duration(capacity_wait, "capacity_wait"),
            budget_usd=to_money(budget_usd, "budget_usd"),
            cancel_grace=to_duration(cancel_grace, "cancel_grace"),
            timeout=to_duration(timeout, "timeout"),
            stall_timeout=to_duration(stall_timeout, "stall_timeout"),
        )
        super().__init__(policy)


class Scope(Model[operation_pb2.Scope]):
    """The workspace and the environment in which an operation lives."""

    workspace = fields.text()
    environment = fields.text()


class Blocker(Model[operation_pb2.Blocker]):
    """What keeps queued work from being claimed. Its `queue_reason` says which parts are set.

    With `no_worker`, which only `get` gives, no limit blocks it and no other part is set.
    """

    budget_usd = fields.optional_money()
    group_id = fields.text()
    lock = fields.text()
    holder_id = fields.text()
    active = fields.integer()
    max_parallel = fields.integer()
    account = fields.text()
    winding_down = fields.flag()
    kept = fields.flag()
    no_worker = fields.flag()


class Tree(Model[operation_pb2.Tree]):
    """The totals of an operation and all that is below it."""

    _summary = ("total", "done", "cost_usd")

    total = fields.integer()
    counts: Field[Mapping[str, int]] = fields.mapping()
    done = fields.flag()
    cost_usd = fields.money()
    net_charged_points = fields.money()
    failures = fields.integer()


class GroupLimits(Model[operation_pb2.GroupLimits]):
    """The limits that the server enforces on a group."""

    max_parallel = fields.optional(int)
    budget_usd = fields.optional_money()
    size = fields.integer()
    paused = fields.flag()


class Failure(Model[failure_pb2.Failure]):
    """Why work failed, and what to do about it."""

    code = fields.text()
    message = fields.text()
    retryable = fields.flag()
    next_action = fields.text()


class Attempt(Model[operation_pb2.Attempt]):
    """One try at the work, by one worker."""

    number = fields.integer()
    worker = fields.text()
    started_at = fields.time()
    ended_at = fields.optional_time()
    clock_step = fields.duration()
    failure = fields.optional(Failure)
    cost_usd = fields.money()


class Progress(Model[operation_pb2.Progress]):
    """How far the work has come. A `total` of 0 means unknown."""

    current = fields.integer()
    total = fields.integer()
    message = fields.text()


class Artifact(Model[operation_pb2.Artifact]):
    """A link to a file that the work made."""

    name = fields.text()
    url = fields.text()
    mime_type = fields.text()
    size_bytes = fields.integer()
    sha256 = fields.text()


class CancelDetail(Model[operation_pb2.CancelDetail]):
    """Who asked for a cancel, when and why."""

    reason = fields.text()
    actor = fields.text()
    on_behalf_of = fields.text()
    requested_at = fields.time()


class Holder(Model[operation_pb2.Holder]):
    """The worker that has claimed the operation, and how long its lease lasts."""

    worker = fields.text()
    last_heard_at = fields.time()
    expires_at = fields.time()


class Approval(Model[run_pb2.Approval]):
    """A question that a run has asked. Its `decision` is None while it is pending."""

    key = fields.text()
    prompt = fields.text()
    decision: Field[str | None] = Field(DECISIONS.word)
    decided_by = fields.text()
    comment = fields.text()
    requested_at = fields.time()
    expires_at = fields.optional_time()
    decided_at = fields.optional_time()
    on_behalf_of = fields.text()
    optional = fields.flag()


class Run(Model[run_pb2.Run]):
    """The details of a run: its approvals, oldest first."""

    approvals = fields.many(Approval)


class Machine(Model[job_pb2.Machine]):
    """A machine that a job has used, and its price."""

    name = fields.text()
    attempt = fields.integer()
    cost_per_hour = fields.money()
    up_at = fields.time()
    down_at = fields.optional_time()
    clock_step = fields.duration()


class Job(Model[job_pb2.Job]):
    """The details of a job: its exit code and its machines."""

    exit_code = fields.optional(int)
    cost_per_hour = fields.optional_money()
    machines = fields.many(Machine)
