"""What the work has cost: rate times time over its machines, plus its spend.

Sums are whole numbers of billionths of a dollar times microseconds in an hour, the unit in
which rate times time needs no division. Only what is shown is rounded.
"""

from runwatch.v1.operation_pb2 import KIND_JOB
from runwatch_server import money
from runwatch_server.record_pb2 import Record
from runwatch_server.times import HOUR, LATEST, micros

_MILLIONTH = 1000 * HOUR


def accruing(record: Record) -> bool:
    operation = record.operation
    if operation.kind != KIND_JOB:
        return False
    machines = operation.job.machines
    return bool(machines) and not machines[-1].HasField("down_at")


def refresh(record: Record, at: int) -> None:
    """Brings `cost_usd`, of the operation and of its attempt, up to `at`."""
    operation = record.operation
    attempts = operation.attempts
    if operation.kind != KIND_JOB and not record.spend and attempts and attempts[-1].cost_usd:
        return
    this_attempt = _attempt_cost(record, at)
    operation.cost_usd = _rounded(_earlier_cost(record) + this_attempt)
    if attempts and attempts[-1].number == operation.attempt:
        attempts[-1].cost_usd = _rounded(this_attempt)


def carry_over(record: Record, at: int) -> None:
    """Closes the books of an attempt that is about to be retried."""
    refresh(record, at)
    record.earlier_cost = str(_total(record, at))
    record.spend.clear()


def over_budget(record: Record, at: int) -> bool:
    return bool(record.operation.policy.budget_usd) and _total(record, at) >= _budget(record)


def budget_reached_at(record: Record) -> int | None:
    """When the machine that is up will have used what is left of the budget."""
    if not record.operation.policy.budget_usd or not accruing(record):
        return None
    machine = record.operation.job.machines[-1]
    rate, up_at = money.read_dollars(machine.cost_per_hour), micros(machine.up_at)
    if not rate:
        return None
    left = _budget(record) - _total(record, up_at)
    reached_at = up_at + (left + rate - 1) // rate
    return reached_at if reached_at <= LATEST else None


def _budget(record: Record) -> int:
    # A budget of zero allows work that is free.
    return max(1, money.read_dollars(record.operation.policy.budget_usd) * HOUR)


def _total(record: Record, at: int) -> int:
    return _earlier_cost(record) + _attempt_cost(record, at)


def _earlier_cost(record: Record) -> int:
    return int(record.earlier_cost or 0)


def _attempt_cost(record: Record, at: int) -> int:
    operation = record.operation
    total = sum(record.spend.values()) * HOUR
    for machine in operation.job.machines:
        if machine.attempt == operation.attempt:
            until = micros(machine.down_at) if machine.HasField("down_at") else at
            uptime = max(0, until - micros(machine.up_at))
            total += money.read_dollars(machine.cost_per_hour) * uptime
    return total


def _rounded(exact: int) -> str:
    return money.write_dollars((exact + _MILLIONTH // 2) // _MILLIONTH * 1000)
