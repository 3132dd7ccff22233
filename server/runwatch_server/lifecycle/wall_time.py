"""Shows an operation's times as the wall clock had them.

A record keeps stored time, which runs evenly, so timers and cost need no correction. It also keeps
the steps of the wall clock that matter to it, so a time that has passed is always shown the same.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from runwatch.v1.job_pb2 import Machine
from runwatch.v1.operation_pb2 import Attempt, Operation
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import EARLIEST, LATEST, Step, assign, micros, shifted
from runwatch_server.lifecycle import winding_down


def begin(record: Record, step: Step) -> None:
    """Puts a new record on the wall clock as that is now, for backdated times too."""
    if step.offset:
        record.clock_steps.add(at=EARLIEST, offset=step.offset)


def follow(record: Record, step: Step) -> bool:
    """Takes note of the clock's latest step, and returns whether that was news."""
    steps = record.clock_steps
    if step.offset == (steps[-1].offset if steps else 0):
        return False
    times = (micros(moment) for moment, _ in timestamps(record.operation))
    if steps and not any(steps[-1].at <= time < step.at for time in times):
        del steps[-1]
    steps.add(at=step.at, offset=step.offset)
    return True


def is_behind(record: Record, step: Step) -> bool:
    """Whether the clock was stepped after the last change of work that still has times ahead."""
    operation, steps = record.operation, record.clock_steps
    known = max(micros(operation.updated_at), steps[-1].at if steps else 0)
    return step.at > known and not winding_down.is_over(record)


def convert(record: Record) -> None:
    """Rewrites the times of a copy that is about to be shown."""
    for attempt in record.operation.attempts:
        _note_step(record, attempt, attempt.started_at, "ended_at")
    for machine in record.operation.job.machines:
        _note_step(record, machine, machine.up_at, "down_at")
    for moment, as_of in list(timestamps(record.operation)):
        assign(moment, shifted(moment, -_offset_at(record, as_of)))


def _offset_at(record: Record, at: int) -> int:
    return next((step.offset for step in reversed(record.clock_steps) if step.at <= at), 0)


def timestamps(operation: Operation) -> Iterator[tuple[Timestamp, int]]:
    """Yields each time that is stored time, with the time whose offset applies to it.

    The times of images are left out, since they are a provider's and are kept as they were given.
    """
    yield from _of(operation, "created_at", "started_at", "ended_at", "updated_at")
    yield from _of(operation, "state_changed_at", "next_attempt_at", "winding_down_until")
    yield from _of(operation, "last_active_at")
    yield from _of(operation.cancel_detail, "requested_at")
    yield from _of(operation.holder, "last_heard_at", "expires_at")
    for attempt in operation.attempts:
        yield from _of(attempt, "started_at", "ended_at")
    for machine in operation.job.machines:
        yield from _of(machine, "up_at", "down_at")
    for approval in operation.run.approvals:
        yield from _of(approval, "requested_at", "decided_at")
        # An expiry that no longer matters is not moved by later steps.
        closings = [*_of(approval, "decided_at"), *_of(operation, "ended_at")]
        for expiry, at in _of(approval, "expires_at"):
            yield expiry, min([at, *(closed_at for _, closed_at in closings)])


def _note_step(record: Record, stretch: Attempt | Machine, start: Timestamp, end: str) -> None:
    until = next((at for _, at in _of(stretch, end)), LATEST)
    if step := _offset_at(record, micros(start)) - _offset_at(record, until):
        stretch.clock_step.FromMicroseconds(step)


def _of(message: Any, *names: str) -> Iterator[tuple[Timestamp, int]]:
    for name in names:
        if message.HasField(name):
            moment = getattr(message, name)
            yield moment, micros(moment)
