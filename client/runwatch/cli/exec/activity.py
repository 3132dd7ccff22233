"""Tells the server that a command is printing, so that its job does not stall."""

import threading
from contextlib import suppress

from runwatch import CallError, Claim
from runwatch._transport.threads import drive
from runwatch._worker import updates

_REPORTS_A_TIMEOUT = 4
_LONGEST_PAUSE = 1.0


class ActivityReporter:
    """Reports from a thread of its own, so that an outage never holds up the command's output."""

    def __init__(self, job: Claim, stall_timeout: float) -> None:
        self._sender = job._state.sender
        self._pause = min(stall_timeout / _REPORTS_A_TIMEOUT, _LONGEST_PAUSE)
        self._wanted, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._report, daemon=True).start()

    def note(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()

    def _report(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            if self._closed.is_set():
                return
            # The job is running already, so this counts as activity and makes no event.
            with suppress(CallError):
                drive(self._sender.send(updates.start()))
            self._closed.wait(self._pause)
