"""The runtime of `Client`: threads, and gRPC's synchronous channel."""

import contextlib
import functools
import math
import queue
import sys
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future, InvalidStateError
from typing import Any, TypeVar

from runwatch._transport.blocking_channel import BlockingChannel
from runwatch._transport.cancellable import ThreadTask, interrupted_by
from runwatch._transport.runtime import Closable, Notifier, longest_sleep

T = TypeVar("T")


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a shared coroutine to its end. On this runtime it blocks, and never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a coroutine of the blocking client was suspended")


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Turns a shared async generator into a plain one."""
    try:
        while True:
            # A running event loop would adopt the generators that this step starts, and close
            # them when it ends, although the caller may go on iterating after that.
            hooks = sys.get_asyncgen_hooks()
            sys.set_asyncgen_hooks(None, None)
            try:
                item = drive(anext(items))
            except StopAsyncIteration:
                return
            finally:
                sys.set_asyncgen_hooks(*hooks)
            yield item
    finally:
        drive(items.aclose())


class Threads:
    """The Runtime in which waiting blocks a thread."""

    connect = BlockingChannel

    def loop(self) -> None:
        return None

    def is_closed(self, loop: None) -> bool:
        return False

    async def close_with_loop(self, connection: Closable) -> None:
        pass

    def spawn(
        self, work: Coroutine[Any, Any, None], then: Callable[[], object] | None = None
    ) -> ThreadTask:
        name = f"runwatch-{getattr(work, '__name__', 'task')}"
        task = ThreadTask(name, functools.partial(drive, work), then)
        task.start()
        return task

    def soon(self, callback: Callable[[], object]) -> None:
        callback()

    async def shielded(self, work: Coroutine[Any, Any, None]) -> None:
        await work

    def promise(self) -> Future[Any]:
        return Future()

    async def result(self, promise: Future[T]) -> T:
        while not promise.done():
            with contextlib.suppress(TimeoutError):
                promise.exception(longest_sleep())
        return promise.result()

    async def sleep(self, seconds: float) -> None:
        await self.until(Notifier(), lambda: False, seconds)

    async def until(
        self, changes: Notifier, condition: Callable[[], object], timeout: float | None = None
    ) -> bool:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # Unlike an Event, a SimpleQueue is safe in a signal handler that interrupts its reader.
        wakings: queue.SimpleQueue[None] = queue.SimpleQueue()

        def wake() -> None:
            wakings.put(None)

        changes.wakers.add(wake)
        try:
            while not condition():
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                with interrupted_by(wake), contextlib.suppress(queue.Empty):
                    wakings.get(timeout=min(left, longest_sleep()))
                changes.wakers.add(wake)
            return True
        finally:
            changes.wakers.discard(wake)


THREADS = Threads()


def in_thread(step: Coroutine[Any, Any, T]) -> Future[T]:
    """Runs a step of the blocking client in a thread of its own, until its future is cancelled."""
    answer: Future[T] = Future()

    async def run() -> None:
        with contextlib.suppress(InvalidStateError):
            try:
                answer.set_result(await step)
            except Exception as error:
                answer.set_exception(error)

    thread = THREADS.spawn(run())
    answer.add_done_callback(lambda _: thread.cancel() if answer.cancelled() else None)
    return answer
