"""Spend, refunds and adjustments, which may come after the ending and leave its amounts alone."""

from runwatch.shared import money
from runwatch.shared.errors import AlreadyDone, WrongState, invalid
from runwatch.v1.operation_pb2 import KIND_GENERATION
from runwatch.v1.update_pb2 import Spend
from runwatch_server.common.formatting import kind_name, state_name
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import DAY, micros
from runwatch_server.lifecycle import cost, settlement, size, winding_down


def spend(record: Record, update: Spend, attempt: int, now: int, field: str) -> None:
    """Spend counts whenever it comes, since the money has been paid."""
    operation, key = record.operation, update.key
    if winding_down.is_over(record) and now > micros(operation.ended_at) + DAY:
        raise AlreadyDone(
            f"{operation.id} ended over 24 hours ago, and takes no more spend; "
            "record the amount as an adjustment"
        )
    totals = cost.spend_of(record, attempt)
    known = money.read_dollars(totals.get(key, "0"))
    added = money.read_dollars(update.add_usd or update.cost_usd) - (0 if update.add_usd else known)
    if added <= 0:
        return
    if operation.done:
        # An earlier update of this report may be the ending, whose cost is not summed yet.
        cost.refresh(record, now)
        operation.late_spend_usd = _plus(operation.late_spend_usd, added)
    totals[key] = money.write_dollars(known + added)
    operation.spend_usd[key] = _plus(operation.spend_usd.get(key, ""), added)
    if attempt != operation.attempt:
        cost.add_to_earlier_attempt(record, attempt, added, now)
    if not known:
        size.require_room(record, field)


def refund(record: Record, points: int | None) -> None:
    """Gives back that many points, or else all that are left."""
    operation = record.operation
    if operation.kind != KIND_GENERATION:
        raise WrongState(f"{operation.id} is a {kind_name(operation.kind)}, which has no points")
    if not record.metered:
        raise WrongState(f"{operation.id} was charged to no balance, so there is none to refund to")
    if not operation.done:
        state = state_name(operation.state)
        raise WrongState(f"{operation.id} is {state}; cancel it, or refund it once it has ended")
    task = operation.generation
    left = settlement.kept_points(task)
    if not left or (points or 0) > left:
        raise invalid("points", f"is more than the {money.write_points(left)} left to refund")
    kept = left - (points or left)
    task.settlement.refunded_later_points = money.write_points(settlement.net_points(task) - kept)


def adjust(record: Record, dollars: int) -> None:
    record.operation.adjustment_usd = _plus(record.operation.adjustment_usd, dollars)


def _plus(amount: str, added: int) -> str:
    return money.write_dollars(money.read_dollars(amount or "0") + added)
