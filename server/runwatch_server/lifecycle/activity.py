"""When an attempt last did something. A heartbeat shows only that its process is alive."""

from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import SECOND, assign, micros


def note(record: Record, at: int) -> None:
    """An attempt that an earlier release began has no such time, and is not given one."""
    if record.operation.HasField("last_active_at"):
        assign(record.operation.last_active_at, at)


def is_worth_noting(record: Record, now: int) -> bool:
    """Whether output should rewrite the record. Only a stall_timeout needs the exact time."""
    operation = record.operation
    if not operation.HasField("last_active_at"):
        return False
    shortest = 1 if operation.policy.HasField("stall_timeout") else SECOND
    return now - micros(operation.last_active_at) >= shortest
