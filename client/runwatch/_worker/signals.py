"""SIGTERM and SIGINT, shared with the host program and kept from its forked children."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

from runwatch._transport import forks

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

# This maps each worker's `stop` to whether that worker serves in the main thread.
_serving: dict[Callable[[], None], bool] = {}
_forking = threading.local()


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` on a signal. That needs some worker to serve in the main thread."""
    in_main = threading.current_thread() is threading.main_thread()
    is_first = in_main and not _is_listening()
    _serving[stop] = in_main
    try:
        for number in _STOP_SIGNALS if is_first else ():
            if not _is_ours(handler := signal.getsignal(number)):
                # Python gives None for a handler that C code has installed.
                signal.signal(number, partial(_on_signal, handler or signal.SIG_DFL))
        yield
    finally:
        _serving.pop(stop, None)
        if in_main and not _is_listening():
            _restore_handlers()


def _is_listening() -> bool:
    return any(_serving.copy().values())


def _is_ours(handler: Any) -> bool:
    return getattr(handler, "func", None) is _on_signal


def _restore_handlers() -> None:
    """Puts back the handlers that ours replaced, but not over one that the program set later."""
    for number in _STOP_SIGNALS:
        handler: Any = signal.getsignal(number)
        if _is_ours(handler):
            signal.signal(number, *handler.args)


def _on_signal(replaced: Any, number: int, frame: FrameType | None) -> None:
    # A program that saved this handler may put it back or call it after its workers are gone. If a
    # newer one of ours is installed by then, that has told the workers already.
    installed: Any = signal.getsignal(number)
    is_listening = _is_listening()
    if not _is_ours(installed) or installed.args[0] is replaced:
        for stop in _serving.copy():
            stop()
    if callable(replaced):
        if not (is_listening and _is_pythons_own(replaced)):
            replaced(number, frame)
    elif replaced is signal.SIG_DFL and not is_listening and _is_ours(installed):
        signal.signal(number, replaced)
        signal.raise_signal(number)


def _is_pythons_own(handler: Any) -> bool:
    """Whether a handler would only raise KeyboardInterrupt, which the drain takes the place of."""
    owner = getattr(getattr(handler, "func", None), "__self__", None)
    return handler is signal.default_int_handler or isinstance(owner, asyncio.Runner)


def _block_signals() -> None:
    """Holds back signals until a child has its own handlers.

    A process pool may terminate a child just after the fork. Our handler would swallow that
    signal, and the pool would wait for the child for ever.
    """
    _forking.mask = None
    if _is_listening():
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)


def _unblock_signals() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _reset_in_child() -> None:
    try:
        _serving.clear()
        _restore_handlers()
    finally:
        _unblock_signals()


forks.register(
    before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_reset_in_child
)
