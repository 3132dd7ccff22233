"""What operations of every kind are made of, and the details of runs and jobs."""

from runwatch._arguments import explained
from runwatch._snapshots import fields
from runwatch._snapshots.fields import Field, Snapshot
from runwatch._values import Money, Seconds, Words, to_duration, to_money
from runwatch.v1 import failure_pb2, job_pb2, operation_pb2, run_pb2


class Policy(Snapshot[operation_pb2.Policy]):
    """Limits that the server enforces by itself. One that is left out does not apply."""

    max_attempts = fields.integer()
    retry_delay = fields.duration()
    max_runtime = fields.duration()
    capacity_wait = fields.duration()
    budget_usd = fields.optional_money()
    cancel_grace = fields.duration()
    timeout = fields.duration()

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
    ) -> None:
        policy = operation_pb2.Policy(
            max_attempts=max_attempts or 0,
            retry_delay=to_duration(retry_delay, "retry_delay"),
            max_runtime=to_duration(max_runtime, "max_runtime"),
            capacity_wait=to_duration(capacity_wait, "capacity_wait"),
            budget_usd=to_money(budget_usd, "budget_usd"),
            cancel_grace=to_duration(cancel_grace, "cancel_grace"),
            timeout=to_duration(timeout, "timeout"),
        )
        super().__init__(policy)


class Scope(Snapshot[operation_pb2.Scope]):
    workspace = fields.text()
    environment = fields.text()


class Failure(Snapshot[failure_pb2.Failure]):
    code = fields.text()
    message = fields.text()
    retryable = fields.flag()
    next_action = fields.text()


class Attempt(Snapshot[operation_pb2.Attempt]):
    number = fields.integer()
    worker = fields.text()
    started_at = fields.time()
    ended_at = fields.optional_time()
    failure = fields.optional(Failure)
    cost_usd = fields.money()


class Progress(Snapshot[operation_pb2.Progress]):
    current = fields.integer()
    total = fields.integer()
    message = fields.text()


class Artifact(Snapshot[operation_pb2.Artifact]):
    name = fields.text()
    url = fields.text()
    mime_type = fields.text()
    size_bytes = fields.integer()
    sha256 = fields.text()


class CancelDetail(Snapshot[operation_pb2.CancelDetail]):
    reason = fields.text()
    actor = fields.text()
    on_behalf_of = fields.text()
    requested_at = fields.time()


class Holder(Snapshot[operation_pb2.Holder]):
    worker = fields.text()
    last_heard_at = fields.time()
    expires_at = fields.time()


class Approval(Snapshot[run_pb2.Approval]):
    key = fields.text()
    prompt = fields.text()
    decision: Field[str | None] = Field(Words(run_pb2.Decision).word)
    decided_by = fields.text()
    comment = fields.text()
    requested_at = fields.time()
    expires_at = fields.optional_time()
    decided_at = fields.optional_time()
    on_behalf_of = fields.text()


class Run(Snapshot[run_pb2.Run]):
    approvals = fields.many(Approval)


class Machine(Snapshot[job_pb2.Machine]):
    name = fields.text()
    attempt = fields.integer()
    cost_per_hour = fields.money()
    up_at = fields.time()
    down_at = fields.optional_time()


class Job(Snapshot[job_pb2.Job]):
    exit_code = fields.optional(int)
    cost_per_hour = fields.optional_money()
    machines = fields.many(Machine)
