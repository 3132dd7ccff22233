"""SIGTERM and SIGINT, shared among the workers of a process and kept from its forked children."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

# This maps each worker's `stop` to whether that worker serves in the main thread.
_serving: dict[Callable[[], None], bool] = {}
_replaced: dict[signal.Signals, Any] = {}
_forking = threading.local()


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` on a signal. That needs some worker to serve in the main thread."""
    in_main = _serving[stop] = threading.current_thread() is threading.main_thread()
    if in_main and not _replaced:
        for number in _STOP_SIGNALS:
            # Python gives None for a handler that C code has installed.
            _replaced[number] = signal.signal(number, _stop_all) or signal.SIG_DFL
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


def _block_signals() -> None:
    """Holds back signals until a child has its own handlers.

    A process pool may terminate a child just after the fork. Our handler would swallow that
    signal, and the pool would wait for the child for ever.
    """
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS) if _replaced else None


def _unblock_signals() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _reset_in_child() -> None:
    try:
        _serving.clear()
        _restore_handlers()
    finally:
        _unblock_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_reset_in_child
    )
