"""A function made into a worker."""

import asyncio
import functools
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

from runwatch import _values as values
from runwatch._binding import described_as
from runwatch._calls import filters
from runwatch._transport.blocking import drive
from runwatch._transport.caller import Caller
from runwatch._values import Seconds, Several
from runwatch._work.claim import AsyncClaim, Claim
from runwatch._work.finishing import RetryOn, Terms
from runwatch._work.holding import Holding
from runwatch._work.serving import Plan, Shift
from runwatch.v1.worker_service_pb2 import ClaimRequest, Lease

P = ParamSpec("P")
F = TypeVar("F")
W = TypeVar("W")


def worker(
    caller: Caller,
    *names: str,
    kinds: Several = None,
    group: str | None = None,
    tags: Mapping[str, str] | None = None,
    concurrency: int = 1,
    worker: str = "",
    lease: Seconds = 30,
    retry_on: RetryOn = (),
    drain: Seconds = 25,
) -> Plan:
    """Decorates a function that takes a claim on work with one of `names`, and gives its result.

    Retryable and the exceptions of `retry_on` fail only the attempt. When the worker is stopped,
    work under way gets `drain` seconds, and what is left is requeued.
    """
    if not all(isinstance(name, str) for name in names):
        raise values.invalid("names", 'must be strings, as in @client.worker("resize")')
    if concurrency < 1:
        raise values.invalid("concurrency", f"is {concurrency}; it must be at least 1")
    request = ClaimRequest(
        filter=filters.select(None, kinds, names, group, tags),
        lease=Lease(worker=worker, duration=values.to_duration(lease, "lease")),
        scope=caller.scope(),
    )
    return Plan(caller, request, concurrency, values.to_timeout(drain, "drain"), Terms(retry_on))


def decorating(
    kind: Callable[[F, Plan], W], make_plan: Callable[Concatenate[Caller, P], Plan]
) -> Callable[Concatenate[Caller, P], Callable[[F], W]]:
    def decorator(caller: Caller, /, *args: P.args, **options: P.kwargs) -> Callable[[F], W]:
        plan = make_plan(caller, *args, **options)
        return lambda function: kind(function, plan)

    return described_as(make_plan, decorator, returns=Callable[..., kind])


@contextmanager
def _failing_unless(interrupted: Callable[[], object]) -> Iterator[None]:
    """Interrupted work is requeued without using an attempt, so a false alarm would loop for ever.

    Awaiting a task that was cancelled gives one.
    """
    try:
        yield
    except (Exception, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        if interrupted():
            raise
        raise RuntimeError(f"the work raised {error!r}, but nobody had interrupted it") from error


class _Serving(ABC):
    def __init__(self, function: Callable[..., Any], plan: Plan) -> None:
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function, self._plan = function, plan
        self._shift = Shift(plan, self._work_on)
        self._serving = threading.Lock()

    def stop(self) -> None:
        """Does what SIGTERM does. Any thread may call it."""
        self._shift.stop()

    async def _serve(self) -> None:
        if not self._serving.acquire(blocking=False):
            raise RuntimeError("this worker is serving already; for more at once, set concurrency")
        try:
            await self._shift.run()
        finally:
            self._shift = Shift(self._plan, self._work_on)
            self._serving.release()

    @abstractmethod
    async def _work_on(self, holding: Holding) -> None: ...


class Worker(_Serving):
    """Runs its function in threads. Calling the worker calls the function."""

    def __init__(self, function: Callable[[Claim], Any], plan: Plan) -> None:
        if inspect.iscoroutinefunction(function):
            raise TypeError("an async function needs the worker of an AsyncClient")
        super().__init__(function, plan)

    def __call__(self, claim: Claim) -> Any:
        return self._function(claim)

    def serve(self) -> None:
        """Claims and runs work until SIGTERM, SIGINT or `stop`."""
        drive(self._serve())

    async def _work_on(self, holding: Holding) -> None:
        with Claim(holding, self._plan.terms) as claim, _failing_unless(lambda: claim.stop_reason):
            if (result := self(claim)) is not None:
                claim.result = result


class AsyncWorker(_Serving):
    """Worker, for asyncio. It runs its function in tasks."""

    def __init__(self, function: Callable[[AsyncClaim], Awaitable[Any]], plan: Plan) -> None:
        if not inspect.iscoroutinefunction(function):
            raise TypeError("the worker of an AsyncClient needs an async function")
        super().__init__(function, plan)

    async def __call__(self, claim: AsyncClaim) -> Any:
        return await self._function(claim)

    async def serve(self) -> None:
        """Claims and runs work until SIGTERM, SIGINT or `stop`."""
        await self._serve()

    async def _work_on(self, holding: Holding) -> None:
        task = asyncio.current_task()
        assert task
        async with AsyncClaim(holding, self._plan.terms) as claim:
            with _failing_unless(task.cancelling):
                if (result := await self(claim)) is not None:
                    claim.result = result
