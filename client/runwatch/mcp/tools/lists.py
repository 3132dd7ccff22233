"""list_jobs and get_job_events."""

from typing import Annotated, Literal

from pydantic import Field

from runwatch._calls import filters
from runwatch._frontend import formatting
from runwatch._transport import rpc
from runwatch._values.enums import CAUSES, DECISIONS, STATES
from runwatch.mcp import arguments, pages, summaries, values
from runwatch.mcp import schemas as s
from runwatch.mcp.pages import clip
from runwatch.mcp.tool import FREE, Call, tool
from runwatch.mcp.values import Answer, present
from runwatch.v1 import event_pb2
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import ListEventsRequest, ListRequest


class ListJobs(arguments.Arguments):
    kind: Annotated[Literal["job", "run", "generation", "all"], arguments.AnyCase] | None = Field(
        None, description="What to list. Left out: jobs, or all within a group or a tree."
    )
    status: arguments.Words = Field([], description=f"Any of these: {', '.join(STATES)}.")
    name: arguments.Selector = Field(None, description="Only work with exactly this name.")
    group_id: arguments.Selector = Field(None, description="Only the members of this group.")
    parent_id: arguments.Parent = None
    root_id: arguments.Root = None
    roots_only: bool = Field(False, description="true leaves out work that has a parent.")
    tags: dict[str, str] = Field({}, description="Only work that has all of these tags.")
    account: arguments.Selector = Field(None, description="Only this customer's work.")
    limit: arguments.Limit = 20
    cursor: arguments.Cursor = ""
    workspace: arguments.Workspace = None
    environment: arguments.Environment = None


@tool(
    "List jobs",
    s.record({"jobs": s.array(summaries.ROW), "next_cursor": s.NEXT_CURSOR}, hint=s.HINT),
    "Lists jobs in brief, the latest created first, or with `kind` runs and image tasks. For all "
    "about one of them, use get_job, get_run or generation_status; for counts, get_job_group. "
    f"{FREE}",
)
async def list_jobs(call: Call, asked: ListJobs) -> Answer:
    kind = asked.kind or ("all" if asked.group_id or asked.parent_id or asked.root_id else "job")
    filter = filters.select(
        None,
        None if kind == "all" else kind,
        asked.name,
        asked.group_id,
        asked.tags,
        asked.status,
        account=asked.account,
        parent=asked.parent_id,
        root=asked.root_id,
        roots_only=asked.roots_only,
        read_only=True,
    )

    def row(operation: pb.Operation) -> Answer:
        answer, scope = summaries.row(operation), operation.scope
        if "*" in (asked.workspace, asked.environment):
            answer.update(workspace=scope.workspace, environment=scope.environment)
        return answer

    async def read(size: int) -> tuple[list[Answer], str]:
        request = ListRequest(filter=filter, page_size=size, page_token=asked.cursor)
        page = await call.rpc(rpc.LIST, request)
        return [row(operation) for operation in page.operations], page.next_page_token

    rows, cursor = await pages.from_server(read, asked.limit)
    hint = None
    if not (rows or asked.cursor) and kind != "all":
        hint = f"No {kind} matches. To look among all work, call again with the kind all."
    return {"jobs": rows} | pages.continuation(cursor, hint)


_EVENT = s.record(
    {
        "at": s.TIME,
        "cause": s.TEXT | {"description": f"Such as {', '.join(list(CAUSES)[1:])}."},
        "status": s.STATUS,
        "attempt": s.INTEGER,
        "cost_usd": s.DOLLARS,
    },
    previous_status=s.STATUS | {"description": "Given if the status changed."},
    actor=s.TEXT | {"description": "The name of the token that made the change."},
    worker=s.TEXT,
    progress=s.PROGRESS,
    error=s.TEXT,
    error_code=s.TEXT,
    approval_key=s.TEXT,
    decision=s.choice(*DECISIONS),
    reason=s.TEXT | {"description": "That of a cancel, a decision, a refund or an adjustment."},
    late_spend_usd=s.LATE_SPEND,
    winding_down_until=s.WINDING_DOWN_UNTIL,
    note=s.TEXT | {"description": "What happened, if the work had already ended."},
)
_EVENTS = s.record(
    {
        "id": s.TEXT,
        "events": s.array(_EVENT),
        "earliest_dropped": s.BOOLEAN | {"description": "Its first events are no longer kept."},
        "next_cursor": s.NEXT_CURSOR,
    },
    hint=s.HINT,
)


class GetJobEvents(arguments.Arguments):
    id: arguments.Id
    newest_first: bool = Field(True, description="false begins with its creation.")
    limit: arguments.Limit = 20
    cursor: arguments.Cursor = ""
    workspace: arguments.Workspace = None
    environment: arguments.Environment = None


@tool(
    "Read a job's history",
    _EVENTS,
    "Returns the history of a job, a run or an image task, the newest change first: who created, "
    "claimed, cancelled or approved it, its progress, and why each attempt failed. For what it "
    f"printed, use get_job_logs. {FREE}",
)
async def get_job_events(call: Call, asked: GetJobEvents) -> Answer:
    dropped = False

    async def read(size: int) -> tuple[list[Answer], str]:
        nonlocal dropped
        request = ListEventsRequest(
            id=asked.id, newest_first=asked.newest_first, page_size=size, page_token=asked.cursor
        )
        page = await call.rpc(rpc.LIST_EVENTS, request)
        dropped = page.truncated
        events: list[event_pb2.Event | None] = [None, *page.events, None]
        earlier = events[2:] if asked.newest_first else events
        return list(map(_event, page.events, earlier)), page.next_page_token

    events, cursor = await pages.from_server(read, asked.limit)
    answer = {"id": asked.id, "events": events, "earliest_dropped": dropped}
    return answer | pages.continuation(cursor)


def _event(event: event_pb2.Event, earlier: event_pb2.Event | None) -> Answer:
    operation, failure = event.operation, event.operation.failure
    moved = event.previous_state != operation.state
    # The event of a retry has its cause in the attempt that has just ended.
    if operation.state == pb.STATE_QUEUED and operation.attempts:
        attempt = operation.attempts[-1]
        if moved or attempt.ended_at == operation.updated_at:
            failure = attempt.failure
    reason, approval = event.reason, None
    if event.cause == event_pb2.CAUSE_CANCEL:
        reason = operation.cancel_detail.reason
    elif operation.run.approvals and event.cause == event_pb2.CAUSE_DECIDE:
        approval = operation.run.approvals[-1]
        reason = approval.comment
    elif operation.run.approvals and operation.state == pb.STATE_AWAITING_APPROVAL:
        approval = operation.run.approvals[-1]
    return present(
        at=values.time(operation, "updated_at"),
        cause=CAUSES.word(event.cause),
        status=STATES.word(operation.state),
        attempt=operation.attempt,
        cost_usd=values.cost(operation),
        previous_status=STATES.word(event.previous_state) if moved else None,
        actor=event.actor or None,
        worker=operation.holder.worker or None,
        progress=values.progress(operation),
        error=clip(values.error(failure)),
        error_code=failure.code or None,
        approval_key=approval.key if approval else None,
        decision=DECISIONS.word(approval.decision) if approval else None,
        reason=clip(reason),
        **values.after_ending(operation),
        note=_note(event, earlier),
    )


def _note(event: event_pb2.Event, earlier: event_pb2.Event | None) -> str | None:
    """`earlier` is the event before it, if that is on the same page."""
    new, notes = event.operation, []
    was_stopping = earlier is not None and formatting.is_winding_down(earlier.operation)
    after_ending = 0 < new.ended_revision < event.revision
    stopped = (was_stopping or after_ending) and not formatting.is_winding_down(new)
    if stopped and event.cause == event_pb2.CAUSE_TIMER:
        return "Its time to wind down ran out."
    if earlier and earlier.operation.late_spend_usd != new.late_spend_usd:
        notes.append("Spend was reported after the ending.")
    if was_stopping and stopped:
        notes.append("Its worker has stopped, and released it.")
    return " ".join(notes) or None
