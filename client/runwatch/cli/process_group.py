"""A command in a process group of its own, which still behaves as if a shell had started it."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from runwatch._transport.threads import THREADS, drive
from runwatch._worker.turns import in_thread
from runwatch.cli.capture import Capture
from runwatch.cli.guardian import Guardian

_PASSED_ON = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGTSTP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH),
)


class ProcessGroup:
    """A running command. The main thread must start it and wait for it; any thread may end it."""

    def __init__(
        self,
        arguments: list[str],
        environment: Mapping[str, str],
        capture: Capture | None,
        kill_after: float,
    ) -> None:
        # These are the signals that we were sent, and have passed on.
        self.received: set[int] = set()
        self._capture, self._kill_after = capture, kill_after
        self.interrupted = False
        self.ended_by_us = False
        self._exited = False
        self._ending = threading.Lock()
        # The command may be running, and signalled, before Popen has returned.
        early: list[int] = []
        # A signal that we were told to ignore, as by nohup, stays ignored.
        self._handlers = {
            number: signal.signal(number, lambda number, _: early.append(number))
            for number in _PASSED_ON
            if signal.getsignal(number) != signal.SIG_IGN
        }
        self._guardian = Guardian(kill_after)
        try:
            self._leader = subprocess.Popen(
                arguments,
                process_group=0,
                close_fds=False,
                env=environment,
                stdout=capture.stdout if capture else None,
                stderr=capture.stderr if capture else None,
            )
        except OSError:
            self._guardian.dismiss()
            self._restore_handlers()
            raise
        self._guardian.guard(self._leader.pid)
        for number in self._handlers:
            signal.signal(number, self._pass_on)
        for caught in early:
            self._pass_on(caught, None)

    def wait(self) -> int:
        """Waits for the command's exit code, which is 128 + N after signal N, as in a shell."""
        while os.WIFSTOPPED(status := self._next_status()):
            self._attend_to_stop(os.WSTOPSIG(status))
        code = self._leader.returncode = os.waitstatus_to_exitcode(status)
        _move_terminal(self._leader.pid, os.getpgrp())
        with self._ending:
            self._exited = True
        self._guardian.dismiss()
        self._restore_handlers()
        self.interrupted |= code == -signal.SIGINT
        return code if code >= 0 else 128 - code

    def end(self) -> None:
        """Sends SIGTERM to the whole group, and SIGKILL to what is left after `kill_after`."""
        with self._ending:
            if self._exited:
                return
            self.ended_by_us = True
            self._send(signal.SIGTERM)
            self._send(signal.SIGCONT)
            kill_at = time.monotonic() + self._kill_after
            # Only a parent can wait for a process, and we are the parent of the leader alone.
            while self._send(0) and time.monotonic() < kill_at:
                time.sleep(0.02)
            self._send(signal.SIGKILL)

    def _next_status(self) -> int:
        async def wait() -> int:
            return os.waitpid(self._leader.pid, os.WUNTRACED)[1]

        # Inside waitpid, the main thread would sleep through a signal that another thread takes.
        return drive(THREADS.result(in_thread(wait())))

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _send(self, number: int) -> bool:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader.pid, number)
            return True
        return False

    def _pass_on(self, number: int, _frame: object) -> None:
        self.interrupted |= number == signal.SIGINT
        self.received.add(number)
        if number == signal.SIGWINCH and self._capture:
            self._capture.resize()
        self._send(number)

    def _attend_to_stop(self, number: int) -> None:
        """Hands the terminal to a command that has stopped to ask for it, or stops along with it.

        The command does not get the terminal unasked, so that a pager after us can keep it.
        """
        if number == signal.SIGSTOP:
            return
        ours, theirs = os.getpgrp(), self._leader.pid
        if number == signal.SIGTSTP or not _move_terminal(ours, theirs):
            # Our shell has to see us stop too. This returns at its `fg` or `bg`.
            had_terminal = _move_terminal(theirs, ours)
            os.kill(-ours if had_terminal else os.getpid(), signal.SIGSTOP)
        self._send(signal.SIGCONT)


def _move_terminal(holder: int, to: int) -> bool:
    """Gives the terminal to another group. Returns False unless `holder` had it."""
    # A background group that takes the terminal is stopped, unless it blocks SIGTTOU.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
    try:
        with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            if os.tcgetpgrp(terminal.fileno()) == holder:
                os.tcsetpgrp(terminal.fileno(), to)
                return True
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
