"""get_job and get_job_group."""

from pydantic import Field

from runwatch._frontend import formatting
from runwatch.mcp import arguments, hints, summaries, values
from runwatch.mcp import schemas as s
from runwatch.mcp.call import Call
from runwatch.mcp.pages import clip
from runwatch.mcp.tool import FREE, NO_RETRY, tool
from runwatch.mcp.tools.runs import wait
from runwatch.mcp.values import Answer, present
from runwatch.shared.enums import STATES
from runwatch.shared.errors import invalid
from runwatch.v1 import operation_pb2 as pb

_JOB = s.record(
    {
        "id": s.TEXT,
        "status": s.choice("queued", "starting", "running", *s.ENDINGS),
        "exit_code": s.or_null(s.INTEGER),
        "error": s.or_null(s.TEXT),
        "started_at": s.or_null(s.TEXT),
        "ended_at": s.or_null(s.TEXT),
        "queued_seconds": s.or_null(s.NUMBER),
        "running_seconds": s.or_null(s.NUMBER),
        "has_checkpoint": s.BOOLEAN,
        "cost_per_hour": s.or_null(s.TEXT),
        "cost_usd": s.TEXT,
        "late_spend_usd": s.or_null(s.TEXT),
        "winding_down_until": s.or_null(s.TEXT),
        "attempt": s.INTEGER,
        "attempts": s.array(s.OBJECT),
        "tags": s.OBJECT,
        "group_id": s.or_null(s.TEXT),
        **{name: s.or_null(schema) for name, schema in s.PLACE_IN_TREE.items()},
        "queue_reason": s.or_null(s.QUEUE_REASON),
        "worker_shortage": s.or_null(s.TEXT),
        "next_attempt_at": s.or_null(s.TEXT),
        **{name: s.or_null(schema) for name, schema in s.SIGNS_OF_LIFE.items()},
        "max_runtime_minutes": s.or_null(s.NUMBER),
        "capacity_wait_minutes": s.or_null(s.NUMBER),
        "name": s.TEXT,
        "error_code": s.or_null(s.TEXT),
        "next_action": s.or_null(s.ADVICE),
        "progress": s.or_null(s.OBJECT),
        "blocker": s.or_null(s.OBJECT),
        "cancel_requested": s.BOOLEAN,
        "cancel_reason": s.or_null(s.TEXT),
        "hint": s.or_null(s.TEXT),
    }
)


class GetJob(arguments.Arguments):
    id: str = Field(description="The job's id.")
    workspace: arguments.ScopeName = None
    environment: arguments.ScopeName = None
    wait_seconds: int = arguments.wait("for the job to end", default=0)


@tool(
    "Read a job",
    _JOB,
    "Returns a job now, or with wait_seconds once it has ended: status, exit code, attempts, why "
    "it is queued, and cost in US dollars. For its output, use get_job_logs. For a run, use "
    f"get_run. For images, use generation_status. {FREE} {NO_RETRY}",
)
async def get_job(call: Call, asked: GetJob) -> Answer:
    found = await call.find("job", asked.id)
    if call.offer.account:
        for field, name in asked.scope().items():
            if name not in (None, getattr(found._message.scope, field)):
                raise invalid(field, "must be this connection's own; leave it out")
    found = await wait(call, found, asked.wait_seconds)
    operation, shortage = found.proto, await call.shortage(found)
    job, seconds = operation.job, formatting.seconds_queued_and_running(operation)
    return {
        "id": operation.id,
        "status": STATES.word(operation.state),
        "exit_code": job.exit_code if job.HasField("exit_code") else None,
        "error": values.error(operation.failure),
        "started_at": _started_at(operation),
        "ended_at": values.time(operation, "ended_at"),
        "queued_seconds": round(seconds[0], 1) if seconds else None,
        "running_seconds": round(seconds[1], 1) if seconds else None,
        "has_checkpoint": operation.has_checkpoint,
        "cost_per_hour": values.dollars(job.cost_per_hour) if job.cost_per_hour else None,
        "cost_usd": values.cost(operation),
        **values.after_ending(operation),
        "attempt": operation.attempt,
        "attempts": [_attempt(attempt) for attempt in operation.attempts],
        "tags": dict(sorted(operation.tags.items())),
        "group_id": operation.group_id or None,
        **values.place_in_tree(operation),
        "queue_reason": values.queue_reason(operation),
        "worker_shortage": values.worker_shortage(shortage),
        "next_attempt_at": values.time(operation, "next_attempt_at"),
        **values.signs_of_life(operation),
        "max_runtime_minutes": values.minutes(operation.policy, "max_runtime"),
        "capacity_wait_minutes": values.minutes(operation.policy, "capacity_wait"),
        "name": operation.name,
        "error_code": operation.failure.code or None,
        "next_action": clip(operation.failure.next_action),
        "progress": values.progress(operation),
        "blocker": _blocker(operation, shows_groups=not call.offer.account),
        "cancel_requested": operation.cancel_requested,
        "cancel_reason": clip(operation.cancel_detail.reason),
        "hint": hints.for_operation(operation, call.offer, shortage),
    }


class GetJobGroup(arguments.Arguments):
    group_id: str = Field(description="The group's id.")
    wait_seconds: int = arguments.wait("for all members to end", default=0)
    workspace: arguments.ScopeName = None
    environment: arguments.ScopeName = None


@tool(
    "Read a group",
    summaries.GROUP,
    "Returns a group of any work now, or with wait_seconds once all has ended: counts by status, "
    f"cost and limits. For its members, use list_jobs. {FREE}",
)
async def get_job_group(call: Call, asked: GetJobGroup) -> Answer:
    with call.progress.waiting(asked.wait_seconds):
        return await group(call, asked.group_id, asked.wait_seconds)


async def group(call: Call, name: str, wait_seconds: int = 0) -> Answer:
    """Also reads a queued member, since a group does not say if an account holds that back."""
    found = await call.group(name, wait_seconds)
    if found.counts.get("queued"):
        id, account = await call.group_to_read(name), call.offer.account
        async for member in call.client.list(group=id, account=account, states="queued", limit=1):
            return summaries.group(found, member.proto.blocker)
    return summaries.group(found)


def _started_at(operation: pb.Operation) -> str | None:
    """A command that exited has run, even if no one reported its start."""
    if operation.HasField("started_at") or not operation.job.HasField("exit_code"):
        return values.time(operation, "started_at")
    if operation.attempts:
        return values.time(operation.attempts[-1], "started_at")
    return values.time(operation, "ended_at")


def _attempt(attempt: pb.Attempt) -> Answer:
    return {
        "number": attempt.number,
        "worker": attempt.worker or None,
        "started_at": values.time(attempt, "started_at"),
        "ended_at": values.time(attempt, "ended_at"),
        "error": values.error(attempt.failure),
        "cost_usd": values.dollars(attempt.cost_usd),
    }


def _blocker(operation: pb.Operation, *, shows_groups: bool) -> Answer | None:
    blocker = operation.blocker
    if not formatting.is_blocked(operation):
        return None
    if operation.queue_reason == pb.QUEUE_REASON_VOLUME_BUSY:
        return present(
            lock=blocker.lock,
            holder_id=blocker.holder_id or None,
            winding_down=blocker.winding_down or None,
            kept=blocker.kept or None,
        )
    if operation.queue_reason == pb.QUEUE_REASON_WINDING_DOWN:
        return present(holder_id=blocker.holder_id or None, winding_down=True)
    if not (shows_groups or blocker.account):
        return None
    if operation.queue_reason == pb.QUEUE_REASON_BUDGET:
        return present(
            budget_usd=values.dollars(blocker.budget_usd), group_id=blocker.group_id or None
        )
    return present(
        active=blocker.active, max_parallel=blocker.max_parallel, account=blocker.account or None
    )
