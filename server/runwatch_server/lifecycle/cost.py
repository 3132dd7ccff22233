"""What the work has cost: rate times time over its machines, plus its spend.

Sums are whole numbers of 10^-18 dollars times microseconds in an hour, the unit in
which rate times time needs no division. Only what is shown is rounded.
"""

from runwatch import _money as money
from runwatch.v1.job_pb2 import Machine
from runwatch.v1.operation_pb2 import KIND_JOB
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import HOUR, LATEST, micros

_MILLIONTH = 10 ** (money.DOLLAR_PLACES - 6)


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
    if (
        operation.kind != KIND_JOB
        and not record.attempt_spend
        and attempts
        and attempts[-1].cost_usd
    ):
        return
    this_attempt = _attempt_cost(record, at)
    operation.cost_usd = rounded(_earlier_cost(record) + this_attempt)
    if attempts and attempts[-1].number == operation.attempt:
        attempts[-1].cost_usd = rounded(this_attempt)


def line(record: Record) -> tuple[int, int]:
    """Returns `fixed` and `rate`, such that the cost at any later time t is fixed + rate * t."""
    if not accruing(record):
        return _total(record, 0), 0
    machine = record.operation.job.machines[-1]
    rate, up_at = money.read_dollars(machine.cost_per_hour), micros(machine.up_at)
    return _total(record, up_at) - rate * up_at, rate


def carry_over(record: Record, at: int) -> None:
    """Adds the cost of an attempt that is about to be retried to that of the earlier ones."""
    refresh(record, at)
    record.carried_cost = str(_total(record, at))
    record.attempt_spend.clear()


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


def of_machine(machine: Machine, at: int) -> int:
    """What a machine has cost, until `at` if it is still up."""
    until = micros(machine.down_at) if machine.HasField("down_at") else at
    return money.read_dollars(machine.cost_per_hour) * max(0, until - micros(machine.up_at))


def of_budget(budget_usd: str) -> int:
    """The cost at which a budget is reached. A budget of zero allows work that is free."""
    return max(1, money.read_dollars(budget_usd) * HOUR)


def _budget(record: Record) -> int:
    return of_budget(record.operation.policy.budget_usd)


def _total(record: Record, at: int) -> int:
    return _earlier_cost(record) + _attempt_cost(record, at)


def _earlier_cost(record: Record) -> int:
    return int(record.carried_cost or 0)


def _attempt_cost(record: Record, at: int) -> int:
    operation = record.operation
    total = sum(map(money.read_dollars, record.attempt_spend.values())) * HOUR
    for machine in operation.job.machines:
        if machine.attempt == operation.attempt:
            total += of_machine(machine, at)
    return total


def rounded(exact: int) -> str:
    """Writes a cost with six decimals, rounding halves away from zero."""
    millionths = (abs(exact) + _MILLIONTH * HOUR // 2) // (_MILLIONTH * HOUR)
    return money.write_dollars(millionths * (-_MILLIONTH if exact < 0 else _MILLIONTH))
