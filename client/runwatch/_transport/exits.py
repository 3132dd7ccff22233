"""Runs the client's last flushes when a process ends, also in a child of `multiprocessing`."""

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable

_flushes: list[Callable[[], object]] = []


def at_exit(flush: Callable[[], object]) -> None:
    """As with `atexit`, the flush that is registered last runs first."""
    _flushes.insert(0, flush)
    atexit.register(flush)


def expect_flush() -> None:
    """Notes that this process has something to flush."""
    _flush_when_child_ends(os.getpid())


@functools.cache
def _flush_when_child_ends(_process: int) -> None:
    """A child of `multiprocessing` runs no `atexit` handler, but it does wait for its threads."""

    def flush_all() -> None:
        threading.main_thread().join()
        for flush in _flushes:
            flush()

    if "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process():
        threading.Thread(target=flush_all, name="runwatch-flush", daemon=False).start()
