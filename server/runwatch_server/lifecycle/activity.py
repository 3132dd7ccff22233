"""When an attempt last did something, and when it stalls. A heartbeat shows only a live process."""

from runwatch.v1.operation_pb2 import STATE_AWAITING_APPROVAL
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import SECOND, assign, micros


def begin(record: Record, at: int) -> None:
    assign(record.operation.last_active_at, at)
    record.earliest_stall = 0


def note(record: Record, at: int) -> None:
    """An attempt that an earlier release began has no such time, and is not given one."""
    if record.operation.HasField("last_active_at"):
        begin(record, at)


def end(record: Record) -> None:
    record.operation.ClearField("last_active_at")
    record.earliest_stall = 0


def is_worth_noting(record: Record, now: int) -> bool:
    """Whether output should rewrite the record. Only a stall_timeout needs the exact time."""
    operation = record.operation
    if not operation.HasField("last_active_at"):
        return False
    shortest = 1 if operation.policy.HasField("stall_timeout") else SECOND
    return now - micros(operation.last_active_at) >= shortest


def stalls_at(record: Record) -> int | None:
    """Work that is being cancelled does not stall, since it was promised its whole grace."""
    operation = record.operation
    if not (operation.policy.HasField("stall_timeout") and operation.HasField("last_active_at")):
        return None
    if operation.state == STATE_AWAITING_APPROVAL or operation.cancel_requested:
        return None
    due_at = micros(operation.last_active_at) + micros(operation.policy.stall_timeout)
    return max(due_at, record.earliest_stall)


def put_off_stall(record: Record, now: int) -> None:
    """Has the timer look again later. A tiny stall_timeout must not keep the writer busy."""
    record.earliest_stall = now + max(micros(record.operation.policy.stall_timeout), SECOND)
