"""The runtime of `AsyncClient`: tasks, and grpc.aio."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import grpc

from runwatch._transport.runtime import Changes, Metadata, methods_of
from runwatch._transport.target import Target

T = TypeVar("T")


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


class _Channel:
    def __init__(self, target: Target, address: str, number: int) -> None:
        self._channel = target.open(grpc.aio, address, number)
        self._methods = methods_of(self._channel)

    async def call(self, method: str, request: Any, timeout: float, metadata: Metadata) -> Any:
        return await self._methods[method](request, timeout=timeout, metadata=metadata)

    def watch(self, request: Any, metadata: Metadata) -> _Stream:
        return _Stream(self._methods["Watch"](request, metadata=metadata))

    async def close(self) -> None:
        await self._channel.close()


class Tasks:
    connect = _Channel

    def __init__(self) -> None:
        # A loop holds its tasks only weakly.
        self._running: set[asyncio.Task[None]] = set()

    def place(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def is_gone(self, place: asyncio.AbstractEventLoop) -> bool:
        return place.is_closed()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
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
