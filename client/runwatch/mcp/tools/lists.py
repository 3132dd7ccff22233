"""list_jobs and get_job_events."""

from typing import Annotated, Literal

from pydantic import Field

from runwatch._calls import filters
from runwatch._frontend import formatting
from runwatch._transport import rpc
from runwatch.mcp import arguments, pages, summaries, values
from runwatch.mcp import schemas as s
from runwatch.mcp.call import Call
from runwatch.mcp.pages import clip
from runwatch.mcp.tool import FREE, tool
from runwatch.mcp.tools.selection import Selection
from runwatch.mcp.values import Answer, present
from runwatch.shared.enums import CAUSES, DECISIONS, LIST_ORDERS, STATES
from runwatch.v1 import event_pb2
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import ListEventsRequest, ListRequest

_PLURALS = {"job": "jobs", "run": "runs", "generation": "image tasks"}


class ListJobs(Selection):
    kind: Annotated[Literal["job", "run", "generation", "all"], arguments.AnyCase] | None = Field(
        None, description="Default: job, but all within a group or a tree."
    )
    status: arguments.Words = Field([], description=f"Any of {', '.join(STATES)}.")
    roots_only: bool = Field(False, description="Only work with no parent.")
    order: Annotated[Literal["created", "ended"], arguments.AnyCase] = Field(
        "created", description="ended: finished work only."
    )
    limit: arguments.Limit = 20
    cursor: arguments.Cursor = ""


@tool(
    "List jobs",
    s.record({"jobs": s.array(summaries.ROW), "next_cursor": s.NEXT_CURSOR}, hint=s.TEXT),
    "Lists jobs in brief, the latest first, or with `kind` runs and image tasks. For counts, use "
    f"get_job_group. {FREE}",
)
async def list_jobs(call: Call, asked: ListJobs) -> Answer:
    kind = asked.kind or ("all" if asked.group_id or asked.parent_id or asked.root_id else "job")
    selected = await asked.keywords(call)
    selected.update(states=asked.status, roots_only=asked.roots_only)
    filter = filters.select(None, None if kind == "all" else kind, **selected, read_only=True)
    order = LIST_ORDERS.number(asked.order, "order")

    def row(operation: pb.Operation) -> Answer:
        answer, scope = summaries.row(operation), operation.scope
        if "*" in (asked.workspace, asked.environment):
            answer.update(workspace=scope.workspace, environment=scope.environment)
        return answer

    async def read(size: int) -> tuple[list[Answer], str]:
        request = ListRequest(filter=filter, order=order, page_size=size, page_token=asked.cursor)
        page = await call.rpc(rpc.LIST, request)
        return list(map(row, await call.all_shown(page.operations))), page.next_page_token

    rows, cursor = await pages.from_server(read, asked.limit)
    hint = None
    if not (rows or cursor or asked.cursor) and kind != "all":
        matching = [
            plural
            for other, plural in _PLURALS.items()
            if other != kind
            async for _ in call.client.list(kinds=other, limit=1, order=asked.order, **selected)
        ]
        hint = "No work of any kind matches."
        if matching:
            hint = (
                f"No {_PLURALS[kind]} match, but {' and '.join(matching)} do. "
                "Call again with the kind all."
            )
    return {"jobs": rows} | pages.continuation(cursor, hint)


_EVENTS = s.record(
    {
        "id": s.TEXT,
        "events": s.array(s.OBJECT),
        "earliest_dropped": s.BOOLEAN | {"description": "Its first events are no longer kept."},
        "next_cursor": s.NEXT_CURSOR,
    },
    hint=s.TEXT,
)


class GetJobEvents(arguments.Arguments):
    id: arguments.Id
    newest_first: bool = Field(True, description="false begins with its creation.")
    limit: arguments.Limit = 20
    cursor: arguments.Cursor = ""
    workspace: arguments.ScopeName = None
    environment: arguments.ScopeName = None


@tool(
    "Read a job's history",
    _EVENTS,
    "Returns any work's history: each change of status or progress with its time, cause and actor, "
    f"and why attempts failed. For what it printed, use get_job_logs. {FREE}",
)
async def get_job_events(call: Call, asked: GetJobEvents) -> Answer:
    await call.require(asked.id)
    dropped = False

    async def read(size: int) -> tuple[list[Answer], str]:
        nonlocal dropped
        request = ListEventsRequest(
            id=asked.id, newest_first=asked.newest_first, page_size=size, page_token=asked.cursor
        )
        page = await call.rpc(rpc.LIST_EVENTS, request)
        dropped = page.truncated
        if call.offer.account:
            shown = await call.all_shown([event.operation for event in page.events])
            for event, operation in zip(page.events, shown, strict=True):
                event.operation.CopyFrom(operation)
                event.actor = event.on_behalf_of = ""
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
        on_behalf_of=event.on_behalf_of or None,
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
