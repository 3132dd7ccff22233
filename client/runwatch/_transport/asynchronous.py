"""The runtime of `AsyncClient`: tasks, and grpc.aio."""

import asyncio
import contextlib
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, TypeVar

import grpc

from runwatch._errors import Error
from runwatch._transport.runtime import Changes, Closable, Metadata, methods_of
from runwatch._transport.target import Target

T = TypeVar("T")


class _Poller:
    """grpc.aio has one thread for the whole process, which lives while any channel or call does.

    A fork does not copy the thread and grpc.aio never starts another, so a call would hang. That
    is why what is closed here drops its gRPC objects: a traceback might keep them otherwise.
    """

    running = lost = False

    @classmethod
    def before_fork(cls) -> None:
        cls.running = any("_poll_wrapper" in thread.name for thread in threading.enumerate())

    @classmethod
    def in_child(cls) -> None:
        cls.lost = cls.lost or cls.running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_Poller.before_fork, after_in_child=_Poller.in_child)


class _Stream:
    def __init__(self, call: grpc.aio.UnaryStreamCall[Any, Any]) -> None:
        self._call = call

    async def read(self, timeout: float) -> Any:
        async with asyncio.timeout(timeout):
            response = await self._call.read()
        return None if response is grpc.aio.EOF else response

    def close(self) -> None:
        # A call that is merely dropped stays open on the server.
        self._call.cancel()
        del self._call


class _Channel:
    def __init__(self, target: Target, address: str, number: int) -> None:
        if _Poller.lost:
            raise Error(
                "this process was forked while grpc.aio was in use, so AsyncClient cannot work in "
                "it; close AsyncClients before forking, start the process by spawn, or use Client"
            )
        self._channel = target.open(grpc.aio, address, number)
        self._methods = methods_of(self._channel)

    async def call(self, method: str, request: Any, timeout: float, metadata: Metadata) -> Any:
        call = self._methods[method](request, timeout=timeout, metadata=metadata)
        try:
            # Unshielded, gRPC replaces a CancelledError with its own, which anyio takes for a
            # stranger's and lets through a whole task group.
            return await asyncio.shield(call)
        finally:
            call.cancel()

    def watch(self, request: Any, metadata: Metadata) -> _Stream:
        return _Stream(self._methods["Watch"](request, metadata=metadata))

    async def close(self) -> None:
        await self._channel.close()
        del self._channel, self._methods


class Tasks:
    connect = _Channel

    def __init__(self) -> None:
        # A loop holds its tasks only weakly.
        self._running: set[asyncio.Task[None]] = set()
        self._in_loops: dict[asyncio.AbstractEventLoop, tuple[weakref.WeakSet[Closable], Any]] = {}

    def place(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def is_gone(self, place: asyncio.AbstractEventLoop) -> bool:
        return place.is_closed()

    async def close_with_place(self, connection: Closable) -> None:
        loop = self.place()
        if loop not in self._in_loops:
            for closed in filter(self.is_gone, self._in_loops.copy()):
                self._in_loops.pop(closed, None)
            closer = self._close_at_shutdown(loop)
            self._in_loops[loop] = (weakref.WeakSet(), closer)
            await anext(closer)
        self._in_loops[loop][0].add(connection)

    async def _close_at_shutdown(
        self, loop: asyncio.AbstractEventLoop
    ) -> AsyncGenerator[None, None]:
        """A loop has no hook for its end, but it closes its generators then."""
        connections, _ = self._in_loops[loop]
        try:
            yield
        finally:
            for connection in list(connections):
                await connection.close()
            # gRPC confirms a cancel a moment later, and logs an error if the loop is gone by then.
            await asyncio.sleep(0.01)

    def spawn(
        self, work: Coroutine[Any, Any, None], then: Callable[[], object] | None = None
    ) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        if then:
            task.add_done_callback(lambda _: then())
        return task

    def promise(self) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().create_future()

    async def result(self, promise: asyncio.Future[T]) -> T:
        return await promise

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def until(
        self, changes: Changes, condition: Callable[[], object], timeout: float | None = None
    ) -> bool:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            # The loop may have been closed since.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(woken.set)

        changes.wakers.add(wake)
        try:
            async with asyncio.timeout(timeout):
                while not condition():
                    await woken.wait()
                    woken.clear()
            return True
        except TimeoutError:
            return False
        finally:
            changes.wakers.discard(wake)


TASKS = Tasks()
