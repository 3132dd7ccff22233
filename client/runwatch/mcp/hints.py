"""Tells an agent what it can do next, with the tools that it has been offered.

A hint holds none of the work's own text, which an agent could take for an instruction. A
sentence that names a tool may be left out, so the others must make sense without it.
"""

from runwatch._frontend import formatting, silence
from runwatch._frontend.shortages import Shortage
from runwatch.mcp.offer import Offer
from runwatch.shared.enums import KINDS
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import Group

READERS = {"run": "get_run", "job": "get_job", "generation": "generation_status"}

_WAITS = {
    pb.KIND_RUN: "Call get_run with result_offset 0 to wait for it.",
    pb.KIND_JOB: "Call get_job with wait_seconds to wait for it.",
    pb.KIND_GENERATION: "Call wait_images to wait for its images.",
}
_STARTERS = {
    pb.KIND_RUN: "run_tool",
    pb.KIND_JOB: "submit_job",
    pb.KIND_GENERATION: "generate_image",
}
_PAUSED = "Its group is paused; ask the user to resume it."
_ACCOUNT_FULL = "It waits for its account's limit, until other work of the account has ended."
_ACCOUNT_PAUSED = "Its account's limit is 0, so none of its work starts; ask the user to raise it."
_MEMBER_WAITS = "A member waits for its account's limit, until other work of the account has ended."
_MEMBER_PAUSED = "A member cannot start, since its account's limit is 0; ask the user to raise it."
_GROUP_FULL = "It waits for its group's limit, until another member has ended."
_STOPPING = "Its worker is still winding down, so its cost and its logs may grow."
_BUDGET = "A budget is used up; ask the user whether to raise it."
_BUDGET_ABOVE = "The group of work above it has used up its budget; ask the user to decide on more."
_SHARED_BUDGET = "A budget covers all the work below its owner, so its own cost may be far less."
_BELOW = "Work below it is unfinished; call list_jobs with its id as parent_id for that."
_BUSY = "Its workers are busy."
_NO_WORKER = "No worker would take it now; tell the user its worker_shortage, and start no other."
_SILENT = "It has long been silent, and may hang; tell the user. Call get_job_logs for its output."
_LIST_FAILURES = (
    "Call list_jobs with this group_id and the status failed or timed_out for the failures."
)
_DELETED_FAILURES = "Tell the user that members which failed have been deleted, and cannot be read."


def for_operation(operation: pb.Operation, offer: Offer, shortage: Shortage | None) -> str | None:
    return offer.advice(_next_step(operation, offer, shortage))


def _next_step(operation: pb.Operation, offer: Offer, shortage: Shortage | None) -> str | None:
    if operation.rerun_as:
        return f"It has been rerun as {operation.rerun_as}. Call {reader(operation)} for that."
    if operation.done:
        has_children = operation.HasField("tree")
        over_budget = operation.failure.code in ("budget_reached", "group_budget_reached")
        advice = (
            formatting.is_winding_down(operation) and _STOPPING,
            over_budget and (has_children or operation.parent_id) and _SHARED_BUDGET,
            formatting.has_unfinished_tree(operation) and _BELOW,
            _after_ending(operation, offer),
        )
        return " ".join(text for text in advice if text) or None
    wait = _WAITS.get(operation.kind, "")
    if operation.cancel_requested:
        return f"It has been asked to stop, and has not yet. {wait}"
    if operation.state == pb.STATE_AWAITING_APPROVAL:
        if not offer.lacks("decide_approval"):
            return "Show the user the approval's prompt, and pass their answer to decide_approval."
        return (
            "Show the user the approval's prompt, which you cannot decide on. Then call get_run "
            "with stop_at_approval false to wait for the decision."
        )
    if formatting.is_winding_down(operation):
        return f"An attempt stalled, and the retry starts once that has wound down. {wait}"
    if operation.queue_reason == pb.QUEUE_REASON_BUDGET:
        return _BUDGET_ABOVE if operation.blocker.group_id else _BUDGET
    blocked = formatting.is_blocked(operation) and operation.queue_reason
    if blocked == pb.QUEUE_REASON_MAX_PARALLEL:
        if not operation.blocker.max_parallel:
            return _ACCOUNT_PAUSED if operation.blocker.account else _PAUSED
        return f"{_ACCOUNT_FULL if operation.blocker.account else _GROUP_FULL} {wait}"
    if blocked == pb.QUEUE_REASON_WINDING_DOWN:
        return f"It is a rerun, and starts once its original has wound down. {wait}"
    if operation.blocker.winding_down:
        return f"Its lock's holder is stopping, and frees the lock once it has wound down. {wait}"
    if operation.blocker.kept:
        return f"Its lock is kept for work that comes first and needs several locks. {wait}"
    if shortage:
        return f"{_BUSY if shortage.cause == 'busy' else _NO_WORKER} {wait}"
    if silence.is_long(operation):
        return f"{_SILENT} {wait}"
    return wait


def _after_ending(operation: pb.Operation, offer: Offer) -> str | None:
    if operation.state == pb.STATE_SUCCEEDED:
        return None
    if operation.state == pb.STATE_CANCELLED:
        return "It was cancelled. Do not start it again without asking the user."
    if operation.failure.code == "approval_rejected":
        return "Tell the user of the rejection and its comment. Do not start it again unasked."
    look = "Call get_job_logs for its output and get_job_events for its history."
    if operation.kind == pb.KIND_GENERATION:
        look = "Call generation_status for each image's cause."
    if operation.kind in _STARTERS and not offer.lacks(_STARTERS[operation.kind]):
        return (
            f"{look} A new try is paid for: if the user agrees, call {_STARTERS[operation.kind]} "
            "with a new idempotency_key."
        )
    return f"{look} Tell the user, who decides on a new try."


def for_group(group: Group, blocker: pb.Blocker | None) -> str | None:
    """`blocker` is that of a queued member."""
    if group.done:
        failed, deleted = (
            counts.get("failed", 0) + counts.get("timed_out", 0)
            for counts in (group.counts, group.deleted)
        )
        advice = [_LIST_FAILURES] * (failed > deleted) + [_DELETED_FAILURES] * bool(deleted)
        return " ".join(advice) or None
    if group.HasField("budget_reached_at"):
        return _BUDGET
    if formatting.is_paused(group.limits):
        return _PAUSED
    wait = "Call get_job_group with wait_seconds to wait for it, or list_jobs for its members."
    if blocker and blocker.account:
        return f"{_MEMBER_WAITS} {wait}" if blocker.max_parallel else _MEMBER_PAUSED
    return wait


def reader(operation: pb.Operation) -> str:
    return READERS.get(KINDS.word(operation.kind), "list_jobs")
