"""The interface through which the shared coroutines use threads or asyncio.

On threads, nothing that is awaited ever suspends: it blocks, and `threads.drive` runs the
coroutine to its end in one step.
"""

import threading
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from runwatch._transport.forks import ActiveCall
from runwatch._transport.method import Method, Response
from runwatch._transport.target import Target

Metadata = tuple[tuple[str, str], ...]

_Read = TypeVar("_Read", covariant=True)

_SIGNAL_CHECK_SECONDS, _HOUR = 0.2, 3600.0


def longest_sleep() -> float:
    """Returns how long the current thread may sleep without holding up a signal's handler.

    Python runs handlers in the main thread, when that is awake. A signal does not wake it if it
    comes just before the sleep, or if another thread takes it, as one does that is just starting.
    """
    is_main = threading.current_thread() is threading.main_thread()
    return _SIGNAL_CHECK_SECONDS if is_main else _HOUR


class Notifier:
    """Wakes those who wait for a condition. It takes no lock, so a signal handler may notify."""

    def __init__(self) -> None:
        self.wakers: set[Callable[[], object]] = set()

    def notify(self) -> None:
        """Calls each waker once. A waiter adds its own again before it checks its condition."""
        for wake in self.wakers.copy():
            self.wakers.discard(wake)
            wake()


class Task(Protocol):
    def cancel(self) -> object:
        """Raises asyncio.CancelledError where the task waits, once."""


class Promise(Protocol):
    def done(self) -> bool: ...
    def set_result(self, result: Any, /) -> None: ...


class Stream(Protocol[_Read]):
    async def read(self, timeout: float) -> _Read | None:
        """Returns the next response, or None at the end. A TimeoutError ruins the stream."""

    def close(self) -> None: ...


@dataclass(slots=True)
class Call(Generic[Response]):
    """What a channel is to send. A fork may interrupt it, through `active`."""

    method: Method[Any, Response]
    request: object
    metadata: Metadata
    active: ActiveCall


class Closable(Protocol):
    async def close(self) -> None: ...


class Channel(Closable, Protocol):
    """Makes calls. One that a fork or a guard interrupts raises CallInterrupted."""

    async def call(self, call: Call[Response], timeout: float) -> Response: ...
    def stream(self, call: Call[Response]) -> Stream[Response]: ...


class Runtime(Protocol):
    def loop(self) -> Hashable:
        """Returns the running event loop, if any. Channels and promises work only in theirs."""

    def is_closed(self, loop: Any) -> bool: ...
    async def close_with_loop(self, connection: Closable) -> None: ...
    def connect(self, target: Target, address: str, number: int) -> Channel: ...
    def spawn(
        self, work: Coroutine[Any, Any, None], then: Callable[[], object] | None = None
    ) -> Task:
        """Starts background work, and calls `then` when it is over or was cancelled unstarted."""

    def soon(self, callback: Callable[[], object]) -> None:
        """Calls back so that the tasks which this wakes do not hold up the caller's next call."""

    async def shielded(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs work that goes on even if the caller is cancelled."""

    def promise(self) -> Promise: ...
    async def result(self, promise: Any) -> Any: ...
    async def sleep(self, seconds: float) -> None: ...
    async def until(
        self, changes: Notifier, condition: Callable[[], object], timeout: float | None = None
    ) -> bool: ...
