"""Keeps the time for blocking reads of streams, to which gRPC gives no timeout."""

import math
import threading
import time
from collections.abc import Callable

Alarm = Callable[[], object]


class Watchdog:
    """Calls each alarm at its time, from one thread that runs while any alarm is registered."""

    def __init__(self) -> None:
        self._times: dict[Alarm, float] = {}
        self._wakes_at = math.inf
        self._running = False
        # Its lock is reentrant, because the garbage collector may close a stream at any point.
        self._changed = threading.Condition()

    def set(self, alarm: Alarm, at: float) -> None:
        with self._changed:
            self._times[alarm] = at
            if at < self._wakes_at:
                self._changed.notify()
            starts, self._running = not self._running, True
        if starts:
            try:
                threading.Thread(target=self._run, name="runwatch-watchdog", daemon=True).start()
            except BaseException:
                self._running = False
                raise

    def remove(self, alarm: Alarm) -> None:
        with self._changed:
            self._times.pop(alarm, None)
            if not self._times:
                self._changed.notify()

    def _run(self) -> None:
        while due := self._await_due():
            for alarm in due:
                alarm()

    def _await_due(self) -> list[Alarm]:
        """Returns the alarms whose time has come, or none if none is left."""
        with self._changed:
            while times := self._times.copy():
                now, self._wakes_at = time.monotonic(), min(times.values())
                if self._wakes_at <= now:
                    due = [alarm for alarm, at in times.items() if at <= now]
                    for alarm in due:
                        self._times.pop(alarm, None)
                    return due
                self._changed.wait(min(self._wakes_at - now, threading.TIMEOUT_MAX))
            self._running = False
            return []
