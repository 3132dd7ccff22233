"""Refunds and adjustments, which correct an operation's amounts and leave the final ones alone."""

from runwatch import _money as money
from runwatch._errors import WrongState, invalid
from runwatch.v1.operation_pb2 import KIND_GENERATION
from runwatch_server.common.formatting import kind_name, state_name
from runwatch_server.common.record_pb2 import Record
from runwatch_server.lifecycle import settlement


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
    operation = record.operation
    total = money.read_dollars(operation.adjustment_usd or "0") + dollars
    operation.adjustment_usd = money.write_dollars(total)
