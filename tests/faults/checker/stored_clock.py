"""Turns the wall time that callers are shown into stored time, and back."""

import functools
import math
from bisect import bisect_right

from tests.faults.history import SECOND, SMALLEST_STEP

# However the wall clock is stepped, stored time must stay this close to the true time.
LARGEST_DRIFT = SECOND


def micros(time):
    return time.seconds * SECOND + time.nanos // 1000


def whole_steps(length):
    """Rounds the difference between two clocks to what the harness can have made it."""
    return round(length / SMALLEST_STEP) * SMALLEST_STEP


class StoredClock:
    """It goes by the steps that the server noted, which clocks.py compares with the true ones."""

    def __init__(self, history):
        steps = history.stored.clock_steps
        self.steps = [at for at, _ in steps]
        self._offsets = [0, *(offset for _, offset in steps)]
        bounds = [history.calls[0].sent_at, *self.steps, history.restarted_at]
        self._spans = list(zip(bounds, bounds[1:], self._offsets, strict=False))
        # How far stored time has been from the true time: what an offset had beyond the steps.
        self.drift = min(LARGEST_DRIFT, max(abs(it - whole_steps(it)) for it in self._offsets))
        self.from_wall = functools.cache(self._from_wall)

    def read(self, timestamp):
        """The stored time of a timestamp, or 0 if that is not set."""
        return (wall := micros(timestamp)) and self.from_wall(wall)

    def to_wall(self, at):
        return at - self._offsets[bisect_right(self.steps, at)]

    def next_step(self, at):
        return next((step for step in self.steps if step > at), math.inf)

    def _from_wall(self, wall):
        """Steps are far longer than a round, so only the right offset puts a time within it."""

        def distance(span):
            start, end, offset = span
            return max(start - (wall + offset), wall + offset - end)

        return wall + min(self._spans, key=distance)[2]
