"""Keeps calls from being in flight while the process forks.

In a forked child, gRPC fails the calls that it has inherited, and in doing so it touches the state
of threads that were not copied. That aborts some children, and a process pool then waits for ever.
So a fork first interrupts watches and long polls, which resume afterwards, lets short calls
finish, and holds back new ones. Opening or closing a channel counts as a call, because a child
that is forked in the middle of either hangs.
"""

import os
import threading
import time
from collections.abc import Awaitable, Callable

# A fork is not held up for longer than this by a server that does not answer.
_LONGEST_WAIT = 1.0
# gRPC's own threads need a moment to wind up a call after it has ended for us.
_SETTLING_SECONDS = 0.01
_POLL_SECONDS = 0.001


class CallInterrupted(Exception):
    """A call was cancelled for a fork or by its guard, and should be made again."""


class ActiveCall:
    """A call that a fork must wait for or interrupt, from `begin` until `end`."""

    def __init__(self) -> None:
        self.interrupted = self.ended = False
        self.interrupt: Callable[[], object] | None = None
        self.on_end: Callable[[], object] | None = None

    def allow_interrupt(self, interrupt: Callable[[], object]) -> None:
        """Takes the function that cancels a call which could last long."""
        self.interrupt = interrupt
        if self.interrupted:
            interrupt()

    def cut(self) -> None:
        """Interrupts the call now, or as soon as it allows that."""
        if not self.interrupted:
            self.interrupted = True
            if interrupt := self.interrupt:
                interrupt()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        global _last_ended_at
        # The function refers to gRPC's call, which a traceback must not keep alive.
        self.interrupt, self.ended = None, True
        on_end, self.on_end = self.on_end, None
        if on_end:
            on_end()
        if self in _active_calls:
            _last_ended_at = time.monotonic()
            _active_calls.discard(self)


# No lock guards these, since a fork may come from a signal handler or a greenlet.
_active_calls: set[ActiveCall] = set()
_forking_threads: set[int] = set()
_last_ended_at = 0.0


async def begin(sleep: Callable[[float], Awaitable[None]]) -> ActiveCall:
    """Waits until no fork is under way, and registers a call."""
    active = ActiveCall()
    while True:
        # Registering before looking means that either we see the fork, or it sees us.
        _active_calls.add(active)
        # The garbage collector may close a stream in the forking thread, which cannot wait.
        if not _forking_threads or threading.get_ident() in _forking_threads:
            return active
        _active_calls.discard(active)
        await sleep(_POLL_SECONDS)


def register(**hooks: Callable[[], object]) -> None:
    """Calls `os.register_at_fork`, on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def _before_fork() -> None:
    _forking_threads.add(threading.get_ident())
    give_up_at = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < give_up_at:
        for active in _active_calls.copy():
            if active.interrupt:
                active.cut()
        if not _active_calls and time.monotonic() > _last_ended_at + _SETTLING_SECONDS:
            return
        time.sleep(_POLL_SECONDS)


def _after_fork_in_parent() -> None:
    _forking_threads.discard(threading.get_ident())


def _after_fork_in_child() -> None:
    _active_calls.clear()
    _forking_threads.clear()


register(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
