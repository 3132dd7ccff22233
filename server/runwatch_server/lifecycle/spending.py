"""Reported spend. It counts whenever it comes, since the money has been paid."""

from runwatch import _money as money
from runwatch._errors import AlreadyDone
from runwatch.v1.update_pb2 import Spend
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import DAY, micros
from runwatch_server.lifecycle import cost, size, winding_down


def add(record: Record, spend: Spend, attempt: int, now: int, field: str) -> None:
    operation, key = record.operation, spend.key
    if winding_down.is_over(record) and now > micros(operation.ended_at) + DAY:
        raise AlreadyDone(
            f"{operation.id} ended over 24 hours ago, and takes no more spend; "
            "record the amount as an adjustment"
        )
    totals = cost.spend_of(record, attempt)
    known = money.read_dollars(totals.get(key, "0"))
    added = money.read_dollars(spend.add_usd or spend.cost_usd) - (0 if spend.add_usd else known)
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


def _plus(amount: str, added: int) -> str:
    return money.write_dollars(money.read_dollars(amount or "0") + added)
