"""get_job and get_job_group."""

from pydantic import Field

from runwatch._frontend import formatting
from runwatch._values.enums import STATES
from runwatch.mcp import arguments, hints, summaries, values
from runwatch.mcp import schemas as s
from runwatch.mcp.pages import clip
from runwatch.mcp.tool import FREE, Call, tool
from runwatch.mcp.tools.runs import wait
from runwatch.mcp.values import Answer, present
from runwatch.v1 import operation_pb2 as pb

_ATTEMPT = s.record(
    {
        "number": s.INTEGER,
        "worker": s.or_null(s.TEXT),
        "started_at": s.or_null(s.TIME),
        "ended_at": s.or_null(s.TIME),
        "error": s.or_null(s.TEXT),
        "cost_usd": s.DOLLARS,
    }
)
_BLOCKER = s.record(
    {},
    budget_usd=s.DOLLARS,
    group_id=s.TEXT | {"description": "Whose budget it is, if that is the group of work above."},
    lock=s.TEXT,
    holder_id=s.TEXT,
    winding_down=s.BOOLEAN | {"description": "That work ended or stalled, and is still stopping."},
    kept=s.BOOLEAN | {"description": "The lock is free, and kept for that work."},
    active=s.INTEGER,
    max_parallel=s.INTEGER,
)
_JOB = s.record(
    {
        "id": s.TEXT,
        "status": s.choice("queued", "starting", "running", *s.ENDINGS),
        "exit_code": s.or_null(s.INTEGER),
        "error": s.or_null(s.TEXT),
        "started_at": s.or_null(s.TIME),
        "ended_at": s.or_null(s.TIME),
        "cost_per_hour": s.or_null(s.DOLLARS),
        "cost_usd": s.DOLLARS,
        "late_spend_usd": s.or_null(s.LATE_SPEND),
        "winding_down_until": s.or_null(s.WINDING_DOWN_UNTIL),
        "attempt": s.INTEGER,
        "attempts": s.array(_ATTEMPT),
        "tags": s.mapping(s.TEXT),
        "group_id": s.or_null(s.TEXT),
        **{name: s.or_null(schema) for name, schema in s.PLACE_IN_TREE.items()},
        "queue_reason": s.or_null(s.QUEUE_REASON),
        "worker_shortage": s.or_null(s.WORKER_SHORTAGE),
        "next_attempt_at": s.or_null(s.TIME),
        **{name: s.or_null(schema) for name, schema in s.SIGNS_OF_LIFE.items()},
        "max_runtime_minutes": s.or_null(s.NUMBER),
        "capacity_wait_minutes": s.or_null(s.NUMBER),
        "name": s.TEXT,
        "error_code": s.or_null(s.TEXT),
        "next_action": s.or_null(s.ADVICE),
        "progress": s.or_null(s.PROGRESS),
        "blocker": s.or_null(_BLOCKER),
        "cancel_requested": s.BOOLEAN,
        "cancel_reason": s.or_null(s.TEXT),
        "hint": s.or_null(s.HINT),
    }
)


class GetJob(arguments.Arguments):
    id: str = Field(description="The job's id.")
    workspace: arguments.Workspace = None
    environment: arguments.Environment = None
    wait_seconds: int = arguments.wait("for the job to end", default=0)


@tool(
    "Read a job",
    _JOB,
    "Returns a job as it is now, or with wait_seconds once it has ended: its status, progress, "
    "exit code, attempts, limits, why it is queued, and its cost so far in US dollars. What does "
    "not apply is null. For its output use get_job_logs, for a run get_run, and for images "
    f"generation_status. {FREE}",
)
async def get_job(call: Call, asked: GetJob) -> Answer:
    found = await wait(call, await call.find("job", asked.id), asked.wait_seconds)
    operation, shortage = found.proto, await call.shortage(found)
    job = operation.job
    return {
        "id": operation.id,
        "status": STATES.word(operation.state),
        "exit_code": job.exit_code if job.HasField("exit_code") else None,
        "error": values.error(operation.failure),
        "started_at": _started_at(operation),
        "ended_at": values.time(operation, "ended_at"),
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
        "blocker": _blocker(operation),
        "cancel_requested": operation.cancel_requested,
        "cancel_reason": clip(operation.cancel_detail.reason),
        "hint": hints.for_operation(operation, call.allowed, shortage),
    }


class GetJobGroup(arguments.Arguments):
    group_id: str = Field(description="The group's id.")
    wait_seconds: int = arguments.wait("for all its members to end", default=0)
    workspace: arguments.Workspace = None
    environment: arguments.Environment = None


@tool(
    "Read a group",
    summaries.GROUP,
    "Returns a group of jobs, runs or image tasks as it is now, or with wait_seconds once all have "
    "ended: how many have each status, their cost, and the group's limits. For the members "
    f"themselves, use list_jobs. {FREE}",
)
async def get_job_group(call: Call, asked: GetJobGroup) -> Answer:
    with call.progress.waiting(asked.wait_seconds):
        group = await call.client.group(asked.group_id, wait=asked.wait_seconds)
    return summaries.group(group.proto)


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


def _blocker(operation: pb.Operation) -> Answer | None:
    blocker = operation.blocker
    if not formatting.is_blocked(operation):
        return None
    if operation.queue_reason == pb.QUEUE_REASON_BUDGET:
        return present(
            budget_usd=values.dollars(blocker.budget_usd), group_id=blocker.group_id or None
        )
    if operation.queue_reason == pb.QUEUE_REASON_VOLUME_BUSY:
        return present(
            lock=blocker.lock,
            holder_id=blocker.holder_id or None,
            winding_down=blocker.winding_down or None,
            kept=blocker.kept or None,
        )
    if operation.queue_reason == pb.QUEUE_REASON_WINDING_DOWN:
        return {"holder_id": blocker.holder_id, "winding_down": True}
    return {"active": blocker.active, "max_parallel": blocker.max_parallel}
