"""What the work has cost: rate times time over its machines, plus its spend.

Sums are whole numbers of 10^-18 dollars times microseconds in an hour, the unit in
which rate times time needs no division. Only what is shown is rounded.
"""

from collections.abc import MutableMapping

from runwatch.shared import money
from runwatch.v1.job_pb2 import Machine
from runwatch.v1.operation_pb2 import KIND_JOB
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import HOUR, LATEST, micros

_MILLIONTH = 10 ** (money.DOLLAR_PLACES - 6)
_NOTHING = money.write_dollars(0)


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
    # Late spend is in the exact total, and must stay out of the final `cost_usd`.
    if operation.late_spend_usd or (
        operation.kind != KIND_JOB
        and not record.attempt_spend
        and attempts
        and attempts[-1].cost_usd
    ):
        return
    this_attempt = _attempt_cost(record, operation.attempt, at)
    operation.cost_usd = rounded(_earlier_cost(record) + this_attempt)
    if attempts and attempts[-1].number == operation.attempt:
        attempts[-1].cost_usd = rounded(this_attempt)


def line(record: Record) -> tuple[int, int]:
    """Returns `fixed` and `rate`, such that the cost at any later time t is fixed + rate * t."""
    if not (record.operation.kind == KIND_JOB or record.attempt_spend):
        return _earlier_cost(record), 0
    if not accruing(record):
        return _total(record, 0), 0
    machine = record.operation.job.machines[-1]
    rate, up_at = money.read_dollars(machine.cost_per_hour), micros(machine.up_at)
    return _total(record, up_at) - rate * up_at, rate


def carry_over(record: Record, at: int) -> None:
    """Adds the cost of an attempt that is about to be retried to that of the earlier ones."""
    refresh(record, at)
    record.carried_cost = str(_total(record, at))
    earlier = record.earlier_spend.get_or_create(record.operation.attempt)
    earlier.totals.update(record.attempt_spend)
    record.attempt_spend.clear()


def add_to_earlier_attempt(record: Record, number: int, dollars: int, at: int) -> None:
    """Follows a rise of that attempt's spend."""
    operation = record.operation
    record.carried_cost = str(_earlier_cost(record) + dollars * HOUR)
    if not operation.done:
        operation.cost_usd = rounded(_total(record, at))
        attempt = next(one for one in operation.attempts if one.number == number)
        attempt.cost_usd = rounded(_attempt_cost(record, number, at))


def spend_of(record: Record, attempt: int) -> MutableMapping[str, str]:
    """An attempt's spend by key."""
    current = attempt == record.operation.attempt
    return record.attempt_spend if current else record.earlier_spend[attempt].totals


def over_budget(record: Record, at: int) -> bool:
    budget = record.operation.policy.budget_usd
    return bool(budget) and _total(record, at) >= of_budget(budget)


def budget_reached_at(record: Record) -> int | None:
    """When the machine that is up will have used what is left of the budget."""
    budget = record.operation.policy.budget_usd
    return reached_at(of_budget(budget), *line(record)) if budget and accruing(record) else None


def reached_at(amount: int, fixed: int, rate: int) -> int | None:
    """When a cost of fixed + rate * t rises to an amount, if it ever does."""
    if not rate:
        return None
    at = (amount - fixed + rate - 1) // rate
    return at if at <= LATEST else None


def of_machine(machine: Machine, at: int) -> int:
    """What a machine has cost, until `at` if it is still up."""
    until = micros(machine.down_at) if machine.HasField("down_at") else at
    return money.read_dollars(machine.cost_per_hour) * max(0, until - micros(machine.up_at))


def of_budget(budget_usd: str) -> int:
    """The cost at which a budget is reached. A budget of zero allows work that is free."""
    return max(1, money.read_dollars(budget_usd) * HOUR)


def _total(record: Record, at: int) -> int:
    return _earlier_cost(record) + _attempt_cost(record, record.operation.attempt, at)


def _earlier_cost(record: Record) -> int:
    return int(record.carried_cost or 0)


def _attempt_cost(record: Record, number: int, at: int) -> int:
    spend = spend_of(record, number)
    total = sum(map(money.read_dollars, spend.values())) * HOUR if spend else 0
    for machine in record.operation.job.machines:
        if machine.attempt == number:
            total += of_machine(machine, at)
    return total


def rounded(exact: int) -> str:
    """Writes a cost with six decimals, rounding halves away from zero."""
    if not exact:
        return _NOTHING
    millionths = (abs(exact) + _MILLIONTH * HOUR // 2) // (_MILLIONTH * HOUR)
    return money.write_dollars(millionths * (-_MILLIONTH if exact < 0 else _MILLIONTH))
