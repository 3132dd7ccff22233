"""A command in a process group of its own, which still behaves as if a shell had started it."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from queue import SimpleQueue

from runwatch._transport.threads import THREADS, drive, in_thread
from runwatch.cli.exec.capture import Capture
from runwatch.cli.exec.group_members import GroupMembers
from runwatch.cli.exec.guardian import Guardian
from runwatch.cli.exec.stop_deadlines import StopDeadlines

_PASSED_ON = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGTSTP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH),
)
_POLL_SECONDS = 0.02
# A large process takes time to die. The wait has a limit, since one stuck in a driver never does.
_LONGEST_DEATH = 5.0


class ProcessGroup:
    """A running command. The main thread must start it and wait for it; any thread may end it."""

    def __init__(
        self,
        arguments: list[str],
        environment: Mapping[str, str],
        capture: Capture | None,
        deadlines: StopDeadlines,
        *,
        one_sigterm: bool,
    ) -> None:
        """`one_sigterm` is for a child, whose stop comes from the server and from an outer `exec`.

        A second SIGTERM could interrupt a command that is saving its work.
        """
        # Whoever takes this lock sends that signal. A signal handler may try it, as it never waits.
        self._first_sigterm = threading.Lock() if one_sigterm else None
        # These are the signals that we were sent, and have passed on.
        self.received: set[int] = set()
        self._capture, self._kill_after = capture, deadlines.kill_after
        self.interrupted = self.died_of_signal = self.ended_by_us = False
        # If we had to kill the group, this is how many seconds it was given.
        self.killed_after: float | None = None
        self._kill_at, self._given = math.inf, 0.0
        self._killer: threading.Thread | None = None
        self._over = False
        self._ending = threading.Lock()
        # Unlike an Event, this queue may be used by a signal handler.
        self._sigterms: SimpleQueue[bool] = SimpleQueue()
        # The command may be running, and signalled, before Popen has returned.
        early: list[int] = []
        # A signal that we were told to ignore, as by nohup, stays ignored.
        self._handlers = {
            number: signal.signal(number, lambda number, _: early.append(number))
            for number in _PASSED_ON
            if signal.getsignal(number) != signal.SIG_IGN
        }
        self._guardian = Guardian(deadlines.after_our_death())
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
        """Waits for the command's exit code, which is 128 + N after signal N, as in a shell.

        If the group has had a SIGTERM from us, it also waits until all of the group is gone.
        """
        while os.WIFSTOPPED(status := self._next_status()):
            self._attend_to_stop(os.WSTOPSIG(status))
        code = self._leader.returncode = os.waitstatus_to_exitcode(status)
        _move_terminal(self._leader.pid, os.getpgrp())
        with self._ending:
            # A shell dies of SIGTERM at once, while the program that it ran is still stopping.
            if signal.SIGTERM in self.received:
                self._plan_kill(self._kill_after)
                self._start_killer()
            self._over = self._killer is None
        while self._killer and self._killer.is_alive():
            self._killer.join(_POLL_SECONDS)
        self._over = True
        self._restore_handlers()
        self._guardian.dismiss()
        self._sigterms.put(False)
        self.interrupted |= code == -signal.SIGINT
        self.died_of_signal = code < 0
        return code if code >= 0 else 128 - code

    def end(self, seconds: float, *, signalled: bool = False) -> None:
        """Sends the group SIGTERM, unless it is `signalled`, and SIGKILL within `seconds`."""
        with self._ending:
            if self._over:
                return
            first, self.ended_by_us = not self.ended_by_us, True
            # An inner `exec` asks for the time left as soon as it gets the signal.
            self._plan_kill(seconds)
            if first and not signalled:
                self._guardian.note_stopping()
                self._send(signal.SIGTERM)
            self._send(signal.SIGCONT)
            self._start_killer()

    def time_left(self) -> float:
        """Returns the seconds until SIGKILL, which are infinite unless the group is being ended."""
        return max(0, self._kill_at - time.monotonic())

    def wait_for_sigterm(self) -> bool:
        """Waits until we pass on a SIGTERM. Returns False once the command has ended."""
        return self._sigterms.get()

    def _plan_kill(self, seconds: float) -> None:
        if (kill_at := time.monotonic() + seconds) < self._kill_at:
            self._kill_at, self._given = kill_at, max(0, seconds)

    def _start_killer(self) -> None:
        if self._killer is None:
            self._killer = threading.Thread(target=self._kill_in_time, daemon=True)
            self._killer.start()

    def _kill_in_time(self) -> None:
        # Only a parent can wait for a process, and we are the parent of the leader alone.
        members = GroupMembers(self._leader.pid)
        while (running := members.any_running()) and self.time_left():
            time.sleep(_POLL_SECONDS)
        self._send(signal.SIGKILL)
        if running:
            self.killed_after = self._given
        give_up_at = time.monotonic() + _LONGEST_DEATH
        while members.any_running() and time.monotonic() < give_up_at:
            time.sleep(_POLL_SECONDS)

    def _next_status(self) -> int:
        async def wait() -> int:
            return os.waitpid(self._leader.pid, os.WUNTRACED)[1]

        # Inside waitpid, the main thread would sleep through a signal that another thread takes.
        return drive(THREADS.result(in_thread(wait())))

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _send(self, number: int) -> None:
        once = self._first_sigterm if number == signal.SIGTERM else None
        if once and not once.acquire(blocking=False):
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader.pid, number)

    def _pass_on(self, number: int, _frame: object) -> None:
        self.interrupted |= number == signal.SIGINT
        self.received.add(number)
        if number == signal.SIGWINCH and self._capture:
            self._capture.resize()
        if number == signal.SIGTERM:
            self._guardian.note_stopping()
            self._sigterms.put(True)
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
