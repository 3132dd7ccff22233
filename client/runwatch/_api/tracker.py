"""What `track` returns: a context manager that is also a decorator."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar, cast

from runwatch._api import functions
from runwatch._api.asyncio.claim import AsyncClaim
from runwatch._api.blocking.claim import Claim
from runwatch._models.operation import Operation
from runwatch._output.sender import is_on_event_loop
from runwatch._transport.caller import Caller
from runwatch._transport.redirect import resolve
from runwatch._transport.runtime import Runtime
from runwatch._transport.tasks import shield
from runwatch._transport.threads import THREADS, drive, in_thread
from runwatch._worker import acquisition, admission, optional
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.completion import ExitPolicy, complete
from runwatch._worker.holder import Holder
from runwatch._worker.work_context import WorkContext
from runwatch.v1.worker_service_pb2 import CreateRequest

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class _TrackerBase:
    def __init__(
        self, caller: Caller, request: CreateRequest, exit_policy: ExitPolicy, *, required: bool
    ) -> None:
        self._is_optional = not required and optional.applies_to(request.spec)
        self._caller, self._request, self._exit_policy = caller, request, exit_policy
        self._entered = False

    def __call__(self, function: F) -> F:
        """Tracks each call of a plain or async function as an operation of its own."""
        functions.require_function(function, "track")
        if inspect.isclass(function):
            raise TypeError("track cannot wrap a class; put it on one of the methods")
        wrap = self._wrap_async if functions.is_async(function) else self._wrap_plain
        return cast(F, functools.wraps(function)(wrap(function)))

    def _enter_once(self) -> None:
        if self._entered:
            raise RuntimeError("this block has been entered before; call track again for another")
        self._entered = True

    def _wrap_async(self, function: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
        async def tracked(*args: Any, **options: Any) -> Any:
            caller = resolve(self._caller)
            created = await self._create_from_async_code(caller)
            if isinstance(created, Operation):
                created = await _run_long(caller.runtime, self._admit(caller, created))
            return await created.finish_after(lambda: function(*args, **options))

        return tracked

    def _wrap_plain(self, function: Callable[..., Any]) -> Callable[..., Any]:
        # A plain function cannot await, and may be called where there is no event loop.
        caller = self._caller.on_threads()

        def tracked(*args: Any, **options: Any) -> Any:
            call = _Call(drive(self._acquire(caller)), self._exit_policy)
            try:
                with WorkContext().begin(call.holder):
                    value = function(*args, **options)
            except BaseException as error:
                drive(call.finish(None, error))
                raise
            # An async function under a plain decorator has not yet begun its work.
            if inspect.iscoroutine(value):
                return call.finish_after(lambda: value)
            drive(call.finish(value, None))
            return value

        return tracked

    async def _acquire(self, caller: Caller) -> ClaimState:
        caller = resolve(caller)
        created = await self._begin(caller)
        if isinstance(created, Operation):
            return await admission.wait_as_tracked(caller, created, self._request.lease)
        return created

    async def _begin(self, caller: Caller) -> ClaimState | Operation:
        begin = optional.begin if self._is_optional else acquisition.create
        return await begin(caller, self._request)

    async def _create_from_async_code(self, caller: Caller) -> "_Call | Operation":
        if not _would_block_loop(caller.runtime):
            return await self._create(caller)
        creating = in_thread(self._create(caller))
        try:
            return await shield(asyncio.wrap_future(creating))
        except asyncio.CancelledError:
            # The thread goes on to create the work, which would otherwise fail as `worker_lost`.
            creating.add_done_callback(_end_as_cancelled)
            raise

    # These two make the _Call themselves, so that a claim whose caller has left is dropped.

    async def _create(self, caller: Caller) -> "_Call | Operation":
        created = await self._begin(caller)
        return created if isinstance(created, Operation) else _Call(created, self._exit_policy)

    async def _admit(self, caller: Caller, blocked: Operation) -> "_Call":
        state = await admission.wait_as_tracked(caller, blocked, self._request.lease)
        return _Call(state, self._exit_policy)


class _Call:
    """One call of a decorated function, under its claim."""

    def __init__(self, state: ClaimState, exit_policy: ExitPolicy) -> None:
        self.holder, self._runtime = Holder(state), state.runtime
        self._exit_policy = replace(exit_policy, result_is_optional=True)

    async def finish(self, value: Any, error: BaseException | None) -> None:
        await complete(self.holder, self._exit_policy, value, error)

    async def finish_after(self, work: Callable[[], Awaitable[Any]]) -> Any:
        try:
            with WorkContext().begin(self.holder):
                value = await work()
        except BaseException as error:
            await _run(self._runtime, self.finish(None, error))
            raise
        await _run(self._runtime, self.finish(value, None))
        return value


def _end_as_cancelled(creating: "Future[_Call | Operation]") -> None:
    if not creating.exception() and isinstance(call := creating.result(), _Call):
        THREADS.spawn(call.finish(None, asyncio.CancelledError()))


async def _run(runtime: Runtime, step: Coroutine[Any, Any, T]) -> T:
    """Runs a step from async code. The blocking client's steps must not hold up the event loop."""
    if not _would_block_loop(runtime):
        return await step
    return await shield(asyncio.to_thread(drive, step))


async def _run_long(runtime: Runtime, step: Coroutine[Any, Any, T]) -> T:
    """Runs a step that waits for other work, and lets a cancel end it.

    It gets a thread of its own. In asyncio's few threads, calls that wait for admission would
    keep out the endings that they wait for.
    """
    if not _would_block_loop(runtime):
        return await step
    return await asyncio.wrap_future(in_thread(step))


def _would_block_loop(runtime: Runtime) -> bool:
    # Under another library, such as Trio, there is no loop of asyncio's to hand a step off from.
    return runtime is THREADS and is_on_event_loop()


class Tracker(_TrackerBase):
    """Tracks a `with` block, which is given the Claim, or each call of a decorated function."""

    def __enter__(self) -> Claim:
        self._enter_once()
        state = drive(self._acquire(self._caller))
        self._claim = Claim(state, self._exit_policy)
        return self._claim.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._claim.__exit__(kind, error, traceback)


class AsyncTracker(_TrackerBase):
    """Tracks an `async with` block, which is given the AsyncClaim, or a decorated function."""

    async def __aenter__(self) -> AsyncClaim:
        self._enter_once()
        state = await self._acquire(self._caller)
        self._claim = AsyncClaim(state, self._exit_policy)
        return await self._claim.__aenter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._claim.__aexit__(kind, error, traceback)
