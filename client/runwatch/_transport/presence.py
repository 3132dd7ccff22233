"""Whether a server is answering, for those who will not wait for one that is not."""

import time

from runwatch._transport.runtime import Notifier
from runwatch.shared.errors import CallError

# A server that has owed an answer for this long is taken to be absent.
SILENCE_SECONDS = 1.5


class Presence:
    """Hears how each try of a call ends. It takes no lock, so its verdict may be one try old."""

    def __init__(self, addresses: int) -> None:
        self._addresses = addresses
        self._failures = 0
        self._owed_since: float | None = None
        self.last_failure: CallError | None = None
        # This tells when failures have made the server absent. Silence takes `patience` to do so.
        self.changes = Notifier()

    @property
    def patience(self) -> float:
        """How much longer the server may be silent."""
        now, owed_since = time.monotonic(), self._owed_since
        return SILENCE_SECONDS if owed_since is None else owed_since + SILENCE_SECONDS - now

    @property
    def absent(self) -> bool:
        if self._owed_since is None:
            return False
        # A single failure may only mean that a connection was stale, or one replica is down.
        return self._failures > self._addresses or self.patience <= 0

    def expect(self, within: float = 0) -> None:
        """Notes that answers are awaited, from `within` seconds on and until `rest`."""
        self._failures, self._owed_since = 0, time.monotonic() + within

    def rest(self) -> None:
        self._owed_since = None

    def note(self, failure: CallError | None) -> None:
        """Notes a try that failed on the way, or with None one that the server answered."""
        self.last_failure = failure
        if failure:
            self._failures += 1
            if self.absent:
                self.changes.notify()
        elif self._owed_since is not None:
            self.expect()
