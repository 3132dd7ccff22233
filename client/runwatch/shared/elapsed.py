"""How long work has been queued and has run, including the time in its present state."""

from runwatch.v1 import operation_pb2 as pb


def queued(operation: pb.Operation, now: int) -> int:
    """Returns microseconds, and takes the wall time in microseconds."""
    present = _in_present_state(operation, now) if operation.state == pb.STATE_QUEUED else 0
    return operation.time_queued.ToMicroseconds() + present


def running(operation: pb.Operation, now: int) -> int:
    """Like `queued`. Work from a release without `time_running` has the time since its start."""
    if not operation.attempts:
        return 0
    if not operation.HasField("time_running"):
        begun = operation if operation.HasField("started_at") else operation.attempts[0]
        end = operation.ended_at.ToMicroseconds() if operation.done else now
        steps = sum(attempt.clock_step.ToMicroseconds() for attempt in operation.attempts)
        return max(0, end - steps - begun.started_at.ToMicroseconds())
    total = operation.time_running.ToMicroseconds()
    if operation.state not in (pb.STATE_STARTING, pb.STATE_RUNNING):
        return total
    # An attempt spends most of its time in its last state, so a step is taken to fall in that.
    step = operation.attempts[-1].clock_step.ToMicroseconds()
    return total + _in_present_state(operation, now - step)


def _in_present_state(operation: pb.Operation, now: int) -> int:
    return max(0, now - operation.state_changed_at.ToMicroseconds())
