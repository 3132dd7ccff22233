"""Runs the demo's callers and workers, each a thread that knows the others through the server."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from runwatch import Client, Error
from runwatch.cli.demo import orders, workers


@contextmanager
def running(rw: Client, settings: workers.Settings) -> Iterator[None]:
    """Keeps work moving until the block ends."""
    stopped = threading.Event()

    def repeat(step: Callable[[], None], period: float) -> None:
        while not stopped.wait(period):
            try:
                step()
            except Error:
                # A visitor may cancel or change anything, and the demo goes on.
                stopped.wait(1)
            except Exception:
                if not stopped.is_set():
                    raise

    def start(step: Callable[[], None], period: float = 0) -> threading.Thread:
        thread = threading.Thread(target=repeat, args=(step, period), daemon=True)
        thread.start()
        return thread

    orders.open_up(rw)
    caller = start(partial(orders.top_up, rw), period=2)
    try:
        for worker in workers.all_workers(rw):
            start(partial(workers.work_once, rw, settings, *worker))
        yield
    finally:
        stopped.set()
        caller.join()
        # A worker that outlived the server would hold up the exit, to deliver its last output.
        with suppress(Error):
            orders.cancel_all(rw)
