"""What the shared coroutines need from threads or from asyncio.

On threads, nothing that is awaited ever suspends: it blocks, and `blocking.drive` runs the
coroutine to its end in one step.
"""

from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Protocol

import grpc

from runwatch._transport.target import Target
from runwatch.v1 import credit_service_pb2_grpc, status_service_pb2_grpc, worker_service_pb2_grpc

Metadata = tuple[tuple[str, str], ...]

_STUBS: tuple[Callable[[Any], object], ...] = (
    status_service_pb2_grpc.StatusServiceStub,
    worker_service_pb2_grpc.WorkerServiceStub,
    credit_service_pb2_grpc.CreditServiceStub,
)


class Changes:
    """Wakes those who wait for a condition. It takes no lock, so a signal handler may notify."""

    def __init__(self) -> None:
        self.wakers: set[Callable[[], object]] = set()

    def notify(self) -> None:
        for wake in self.wakers.copy():
            wake()


class Task(Protocol):
    def cancel(self) -> object:
        """Raises asyncio.CancelledError where the task waits, once."""


class Promise(Protocol):
    def done(self) -> bool: ...
    def set_result(self, result: Any, /) -> None: ...


class Stream(Protocol):
    async def read(self, timeout: float) -> Any:
        """None at the end. After a TimeoutError, the stream is of no more use."""

    def close(self) -> None: ...


class Closable(Protocol):
    async def close(self) -> None: ...


class Channel(Closable, Protocol):
    async def call(self, method: str, request: Any, timeout: float, metadata: Metadata) -> Any: ...
    def watch(self, request: Any, metadata: Metadata) -> Stream: ...


class Runtime(Protocol):
    def place(self) -> Hashable:
        """Channels and promises work only in the place where they were made."""

    def is_gone(self, place: Any) -> bool: ...
    async def close_with_place(self, connection: Closable) -> None: ...
    def connect(self, target: Target, address: str, number: int) -> Channel: ...
    def spawn(
        self, work: Coroutine[Any, Any, None], then: Callable[[], object] | None = None
    ) -> Task:
        """`then` is called when the work is over, even if it was cancelled before it began."""

    def promise(self) -> Promise: ...
    async def result(self, promise: Any) -> Any: ...
    async def sleep(self, seconds: float) -> None: ...
    async def until(
        self, changes: Changes, condition: Callable[[], object], timeout: float | None = None
    ) -> bool: ...


def methods_of(channel: grpc.Channel | grpc.aio.Channel) -> dict[str, Any]:
    """By their bare names, which no two services share."""
    return {name: call for stub in _STUBS for name, call in vars(stub(channel)).items()}
