"""Formats an operation's state, cost and progress as plain text."""

import time
from collections.abc import Mapping
from datetime import UTC
from decimal import Decimal

from google.protobuf.timestamp_pb2 import Timestamp

from runwatch._models.operation import Operation
from runwatch._worker.admission import obstacle
from runwatch.shared import elapsed
from runwatch.shared.enums import CAUSES, DECISIONS, KINDS, STATES
from runwatch.shared.money import read_dollars, write_dollars
from runwatch.v1 import event_pb2, run_pb2
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.credit_service_pb2 import Account
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.job_pb2 import Machine
from runwatch.v1.status_service_pb2 import Group

_QUEUE_REASONS = {
    pb.QUEUE_REASON_NO_CAPACITY: "no capacity",
    pb.QUEUE_REASON_BUDGET: "waiting for budget",
    pb.QUEUE_REASON_MAX_PARALLEL: "too many in parallel",
    pb.QUEUE_REASON_VOLUME_BUSY: "volume busy",
}
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


def state(operation: pb.Operation) -> str:
    return str(STATES.word(operation.state))


def kind(operation: pb.Operation) -> str:
    return str(KINDS.word(operation.kind))


def cause(event: event_pb2.Event) -> str:
    return str(CAUSES.word(event.cause))


def scope(operation: pb.Operation) -> str:
    return f"{operation.scope.workspace}/{operation.scope.environment}"


def counts(by_state: Mapping[str, int]) -> dict[str, str]:
    return {
        name: f"{by_state[name]:,} {name.replace('_', ' ')}"
        for name in STATES
        if by_state.get(name)
    }


def tally(by_state: Mapping[str, int]) -> str:
    """Formats counts as in `2 running, 1 failed`."""
    return join(*counts(by_state).values())


def dollars(amount: str | Decimal) -> str:
    """Formats an amount exactly, with no trailing zeros after the cents."""
    number = Decimal(amount or 0)
    whole, _, fraction = f"{number.copy_abs():,f}".partition(".")
    return f"{'-' * (number < 0)}${whole}.{fraction.rstrip('0').ljust(2, '0')}"


def points(amount: str | Decimal) -> str:
    number = Decimal(amount or 0)
    return f"{number.normalize():,f} {'point' if number == 1 else 'points'}"


def whole_cost(operation: pb.Operation) -> Decimal:
    """Returns the dollars that people are shown: the final cost, and what was reported late."""
    parts = operation.cost_usd, operation.late_spend_usd
    return Decimal(write_dollars(sum(map(read_dollars, parts))))


def cost(operation: pb.Operation) -> str:
    usd = whole_cost(operation)
    if not operation.HasField("generation"):
        return dollars(usd)
    charged = points(operation.generation.settlement.net_charged_points)
    return f"{charged} + {dollars(usd)}" if usd else charged


def short_cost(operation: pb.Operation, usd: Decimal | None = None) -> str:
    """Formats the cost for a column. `usd` stands in for the operation's own cost."""
    charged = Decimal(operation.generation.settlement.net_charged_points or 0)
    usd = whole_cost(operation) if usd is None else usd
    if charged or (operation.HasField("generation") and not usd):
        return f"{charged:,f} pt"
    return rounded_dollars(usd)


def own_amounts(operation: pb.Operation) -> tuple[Decimal, Decimal]:
    """Returns the dollars and the points of the operation alone."""
    return whole_cost(operation), Decimal(operation.generation.settlement.net_charged_points or 0)


def tree_amounts(operation: pb.Operation) -> tuple[Decimal, Decimal]:
    """Returns the dollars and the points of the operation and all below it."""
    if not operation.HasField("tree"):
        return own_amounts(operation)
    return Decimal(operation.tree.cost_usd or 0), Decimal(operation.tree.net_charged_points or 0)


def short_amounts(usd: Decimal, charged: Decimal) -> str:
    if not charged:
        return rounded_dollars(usd)
    return f"{rounded_dollars(usd)} + " * bool(usd) + f"{charged.normalize():,f} pt"


def tree_cost(operation: pb.Operation) -> str:
    """Says what work that has had a child costs in all, since its own cost would mislead."""
    if not operation.HasField("tree"):
        return ""
    return f"{short_amounts(*tree_amounts(operation))} with {operation.tree.total - 1:,} below"


def has_unfinished_tree(operation: pb.Operation) -> bool:
    return operation.HasField("tree") and not operation.tree.done


def rounded_dollars(usd: Decimal) -> str:
    return f"${usd:,.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def refund(operation: pb.Operation) -> str:
    refunded = operation.generation.settlement.refunded_points
    return f"{points(refunded)} refunded" if Decimal(refunded or 0) else ""


def corrections(operation: pb.Operation) -> str:
    """Says what has been refunded, at the ending or later, and how the cost was adjusted."""
    later = Decimal(operation.generation.settlement.refunded_later_points or 0)
    usd = Decimal(operation.adjustment_usd or 0)
    return join(
        refund(operation),
        f"{points(later)} refunded later" if later else "",
        f"adjusted by {'+' * (usd > 0)}{dollars(usd)}" if usd else "",
    )


def hourly_rate(operation: pb.Operation) -> Decimal:
    """Returns the rate of the machine that is up, or zero if none is."""
    machines = operation.job.machines
    up = machines and not machines[-1].HasField("down_at")
    return Decimal(machines[-1].cost_per_hour or 0) if up else Decimal(0)


def length(seconds: float) -> str:
    """Formats a length of time in its two largest units, as in `45s` or `1h30m`."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def epoch(at: Timestamp) -> float:
    return at.seconds + at.nanos / 1e9


def clock_steps(*spans: pb.Attempt | Machine) -> float:
    """Returns how many seconds the server's clock was stepped forward during these, in all."""
    return sum(span.clock_step.ToTimedelta().total_seconds() for span in spans)


def age(at: Timestamp) -> str:
    seconds = time.time() - epoch(at)
    return f"{length(seconds)} ago" if seconds > -0.5 else f"in {length(-seconds)}"


def seconds_queued_and_running(operation: pb.Operation) -> tuple[float, float] | None:
    """Returns both up to now, or None for work from before the server kept them."""
    if not operation.HasField("time_queued"):
        return None
    now = time.time_ns() // 1000
    return elapsed.queued(operation, now) / 1e6, elapsed.running(operation, now) / 1e6


def local_time(at: Timestamp) -> str:
    return at.ToDatetime(UTC).astimezone().isoformat(timespec="seconds")


def is_winding_down(operation: pb.Operation) -> bool:
    return operation.HasField("winding_down_until")


def winding_down(operation: pb.Operation) -> str:
    if not is_winding_down(operation):
        return ""
    until, began = local_time(operation.winding_down_until), local_time(operation.state_changed_at)
    return f"winding down until {until[11:19] if until[:10] == began[:10] else until}"


def steps(operation: pb.Operation) -> tuple[int, int]:
    """Returns how many steps are done, and of how many, which is 0 when unknown."""
    images = operation.generation.image_progress
    if images.total and not operation.progress.total:
        return images.ready + images.failed, images.total
    return operation.progress.current, operation.progress.total


def has_progress(operation: pb.Operation) -> bool:
    """Whether unfinished work has reported progress, which it may do in any state."""
    return operation.HasField("progress") and not operation.done


def progress(operation: pb.Operation) -> str:
    told, images = operation.progress, operation.generation.image_progress
    count = f"{told.current:,}/{told.total:,}" if told.total else f"{told.current or ''}"
    return join(
        f"{images.ready}/{images.total} images" if images.total else "",
        f"{images.failed} failed" if images.failed else "",
        "" if operation.done and images.total else f"{count} {told.message}".strip(),
    )


def failure(failed: Failure) -> str:
    return f"{failed.code}: {failed.message}" if failed.message else failed.code


def person(actor: str, on_behalf_of: str) -> str:
    return f"{on_behalf_of} (through {actor})" if actor and on_behalf_of else on_behalf_of or actor


def pending_approval(operation: pb.Operation) -> run_pb2.Approval | None:
    waiting = operation.state == pb.STATE_AWAITING_APPROVAL
    return operation.run.approvals[-1] if waiting else None


def nothing_to_cancel(operation: pb.Operation) -> str:
    """Says why a cancel has changed nothing."""
    if operation.cancel_requested and operation.state != pb.STATE_SUCCEEDED:
        what = "been cancelled" if operation.done else "been asked to stop"
        return f"{operation.id} had already {_cancel(operation.cancel_detail, what)}"
    return f"{operation.id} had already ended, as {state(operation)}"


def earlier_decision(operation: pb.Operation, key: str) -> str:
    """Says why a decision has changed nothing."""
    approval = next(one for one in operation.run.approvals if one.key == key)
    who = person(approval.decided_by, approval.on_behalf_of)
    told = f"{operation.id} had already been {DECISIONS.word(approval.decision)}"
    return f"{told}{who and f' by {who}'}, so this answer was not recorded"


def is_blocked(operation: pb.Operation) -> bool:
    """Whether a limit blocks it. A blocker may also say that only a worker is missing."""
    return operation.HasField("blocker") and not operation.blocker.no_worker


def reason(operation: pb.Operation) -> str:
    """Says why an operation is in its state, where the state alone does not."""
    if operation.HasField("failure"):
        return failure(operation.failure)
    if operation.state == pb.STATE_CANCELLED:
        told = _cancel(operation.cancel_detail, "cancelled")
        return "" if told == "cancelled" else told
    if operation.done:
        return ""
    if operation.cancel_requested:
        return _cancel(operation.cancel_detail, "cancel requested")
    if approval := pending_approval(operation):
        return approval.prompt or approval.key
    if operation.queue_reason == pb.QUEUE_REASON_RETRY and operation.attempts:
        before = failure(operation.attempts[-1].failure)
        return f"retry {operation.attempt - 1} after {before}" if before else "retry"
    if is_blocked(operation):
        return obstacle(Operation(operation))
    return _QUEUE_REASONS.get(operation.queue_reason, "")


def is_paused(limits: pb.GroupLimits) -> bool:
    return limits.paused or (limits.HasField("max_parallel") and not limits.max_parallel)


def group_limits(group: Group) -> dict[str, str]:
    """Says how much of each of a group's limits is used, by the limit's heading."""
    limits, told = group.limits, {}
    slots = f"{group.active:,}" + (f" of {limits.max_parallel:,}" if limits.max_parallel else "")
    if is_paused(limits):
        told["Slots"] = f"paused, {slots} still in use"
    elif limits.max_parallel:
        told["Slots"] = f"{slots} in use"
    if limits.budget_usd:
        used = f"{dollars(group.budget_used_usd)} of {dollars(limits.budget_usd)} used"
        reached = group.HasField("budget_reached_at")
        told["Budget"] = f"{used}, reached {age(group.budget_reached_at)}" if reached else used
    if limits.size:
        told["Size"] = f"{group.total - group.superseded:,} of {limits.size:,} members"
    return told


def account_limit(account: Account) -> str:
    if not account.HasField("max_parallel"):
        return "none"
    limit = f"{account.max_parallel:,} at once" if account.max_parallel else "paused"
    return join(limit, "" if account.has_own_limit else "by default")


def _cancel(detail: pb.CancelDetail, what: str) -> str:
    if who := person(detail.actor, detail.on_behalf_of):
        what += f" by {who}"
    return f"{what}: {detail.reason}" if detail.reason else what


def status(operation: pb.Operation) -> str:
    rerun = f"rerun as {operation.rerun_as}" if operation.rerun_as else ""
    told = reason(operation)
    if not told or has_progress(operation):
        told = join(told, progress(operation))
    return join(winding_down(operation), told, corrections(operation), rerun)


def summary(operation: pb.Operation) -> str:
    return join(tree_cost(operation), status(operation))


def join(*parts: str) -> str:
    return ", ".join(filter(None, parts))
