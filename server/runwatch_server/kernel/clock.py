"""The stored clock, which runs evenly whatever is done to the wall clock.

Stored time is the wall clock (on PostgreSQL, the database's) plus an offset in the counter row.
Each server also follows it on a steady clock of its own. When the two disagree, the wall clock
has been stepped, and the offset takes up the difference. Callers see only wall time.
"""

import math
import time

import structlog

from runwatch_server.common import telemetry
from runwatch_server.common.times import SECOND, Now, Step
from runwatch_server.sql.counter import Counter

_log = structlog.get_logger()

# A smaller step passes for time.
_TOLERANCE = SECOND // 5
# Two machines' clocks may drift apart by one part in this many.
_DRIFT = 1000
# After a longer gap between two commits, workers may have gone unheard.
OUTAGE_GAP = 3 * SECOND
# Workers give up on a server that keeps them waiting for longer, so that is an outage.
_LONGEST_STALL = 10 * SECOND
# A server that has not read its database for longer was itself frozen or cut off.
_LONGEST_SILENCE = 2 * SECOND
# Linux's monotonic clock stops during a suspend, which is time that has really passed.
_STEADY = getattr(time, "CLOCK_BOOTTIME", None)


def steady() -> int:
    return (time.monotonic_ns() if _STEADY is None else time.clock_gettime_ns(_STEADY)) // 1000


class Clock:
    def __init__(self) -> None:
        self.step = Step()
        # How far a test has moved this server's wall clock ahead of its callers'.
        self.advance = 0
        # Stored time is the steady clock plus `_base`, plus at most `_uncertainty`.
        self._base = time.time_ns() // 1000 - steady()
        self._uncertainty = 0
        self._set_at: int | None = None
        # By the steady clock, the current stretch in which this server could take heartbeats.
        self._serving_since: float = math.inf
        self._serving_until = -math.inf
        telemetry.CLOCK_SKEW.set_function(lambda: self.step.offset / SECOND)

    def now(self) -> int:
        return steady() + self._base

    def read(self) -> Now:
        return Now(self.now(), self.step)

    def note_serving(self) -> None:
        """Records that the event loop has just had an answer from the database."""
        at = steady()
        if at - self._serving_until > _LONGEST_SILENCE:
            self._serving_since = at
        self._serving_until = at

    def note_disruption(self) -> None:
        self._serving_until = -math.inf

    def jump(self, length: int) -> None:
        """Follows a move of both clocks that this server has made on purpose."""
        self._base += length
        self.advance += length

    def tick(self, counter: Counter, wall_clock: int, asked_at: int, answered_at: int) -> Counter:
        """Returns the counter as of now. The wall clock was read between the two steady times."""
        wall_clock += self.advance
        offset = self._offset(counter, wall_clock, asked_at, answered_at)
        now = max(wall_clock + offset, counter.alive_at)
        if offset != counter.clock_offset:
            seconds = (counter.clock_offset - offset) / SECOND
            _log.warning("the wall clock was stepped", step_seconds=seconds)
            # What has been stored so far must stay on the near side of the step.
            now = max(now, counter.alive_at + 1)
            counter = counter._replace(stepped_at=now, clock_offset=offset)
        # A reading that waited long for the lock says less than an earlier, prompt one.
        if (
            self._set_at is None
            or answered_at - asked_at <= self._uncertainty_at(answered_at) + 10_000
        ):
            self._base, self._uncertainty = now - answered_at, answered_at - asked_at
            self._set_at = answered_at
        self.step = counter.step
        if (gap := now - counter.alive_at) > OUTAGE_GAP:
            served_throughout = (
                self._serving_since <= answered_at - gap
                and answered_at - self._serving_until <= _LONGEST_SILENCE
            )
            if served_throughout and gap <= _LONGEST_STALL:
                counter = counter._replace(stall_began_at=counter.alive_at, stall_ended_at=now)
            else:
                counter = counter._replace(outage_ended_at=now)
        return counter._replace(alive_at=now)

    def _offset(self, counter: Counter, wall_clock: int, asked_at: int, answered_at: int) -> int:
        offset, latest = counter.clock_offset, counter.alive_at
        shown = wall_clock + offset
        if self._set_at is None:
            # A server that has just started cannot tell a step forward from time that has passed.
            if shown < latest - _TOLERANCE:
                offset = latest - wall_clock
            elif offset > 0 and wall_clock >= latest:
                # A clock that was behind may have been put right, which must not pass for time.
                offset = 0
        else:
            slack = _TOLERANCE + self._uncertainty_at(answered_at)
            expected = max(answered_at + self._base, latest)
            earliest = max(asked_at + self._base - slack, latest - _TOLERANCE)
            if not earliest <= shown <= expected + slack:
                offset = expected - wall_clock
                if abs(offset) <= 2 * _TOLERANCE:
                    offset = 0
        return offset

    def _uncertainty_at(self, at: int) -> int:
        return self._uncertainty + (at - (self._set_at or at)) // _DRIFT
