"""A job's machines: at most one is up, and their times never overlap."""

from bisect import bisect_left, bisect_right

from runwatch.v1.job_pb2 import Machine
from runwatch.v1.update_pb2 import MachineUp
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import ClockStep, Record
from runwatch_server.common.times import assign, micros
from runwatch_server.lifecycle import cost, size


def is_recorded(record: Record, update: MachineUp) -> bool:
    """Whether this attempt has had the same machine from the same stated moment."""
    if not update.HasField("at"):
        return False
    operation, machines = record.operation, record.operation.job.machines
    # The clock may have been stepped since the first report.
    times = {micros(update.at) + step.offset for step in [ClockStep(), *record.clock_steps]}
    return any(
        machine.attempt == operation.attempt and _same(machine, update)
        for at in times
        for machine in machines[
            bisect_left(machines, at, key=_up_at) : bisect_right(machines, at, key=_up_at)
        ]
    )


def start(record: Record, update: MachineUp, at: int, field: str) -> None:
    operation = record.operation
    machines = operation.job.machines
    if machines:
        previous = machines[-1]
        running = cost.accruing(record)
        if running and _same(previous, update):
            return
        at = max(at, micros(previous.up_at if running else previous.down_at))
        if running:
            assign(previous.down_at, at)
    size.require_slot(machines, bounds.MACHINES, "machines", field)
    machine = machines.add(
        name=update.name, attempt=operation.attempt, cost_per_hour=update.cost_per_hour
    )
    assign(machine.up_at, at)
    operation.job.cost_per_hour = update.cost_per_hour
    size.require_room(record, field)


def stop(record: Record, at: int) -> None:
    if cost.accruing(record):
        machine = record.operation.job.machines[-1]
        assign(machine.down_at, max(at, micros(machine.up_at)))


def _up_at(machine: Machine) -> int:
    return micros(machine.up_at)


def _same(machine: Machine, update: MachineUp) -> bool:
    return machine.name == update.name and machine.cost_per_hour == update.cost_per_hour
