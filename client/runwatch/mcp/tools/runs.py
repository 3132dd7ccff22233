"""get_run, and the answer about a run."""

from pydantic import Field

from runwatch import CallError, Operation
from runwatch._calls import waits
from runwatch._frontend import formatting
from runwatch._transport.caller import deadline_after
from runwatch.mcp import arguments, hints, pages, values
from runwatch.mcp import schemas as s
from runwatch.mcp.call import Call
from runwatch.mcp.pages import clip
from runwatch.mcp.tool import FREE, NO_RETRY, tool
from runwatch.mcp.values import Answer, present
from runwatch.shared.enums import DECISIONS, STATES
from runwatch.shared.errors import invalid
from runwatch.shared.proto_json import from_json
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.run_pb2 import Approval

# In a short answer, each of the parts beside the result gets this much room.
_PART_BYTES = 2000

_RESULT_PAGE = s.OBJECT | {"description": "A piece of a long result's JSON, in place of it."}
RUN = s.record(
    {
        "run_id": s.TEXT,
        "status": s.choice("queued", "running", "awaiting_approval", *s.ENDINGS),
        "result": {"description": "Any JSON value."},
        "artifacts": s.array(s.OBJECT),
        "cost": s.TEXT,
        "cancel_requested": s.BOOLEAN,
    },
    error=s.TEXT,
    error_code=s.TEXT,
    retryable=s.BOOLEAN,
    next_action=s.ADVICE,
    progress=s.OBJECT,
    queue_reason=s.QUEUE_REASON,
    account_limit=s.ACCOUNT_LIMIT,
    worker_shortage=s.TEXT,
    **s.SIGNS_OF_LIFE,
    cancel_reason=s.TEXT,
    late_spend_usd=s.TEXT,
    winding_down_until=s.TEXT,
    **s.PLACE_IN_TREE,
    approval=s.record({"key": s.TEXT, "prompt": s.TEXT, "requested_at": s.TEXT}, expires_at=s.TEXT),
    last_decision=s.OBJECT,
    result_page=_RESULT_PAGE,
    shortened=s.BOOLEAN,
    hint=s.TEXT,
)


class GetRun(arguments.Arguments):
    run_id: str = Field(description="The run's id.")
    wait_seconds: int = arguments.wait("for its end or an approval")
    stop_at_approval: bool = Field(True, description="false waits on through an approval.")
    result_offset: int | None = Field(
        None,
        ge=0,
        description="Pass 0 to get a long result in pieces. Left out, it may be a megabyte.",
    )


@tool(
    "Wait for a run",
    RUN,
    "Waits for a run, and returns its status, result, artifacts and cost in US dollars. If it is "
    "still queued or running, call again. While it is awaiting_approval, show the user `approval`, "
    "which this tool cannot grant. For a job, use get_job. For images, use generation_status. "
    f"{FREE} {NO_RETRY}",
)
async def get_run(call: Call, asked: GetRun) -> Answer:
    run = await call.find("run", asked.run_id)
    run = await wait(call, run, asked.wait_seconds, stop_at_approval=asked.stop_at_approval)
    if asked.result_offset is None:
        return await _whole(call, run)
    return await short(call, run, asked.result_offset)


async def wait(
    call: Call, operation: Operation, seconds: int, *, stop_at_approval: bool = True
) -> Operation:
    asks = stop_at_approval and operation.state == "awaiting_approval"
    if not seconds or operation.done or asks:
        return operation
    call.progress.show(operation)
    with call.progress.waiting(seconds):
        latest = await waits.wait(
            call.client._caller,
            operation.id,
            deadline_after(seconds),
            stop_at_approval=stop_at_approval,
            on_change=call.progress.show,
        )
    if not (latest.done or latest.state == "awaiting_approval"):
        latest = await _read_again(call, latest)
    return await call.shown(latest)


async def _read_again(call: Call, streamed: Operation) -> Operation:
    """Output and a change of blocker make no event, so the last event may be out of date."""
    try:
        return await call.client.with_options(retry_for=0).get(streamed.id)
    except CallError:
        stale = streamed.proto
        stale.ClearField("last_active_at")
        return Operation(stale)


async def _whole(call: Call, run: Operation) -> Answer:
    operation, shortage = run.proto, await call.shortage(run)
    failure = operation.failure
    decided = [approval for approval in operation.run.approvals if approval.decision]
    awaited = formatting.pending_approval(operation)
    return {
        "run_id": operation.id,
        "status": STATES.word(operation.state),
        "result": from_json(operation.result),
        "artifacts": [_artifact(artifact) for artifact in operation.artifacts],
        "cost": values.cost(operation),
        "cancel_requested": operation.cancel_requested,
    } | present(
        error=values.error(failure),
        error_code=failure.code or None,
        retryable=failure.retryable if failure.code else None,
        next_action=failure.next_action or None,
        progress=values.progress(operation),
        queue_reason=values.queue_reason(operation),
        account_limit=values.account_limit(operation),
        worker_shortage=values.worker_shortage(shortage),
        **values.signs_of_life(operation),
        cancel_reason=operation.cancel_detail.reason or None,
        **values.after_ending(operation),
        **values.place_in_tree(operation),
        approval=_question(awaited) if awaited else None,
        last_decision=_decision(decided[-1]) if decided else None,
        hint=hints.for_operation(operation, call.offer, shortage),
    )


async def short(call: Call, run: Operation, offset: int = 0) -> Answer:
    """Returns the answer with a long result as a page, and whatever else is long cut."""
    answer = await _whole(call, run)
    advice = [answer.get("hint")]
    text = pages.to_text(answer["result"])
    if offset >= len(text):
        raise invalid("result_offset", f"is past the result's {len(text)} characters")
    if offset or len(text.encode()) > pages.PAGE_BYTES:
        piece = pages.head(text[offset:])
        following = offset + len(piece) if offset + len(piece) < len(text) else None
        answer["result"] = None
        answer["result_page"] = {
            "text": piece,
            "total_characters": len(text),
            "next_offset": following,
        }
        if following:
            advice.append(f"For more of the result, call get_run with result_offset {following}.")
    if _cut_parts(answer):
        answer["shortened"] = True
        advice.append("For the parts that were cut, call get_run without result_offset.")
    return answer | present(hint=" ".join(filter(None, advice)) or None)


def _cut_parts(answer: Answer) -> bool:
    """Cuts the artifacts and the texts that are too long, and returns whether there were any."""
    artifacts = answer["artifacts"]
    answer["artifacts"] = artifacts[: pages.fitting(artifacts, _PART_BYTES)]
    was_cut = len(answer["artifacts"]) < len(artifacts)
    for part, name in (
        (answer, "error"),
        (answer, "next_action"),
        (answer, "cancel_reason"),
        (answer.get("approval", {}), "prompt"),
        (answer.get("last_decision", {}), "comment"),
    ):
        if pages.size(part.get(name)) > _PART_BYTES:
            part[name], was_cut = clip(part[name], _PART_BYTES), True
    return was_cut


def _question(approval: Approval) -> Answer:
    return present(
        key=approval.key,
        prompt=approval.prompt,
        requested_at=values.time(approval, "requested_at"),
        expires_at=values.time(approval, "expires_at"),
    )


def _decision(approval: Approval) -> Answer:
    return present(
        key=approval.key,
        decision=DECISIONS.word(approval.decision),
        decided_at=values.time(approval, "decided_at"),
        comment=approval.comment or None,
        decided_by=approval.decided_by or None,
        on_behalf_of=approval.on_behalf_of or None,
    )


def _artifact(artifact: pb.Artifact) -> Answer:
    return present(
        name=artifact.name,
        url=artifact.url,
        mime_type=artifact.mime_type or None,
        size_bytes=artifact.size_bytes,
        sha256=artifact.sha256 or None,
    )
