"""The values that answers share, as JSON: times, amounts, progress and reasons."""

from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, Literal

from google.protobuf.message import Message

from runwatch._frontend import formatting, silence
from runwatch._frontend.shortages import Shortage
from runwatch.mcp.pages import clip
from runwatch.shared.enums import QUEUE_REASONS
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure

Answer = dict[str, Any]


def present(**fields: Any) -> Answer:
    return {name: value for name, value in fields.items() if value is not None}


def time(message: Message, field: str) -> str | None:
    return getattr(message, field).ToJsonString() if message.HasField(field) else None


def dollars(amount: str | Decimal) -> str:
    return str(Decimal(amount or 0).quantize(Decimal("0.000001"), ROUND_HALF_UP))


def cost(operation: pb.Operation) -> str:
    return dollars(formatting.whole_cost(operation))


def after_ending(operation: pb.Operation) -> Answer:
    """Returns what can still change once the work has ended, with None where it does not apply."""
    return {
        "late_spend_usd": dollars(operation.late_spend_usd) if operation.late_spend_usd else None,
        "winding_down_until": time(operation, "winding_down_until"),
    }


def place_in_tree(operation: pb.Operation) -> Answer:
    """Returns its relatives and its tree's totals, with None where they do not apply."""
    return {
        "parent_id": operation.parent_id or None,
        "root_id": operation.root_id or None,
        "tree": _tree(operation.tree) if operation.HasField("tree") else None,
    }


def _tree(tree: pb.Tree) -> Answer:
    return {
        "total": tree.total,
        "counts": dict(sorted(tree.counts.items())),
        "done": tree.done,
        "cost_usd": dollars(tree.cost_usd),
        "net_charged_points": number(tree.net_charged_points),
    }


def number(amount: str | float | Decimal) -> float:
    """Returns a JSON number. Points have at most 15 digits, so a float prints them exactly."""
    value = float(amount or 0)
    return int(value) if value.is_integer() else value


def error(failure: Failure) -> str | None:
    return failure.message or failure.code or None


def progress(operation: pb.Operation) -> Answer | None:
    if not operation.HasField("progress"):
        return None
    done = operation.progress
    return present(current=done.current, total=done.total or None, message=clip(done.message))


def minutes(
    policy: pb.Policy, field: Literal["max_runtime", "capacity_wait", "stall_timeout"]
) -> float | None:
    if not policy.HasField(field):
        return None
    return number(getattr(policy, field).ToTimedelta() / timedelta(minutes=1))


def silent_seconds(operation: pb.Operation) -> int | None:
    seconds = silence.seconds(operation)
    return None if seconds is None else int(seconds)


def signs_of_life(operation: pb.Operation) -> Answer:
    """Returns what tells working from hanging, with None where it does not apply."""
    return {
        "last_heard_at": time(operation.holder, "last_heard_at"),
        "silent_seconds": silent_seconds(operation),
        "stall_timeout_minutes": minutes(operation.policy, "stall_timeout"),
    }


def worker_shortage(shortage: Shortage | None) -> str | None:
    return clip(shortage.reason) if shortage else None


def account_limit(operation: pb.Operation) -> int | None:
    """Returns its account's limit on active work, if that is what it waits for."""
    return operation.blocker.max_parallel if operation.blocker.account else None


def queue_reason(operation: pb.Operation) -> str | None:
    """Returns why work is queued. A job that nothing else holds back waits for a machine."""
    reason = operation.queue_reason
    if reason not in (pb.QUEUE_REASON_UNSPECIFIED, pb.QUEUE_REASON_RETRY):
        return str(QUEUE_REASONS.word(reason))
    if operation.state != pb.STATE_QUEUED or operation.kind != pb.KIND_JOB:
        return None
    due = operation.next_attempt_at.ToDatetime(UTC)
    return None if reason == pb.QUEUE_REASON_RETRY and due > datetime.now(UTC) else "no_capacity"
