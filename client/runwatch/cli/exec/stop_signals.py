"""The signals that stop `runwatch exec` itself, at times when it has no command to pass them to."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP has arrived, and is to be treated as Ctrl-C is."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.exit_code = 128 + number


class StopSignals:
    """Raises Terminated in the main thread, and remembers which signals have arrived."""

    def __init__(self) -> None:
        self.received: set[int] = set()
        self._deferring = False
        for number in (signal.SIGTERM, signal.SIGHUP):
            # A signal that we were told to ignore, as by nohup, stays ignored.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Only notes the first signal, as when a shutdown reaches the command just before us."""
        self._deferring = True
        try:
            yield
        finally:
            self.stop_deferring()

    def stop_deferring(self) -> None:
        self._deferring = False

    def raise_if_received(self) -> None:
        if self.received:
            raise Terminated(min(self.received))

    def _handle(self, number: int, _frame: object) -> None:
        self.received.add(number)
        deferring, self._deferring = self._deferring, False
        if not deferring:
            raise Terminated(number)
