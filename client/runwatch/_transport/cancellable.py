"""Work in background threads that can be cancelled while it waits, as an asyncio task can.

The threads are reused, because starting one costs more than a brief task. They are not those of a
ThreadPoolExecutor, which a program cannot exit without.
"""

import contextlib
import contextvars
import queue
import threading
from asyncio import CancelledError
from collections.abc import Callable, Iterator

from runwatch._transport import forks

_IDLE_SECONDS = 0.25


class ThreadTask:
    """Runs `work` in a thread that does nothing else meanwhile, and then calls `then`."""

    def __init__(
        self, name: str, work: Callable[[], object], then: Callable[[], object] | None
    ) -> None:
        self.name, self.cancelled = name, False
        self.interrupt: Callable[[], object] | None = None
        # Copying the context keeps the caller's OpenTelemetry trace.
        self._work, self._then, self._variables = work, then, contextvars.copy_context()

    def start(self) -> None:
        try:
            thread = _idle.pop()
        except IndexError:
            _PooledThread(self).start()
        else:
            thread.inbox.put(self)

    def run(self) -> None:
        try:
            with contextlib.suppress(CancelledError):
                self._variables.run(self._work)
        finally:
            if self._then:
                self._then()

    def cancel(self) -> None:
        self.cancelled = True
        if interrupt := self.interrupt:
            interrupt()

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            self.cancelled = False
            raise CancelledError


class _PooledThread(threading.Thread):
    def __init__(self, task: ThreadTask) -> None:
        super().__init__(daemon=True)
        self.task: ThreadTask | None = task
        self.inbox: queue.SimpleQueue[ThreadTask] = queue.SimpleQueue()

    def run(self) -> None:
        while self.task:
            self.name = self.task.name
            self.task.run()
            self.task, self.name = None, "runwatch-idle"
            self.task = self._next_task()

    def _next_task(self) -> ThreadTask | None:
        _idle.append(self)
        with contextlib.suppress(queue.Empty):
            return self.inbox.get(timeout=_IDLE_SECONDS)
        try:
            _idle.remove(self)
        except ValueError:
            # This thread has just been chosen, and its task is on the way.
            return self.inbox.get()
        return None


# No lock guards this, since a signal handler may start a task.
_idle: list[_PooledThread] = []

forks.register(after_in_child=_idle.clear)


@contextlib.contextmanager
def interrupted_by(interrupt: Callable[[], object]) -> Iterator[None]:
    """Lets a cancel of the current task break a blocking wait, by calling `interrupt`."""
    thread = threading.current_thread()
    if not (isinstance(thread, _PooledThread) and (task := thread.task)):
        yield
        return
    task.interrupt = interrupt
    try:
        if task.cancelled:
            interrupt()
        yield
    finally:
        task.interrupt = None
        task.raise_if_cancelled()
