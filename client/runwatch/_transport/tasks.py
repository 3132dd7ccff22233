"""The runtime of `AsyncClient`: tasks, and grpc.aio."""

import asyncio
import contextlib
import functools
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import grpc

from runwatch._transport import forks
from runwatch._transport.forks import ActiveCall, CallInterrupted
from runwatch._transport.method import Response
from runwatch._transport.runtime import Call, Closable, Notifier, Stream
from runwatch._transport.target import Target
from runwatch.shared.errors import Error

T = TypeVar("T")


def shield(work: Awaitable[T]) -> asyncio.Future[T]:
    """Shields work like `asyncio.shield`, but logs no error if it fails after a cancel."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return asyncio.shield(task)


class _Poller:
    """Notices when a fork has lost grpc.aio's polling thread.

    That thread lives while any channel or call does. A fork does not copy it and grpc.aio never
    starts another, so a call in the child would hang. For the same reason, what is closed here
    drops its gRPC objects, which a traceback might otherwise keep alive.
    """

    running = lost = False

    @classmethod
    def before_fork(cls) -> None:
        cls.running = any("_poll_wrapper" in thread.name for thread in threading.enumerate())

    @classmethod
    def in_child(cls) -> None:
        cls.lost = cls.lost or cls.running


forks.register(before=_Poller.before_fork, after_in_child=_Poller.in_child)


def _cancel_at_fork(call: grpc.aio.Call, active: ActiveCall) -> None:
    """Lets a fork cancel a call. Even a short one cannot finish while its own loop is forking."""
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def cancel() -> None:
        call.cancel()
        active.end()

    def interrupt() -> None:
        if loop.is_closed():
            active.end()
        elif loop.is_running() and thread != threading.get_ident():
            loop.call_soon_threadsafe(cancel)
        else:
            cancel()

    active.allow_interrupt(interrupt)


async def _unless_interrupted(answer: Awaitable[T], active: ActiveCall) -> T:
    task = asyncio.current_task()
    assert task
    cancels = task.cancelling()
    try:
        return await answer
    except asyncio.CancelledError:
        if active.interrupted and task.cancelling() == cancels:
            raise CallInterrupted from None
        raise
    finally:
        # A failed future and its traceback would form a cycle that keeps gRPC's call alive.
        del answer


class _Stream:
    def __init__(self, call: grpc.aio.UnaryStreamCall[Any, Any], active: ActiveCall) -> None:
        self._call, self._active = call, active
        _cancel_at_fork(call, active)

    async def read(self, timeout: float) -> Any:
        async with asyncio.timeout(timeout):
            response = await _unless_interrupted(self._call.read(), self._active)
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
        self._channel = channel = target.open(grpc.aio, address, number)
        self._bind = functools.cache(lambda method: method.bind(channel))

    async def call(self, call: Call[Response], timeout: float) -> Response:
        sent = self._bind(call.method)(call.request, timeout=timeout, metadata=call.metadata)
        _cancel_at_fork(sent, call.active)
        try:
            # Unshielded, gRPC replaces a CancelledError with its own, which anyio takes for a
            # stranger's and lets through a whole task group.
            response: Response = await _unless_interrupted(shield(sent), call.active)
            return response
        finally:
            sent.cancel()

    def stream(self, call: Call[Response]) -> Stream[Response]:
        return _Stream(self._bind(call.method)(call.request, metadata=call.metadata), call.active)

    async def close(self) -> None:
        await self._channel.close()
        del self._channel, self._bind


class Tasks:
    """The Runtime in which waiting suspends a task."""

    connect = _Channel

    def __init__(self) -> None:
        # A loop holds its tasks only weakly.
        self._running: set[asyncio.Task[None]] = set()
        self._in_loops: dict[asyncio.AbstractEventLoop, tuple[weakref.WeakSet[Closable], Any]] = {}

    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def is_closed(self, loop: asyncio.AbstractEventLoop) -> bool:
        return loop.is_closed()

    async def close_with_loop(self, connection: Closable) -> None:
        loop = self.loop()
        if loop not in self._in_loops:
            for closed in filter(self.is_closed, self._in_loops.copy()):
                self._in_loops.pop(closed, None)
            closer = self._close_at_shutdown(loop)
            self._in_loops[loop] = (weakref.WeakSet(), closer)
            await anext(closer)
        self._in_loops[loop][0].add(connection)

    async def _close_at_shutdown(
        self, loop: asyncio.AbstractEventLoop
    ) -> AsyncGenerator[None, None]:
        """Closes a loop's connections at its end, when it closes async generators like this."""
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

    def soon(self, callback: Callable[[], object]) -> None:
        self.loop().call_soon(callback)

    async def shielded(self, work: Coroutine[Any, Any, None]) -> None:
        await shield(self.spawn(work))

    def promise(self) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().create_future()

    async def result(self, promise: asyncio.Future[T]) -> T:
        return await promise

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def until(
        self, changes: Notifier, condition: Callable[[], object], timeout: float | None = None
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
                    changes.wakers.add(wake)
            return True
        except TimeoutError:
            return False
        finally:
            changes.wakers.discard(wake)


TASKS = Tasks()
