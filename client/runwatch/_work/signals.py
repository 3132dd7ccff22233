"""SIGTERM and SIGINT, shared among the workers of a process."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Each worker's way to stop, and whether it serves in the main thread.
_serving: dict[Callable[[], None], bool] = {}
_replaced: dict[signal.Signals, Any] = {}


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Only the main thread can take signals. While it serves, they stop every thread's workers."""
    in_main = _serving[stop] = threading.current_thread() is threading.main_thread()
    if in_main and not _replaced:
        for number in (signal.SIGTERM, signal.SIGINT):
            _replaced[number] = signal.signal(number, _stop_all)
    try:
        yield
    finally:
        _serving.pop(stop, None)
        if in_main and not any(_serving.copy().values()):
            _restore_handlers()


def _restore_handlers() -> None:
    while _replaced:
        signal.signal(*_replaced.popitem())


def _stop_all(*_: object) -> None:
    for stop in _serving.copy():
        stop()


def _after_fork() -> None:
    """No worker serves in the child, which would otherwise be deaf to `Process.terminate`."""
    _serving.clear()
    _restore_handlers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
