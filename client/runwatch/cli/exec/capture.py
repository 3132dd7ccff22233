"""Copies a command's stdout and stderr to our own, and shows them to whoever else wants them."""

import errno
import math
import os
import select
import selectors
import signal
import termios
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from runwatch.shared.limits import MIB

_READ_BYTES = 64 * 1024
# A process that the command has left behind may hold its output open. After the command's end,
# that output is read for this long, and then only for as much as a pipe can already hold.
_LINGER_SECONDS = 1.0
_LARGEST_PIPE = MIB
_OUTPUT_MODES = 1

# It is given what was read, which is empty at the end, and the name of the stream.
Listener = Callable[[bytes, str], object]


class _Relay(NamedTuple):
    stream: str
    source: int
    destination: int
    is_terminal: bool


class Capture:
    """Gives the command a pipe for each place that our streams go to, or a terminal for one."""

    def __init__(self, listeners: Sequence[Listener]) -> None:
        self._listeners = listeners
        # This says why some output could not be passed on, unless its reader has merely left.
        self.problem = ""
        self._relays: list[_Relay] = []
        self.stdout = self._open("stdout", 1)
        # Nothing tells in which order two pipes were written to, so one place gets one pipe.
        self.is_merged = _is_one_place(1, 2)
        self.stderr = os.dup(self.stdout) if self.is_merged else self._open("stderr", 2)
        self._selector = selectors.DefaultSelector()
        self._woken, self._waker = os.pipe()
        self._stop_at = math.inf
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def resize(self) -> None:
        """Gives the command's terminals the size of ours."""
        for relay in self._relays:
            if relay.is_terminal:
                with suppress(termios.error):
                    termios.tcsetwinsize(relay.source, termios.tcgetwinsize(relay.destination))

    def close(self) -> None:
        """Copies what is left, once the command has ended."""
        self._stop_at = time.monotonic() + _LINGER_SECONDS
        for descriptor in (self.stdout, self.stderr, self._waker):
            os.close(descriptor)
        self._thread.join()

    def _open(self, stream: str, destination: int) -> int:
        is_terminal = os.isatty(destination)
        source, sink = os.openpty() if is_terminal else os.pipe()
        if is_terminal:
            # Our own terminal turns "\n" into "\r\n", and the job's output should not have that.
            modes = termios.tcgetattr(sink)
            modes[_OUTPUT_MODES] &= ~termios.OPOST
            termios.tcsetattr(sink, termios.TCSANOW, modes)
        self._relays.append(_Relay(stream, source, destination, is_terminal))
        self.resize()
        return sink

    def _copy(self) -> None:
        # While the command has the terminal, writing to it could otherwise stop us.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
        for relay in self._relays:
            self._selector.register(relay.source, selectors.EVENT_READ, relay)
        self._selector.register(self._woken, selectors.EVENT_READ)
        overtime_bytes = 0
        while self._relays and overtime_bytes <= 2 * _LARGEST_PIPE:
            left = max(0, self._stop_at - time.monotonic())
            if not (ready := self._selector.select(None if left == math.inf else left)):
                break
            for key, _ in ready:
                if key.data is None:
                    self._selector.unregister(self._woken)
                else:
                    size = self._copy_once(key.data)
                    overtime_bytes += 0 if left else size
        for relay in self._relays:
            self._end(relay)
        self._selector.close()
        os.close(self._woken)

    def _copy_once(self, relay: _Relay) -> int:
        try:
            data = os.read(relay.source, _READ_BYTES)
        except OSError as error:
            # This is how a terminal says that its last writer has gone.
            if error.errno != errno.EIO:
                raise
            data = b""
        # While the command has the terminal, no signal tells us of a new size.
        self.resize()
        try:
            _write_all(relay.destination, data)
        except OSError as error:
            if error.errno != errno.EPIPE:
                self.problem = f"the command's {relay.stream} was not written: {error.strerror}"
            # The command then fails to write, as it would have without us.
            self._end(relay)
        for listener in self._listeners:
            listener(data, relay.stream)
        if not data:
            self._end(relay)
        return len(data)

    def _end(self, relay: _Relay) -> None:
        self._relays = [other for other in self._relays if other is not relay]
        self._selector.unregister(relay.source)
        os.close(relay.source)


def _is_one_place(first: int, second: int) -> bool:
    with suppress(OSError):
        return os.path.sameopenfile(first, second)
    return False


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
