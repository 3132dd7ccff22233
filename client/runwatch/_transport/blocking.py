"""The runtime of `Client`: threads, and gRPC's synchronous channel."""

import contextlib
import contextvars
import functools
import math
import os
import queue
import threading
import time
from asyncio import CancelledError
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

import grpc

from runwatch._transport.runtime import Changes, Closable, Metadata, methods_of
from runwatch._transport.target import Target
from runwatch.v1.status_service_pb2_grpc import StatusServiceStub

T = TypeVar("T")


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a coroutine of the blocking client was suspended")


class _Thread(threading.Thread):
    """Runs a coroutine, and can be cancelled while that waits, as an asyncio task can."""

    def __init__(self, work: Coroutine[Any, Any, None], then: Callable[[], object] | None) -> None:
        super().__init__(name=f"runwatch-{getattr(work, '__name__', 'task')}", daemon=True)
        self.cancelled = False
        self.interrupt: Callable[[], object] | None = None
        # The context carries the caller's trace.
        self._work, self._then, self._variables = work, then, contextvars.copy_context()

    def run(self) -> None:
        try:
            with contextlib.suppress(CancelledError):
                self._variables.run(drive, self._work)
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


@contextlib.contextmanager
def _interrupted_by(interrupt: Callable[[], object]) -> Iterator[None]:
    thread = threading.current_thread()
    if not isinstance(thread, _Thread):
        yield
        return
    thread.interrupt = interrupt
    try:
        if thread.cancelled:
            interrupt()
        yield
    finally:
        thread.interrupt = None
        thread.raise_if_cancelled()


class _Stream:
    """Reads in the caller's thread, while a watchdog keeps the time.

    It has a channel of its own, on the shared connection, because under OpenTelemetry a call
    has no `cancel`, and closing its channel is the one way to end it.
    """

    def __init__(self, channel: grpc.Channel, request: Any, metadata: Metadata) -> None:
        self._channel = channel
        self._responses = StatusServiceStub(channel).Watch(request, metadata=metadata)
        self._process = os.getpid()
        self._deadline = self._alarm = math.inf
        self._closed = self._timed_out = False
        self._changed = threading.Condition()
        threading.Thread(target=self._keep_time, name="runwatch-watchdog", daemon=True).start()

    async def read(self, timeout: float) -> Any:
        with self._changed:
            self._deadline = time.monotonic() + timeout
            if self._deadline < self._alarm:
                self._changed.notify()
        try:
            with _interrupted_by(self._cancel):
                return next(self._responses, None)
        except (grpc.RpcError, ValueError):
            # The ValueError is that of a call begun on a closed channel.
            if self._timed_out:
                raise TimeoutError from None
            raise
        finally:
            self._deadline = math.inf

    def close(self) -> None:
        if self._process == os.getpid():
            self._cancel()
            # OpenTelemetry's generator ends its span.
            getattr(self._responses, "close", lambda: None)()

    def _cancel(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        getattr(self._responses, "cancel", lambda: None)()
        self._channel.close()

    def _keep_time(self) -> None:
        with self._changed:
            while not self._closed and (now := time.monotonic()) < (alarm := self._deadline):
                self._alarm = alarm
                self._changed.wait(min(alarm - now, threading.TIMEOUT_MAX))
            if self._closed:
                return
        self._timed_out = True
        self._cancel()


class _Channel:
    def __init__(self, target: Target, address: str, number: int) -> None:
        self._open = functools.partial(target.open, grpc, address, number)
        self._channel = self._open()
        self._methods = methods_of(self._channel)

    async def call(self, method: str, request: Any, timeout: float, metadata: Metadata) -> Any:
        call = self._methods[method]
        if not getattr(request, "wait_seconds", 0):
            return call(request, timeout=timeout, metadata=metadata)
        answer = call.future(request, timeout=timeout, metadata=metadata)
        try:
            with _interrupted_by(answer.cancel):
                return answer.result()
        finally:
            answer.cancel()

    def watch(self, request: Any, metadata: Metadata) -> _Stream:
        return _Stream(self._open(), request, metadata)

    async def close(self) -> None:
        self._channel.close()


class Threads:
    connect = _Channel

    def place(self) -> None:
        return None

    def is_gone(self, place: None) -> bool:
        return False

    async def close_with_place(self, connection: Closable) -> None:
        pass

    def spawn(
        self, work: Coroutine[Any, Any, None], then: Callable[[], object] | None = None
    ) -> _Thread:
        thread = _Thread(work, then)
        thread.start()
        return thread

    def promise(self) -> Future[Any]:
        return Future()

    async def result(self, promise: Future[T]) -> T:
        return promise.result()

    async def sleep(self, seconds: float) -> None:
        await self.until(Changes(), lambda: False, seconds)

    async def until(
        self, changes: Changes, condition: Callable[[], object], timeout: float | None = None
    ) -> bool:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # Unlike an Event, it may be used by a signal handler that interrupts its reader.
        wakings: queue.SimpleQueue[None] = queue.SimpleQueue()

        def wake() -> None:
            wakings.put(None)

        changes.wakers.add(wake)
        try:
            while not condition():
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                with _interrupted_by(wake), contextlib.suppress(queue.Empty):
                    wakings.get(timeout=min(left, 3600))
            return True
        finally:
            changes.wakers.discard(wake)


THREADS = Threads()
