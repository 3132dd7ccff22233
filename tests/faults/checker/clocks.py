"""Stored time runs evenly, and callers are shown the wall clock, however that is stepped."""

from bisect import bisect_right

from tests.faults.checker.stored_clock import LARGEST_DRIFT, micros, whole_steps
from tests.faults.history import SECOND

_SET_ONCE = ("created_at", "started_at", "ended_at")


def time_runs_evenly(evidence):
    """Machines are billed by stored time, so each event must bear the true time of its request."""
    for stamped, (change, *_) in evidence.effects.items():
        if writes := evidence.writes.get(stamped):
            sent_at = min(write.call.sent_at for write in writes)
            answers = [write.call.ended_at for write in writes if write.ok]
            error = max(sent_at - change.at, change.at - min(answers, default=change.at))
            if error > LARGEST_DRIFT:
                problem = f"stored time was {error / SECOND:.1f} s or more from the true time"
                yield change.key, f"at revision {change.revision}, {problem}"
                return


def times_follow_the_wall_clock(evidence):
    clock, stored, lead = evidence.clock, evidence.history.stored, 0
    for at, offset in stored.clock_steps:
        if whole_steps(-offset) == lead or not _was_shown(evidence, at - offset, at):
            yield ("*", "*"), f"the server noted a step at {at}, which the clock never made"
        lead = whole_steps(-offset)
    for key, story in evidence.stories.items():
        for previous, change in zip([story[0], *story], story, strict=False):
            if problem := next(_wrong_times(evidence, previous, change), None):
                yield key, f"at revision {change.revision}, {problem}"
        for item in stored.output.get(story[0].revision, ()):
            # The Python client's points bring a time of their own.
            is_text = isinstance(item.content[0], str)
            if is_text and not _was_shown(evidence, item.at, clock.from_wall(item.at)):
                yield key, f"its output at {item.position} does not have the wall clock's time"
    for account, entries in stored.ledgers.items():
        if not all(_was_shown(evidence, micros(it.at), clock.read(it.at)) for it in entries):
            yield account, "an entry does not have the wall clock's time"


def _wrong_times(evidence, previous, change):
    clock, operation = evidence.clock, change.operation
    wall = micros(operation.updated_at)
    if wall != clock.to_wall(change.at) or not _was_shown(evidence, wall, change.at):
        yield "`updated_at` is not the wall clock's time"
    for name in (*_SET_ONCE, "state_changed_at"):
        old, new = (micros(getattr(it.operation, name)) for it in (previous, change))
        if old and old != new and name in _SET_ONCE:
            yield f"`{name}` has changed"
        elif new and (old != new or previous is change):
            # A timer acts as of its deadline, and its operation may have missed a step before.
            at = clock.from_wall(new)
            if not _was_shown(evidence, new, min(at, previous.at), at):
                yield f"`{name}` is not the wall clock's time"
    stretches = [(it.started_at, it.ended_at, it.clock_step) for it in operation.attempts]
    stretches += [(it.up_at, it.down_at, it.clock_step) for it in operation.job.machines]
    for start, end, step in stretches if clock.steps else ():
        elapsed = clock.read(end) - clock.read(start)
        if micros(start) and micros(end) and micros(end) - micros(start) - micros(step) != elapsed:
            yield "a `clock_step` is not the step that the clock made meanwhile"


def _was_shown(evidence, wall, first, last=None):
    """Whether a time is by the wall clock as the harness had set it at some moment of a stretch."""
    leads = evidence.history.clock_leads
    since, until = (
        bisect_right(leads, at, key=lambda step: step[0])
        for at in (first - LARGEST_DRIFT, (last or first) + LARGEST_DRIFT)
    )
    return whole_steps(wall - first) in [lead for _, lead in leads[since - 1 : until]]
