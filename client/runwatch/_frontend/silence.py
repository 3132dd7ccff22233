"""Says how long running work has made no report and no output.

Output makes no event, so these functions are only for an operation that has just been read.
"""

import time

from runwatch._frontend import formatting, trees
from runwatch.v1.operation_pb2 import STATE_RUNNING, STATE_STARTING, Operation

# A shorter silence is usual, so lists do not mention it.
_LONG_SECONDS = 60.0


def seconds(operation: Operation) -> float | None:
    """Returns None unless it is at work. Waiting for an approval or for children is no silence."""
    at_work = operation.state in (STATE_STARTING, STATE_RUNNING)
    if not (at_work and operation.HasField("last_active_at")) or trees.unfinished_below(operation):
        return None
    return max(0, time.time() - formatting.epoch(operation.last_active_at))


def stall_timeout(operation: Operation) -> float | None:
    policy = operation.policy
    return policy.stall_timeout.ToNanoseconds() / 1e9 if policy.HasField("stall_timeout") else None


def is_long(operation: Operation) -> bool:
    """Whether it has been silent for a minute, or for half of its stall_timeout."""
    silent, timeout = seconds(operation), stall_timeout(operation)
    shortest = min(_LONG_SECONDS, timeout / 2) if timeout else _LONG_SECONDS
    return silent is not None and silent >= shortest


def warning(operation: Operation) -> str:
    return f"silent for {formatting.length(seconds(operation) or 0)}" if is_long(operation) else ""
