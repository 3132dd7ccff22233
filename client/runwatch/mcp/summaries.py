"""The short forms of an operation and of a group, which several tools give."""

from runwatch._frontend import formatting, silence
from runwatch._frontend.shortages import Shortage
from runwatch.mcp import hints, values
from runwatch.mcp import schemas as s
from runwatch.mcp.offer import Offer
from runwatch.mcp.pages import clip
from runwatch.mcp.values import Answer, present
from runwatch.shared.enums import KINDS, STATES
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import Group

_ALWAYS: dict[str, s.Schema] = {
    "id": s.TEXT,
    "kind": s.choice(*KINDS),
    "name": s.TEXT,
    "status": s.STATUS,
    "created_at": s.TEXT,
    "cost_usd": s.TEXT,
}
_SOMETIMES: dict[str, s.Schema] = {
    "group_id": s.TEXT,
    "queue_reason": s.QUEUE_REASON,
    "account_limit": s.ACCOUNT_LIMIT,
    "progress": s.OBJECT,
    "silent_seconds": s.INTEGER,
    "cancel_requested": s.BOOLEAN,
    "ended_at": s.TEXT,
    "error": s.TEXT,
    "error_code": s.TEXT,
    "net_charged_points": s.POINTS,
    "rerun_as": s.TEXT,
    "late_spend_usd": s.TEXT,
    "winding_down_until": s.TEXT,
    **s.PLACE_IN_TREE,
}
ROW = s.record(_ALWAYS, **_SOMETIMES, workspace=s.TEXT, environment=s.TEXT)
OPERATION = s.outline(ROW)
GROUP = s.record(
    {
        "group_id": s.TEXT,
        "done": s.BOOLEAN,
        "total": s.INTEGER,
        "counts": s.OBJECT,
        "active": s.INTEGER,
        "superseded": s.INTEGER | {"description": "Members that were rerun."},
        "closed": s.BOOLEAN,
        "cost_usd": s.TEXT,
        "net_charged_points": s.POINTS,
    },
    max_parallel=s.INTEGER,
    paused=s.BOOLEAN,
    size=s.INTEGER,
    budget_usd=s.TEXT,
    budget_used_usd=s.TEXT,
    budget_reached_at=s.TEXT,
    deleted=s.OBJECT,
    changed_by=s.TEXT,
    changed_at=s.TEXT,
    hint=s.TEXT,
)


def row(operation: pb.Operation) -> Answer:
    points = operation.generation.settlement.net_charged_points
    return present(
        id=operation.id,
        kind=KINDS.word(operation.kind),
        name=operation.name,
        status=STATES.word(operation.state),
        created_at=values.time(operation, "created_at"),
        cost_usd=values.cost(operation),
        group_id=operation.group_id or None,
        queue_reason=values.queue_reason(operation),
        account_limit=values.account_limit(operation),
        progress=None if operation.done else values.progress(operation),
        silent_seconds=values.silent_seconds(operation) if silence.is_long(operation) else None,
        cancel_requested=operation.cancel_requested or None,
        ended_at=values.time(operation, "ended_at"),
        error=clip(values.error(operation.failure)),
        error_code=operation.failure.code or None,
        net_charged_points=values.number(points) if points else None,
        rerun_as=operation.rerun_as or None,
        **values.after_ending(operation),
        **values.place_in_tree(operation),
    )


def operation(operation: pb.Operation, offer: Offer, shortage: Shortage | None = None) -> Answer:
    hint = hints.for_operation(operation, offer, shortage)
    if operation.state == pb.STATE_AWAITING_APPROVAL and not operation.cancel_requested:
        hint = "It awaits an approval. Call get_run for that."
    return row(operation) | present(
        worker_shortage=values.worker_shortage(shortage),
        hint=offer.advice(hint or f"Call {hints.reader(operation)} for its outcome."),
    )


def group(group: Group, blocker: pb.Blocker | None = None) -> Answer:
    limits = group.limits
    return present(
        group_id=group.group_id,
        done=group.done,
        total=group.total,
        counts=dict(sorted(group.counts.items())),
        active=group.active,
        superseded=group.superseded,
        closed=group.closed,
        cost_usd=values.dollars(group.cost_usd),
        net_charged_points=values.number(group.net_charged_points),
        max_parallel=limits.max_parallel if limits.HasField("max_parallel") else None,
        paused=formatting.is_paused(limits) or None,
        size=limits.size or None,
        budget_usd=values.dollars(limits.budget_usd) if limits.budget_usd else None,
        budget_used_usd=values.dollars(group.budget_used_usd) if limits.budget_usd else None,
        budget_reached_at=values.time(group, "budget_reached_at"),
        deleted=dict(sorted(group.deleted.items())) or None,
        changed_by=formatting.person(group.changed_by, group.changed_on_behalf_of) or None,
        changed_at=values.time(group, "changed_at"),
        hint=hints.for_group(group, blocker),
    )
