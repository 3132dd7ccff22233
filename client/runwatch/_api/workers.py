"""Worker and AsyncWorker: a user's function, together with the loop that feeds it claims."""

import asyncio
import functools
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from runwatch._api import functions
from runwatch._api.asyncio.claim import AsyncClaim
from runwatch._api.blocking.claim import Claim
from runwatch._transport.threads import drive
from runwatch._values.typed import Payload
from runwatch._worker import exceptions, updates
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.loop import WorkerConfig, WorkerLoop
from runwatch.shared.errors import InvalidField

logger = logging.getLogger("runwatch")

F = TypeVar("F", bound=Callable[..., Any])
WorkerFunction = Callable[[Claim[Payload]], Any]
AsyncWorkerFunction = Callable[[AsyncClaim[Payload]], Awaitable[Any]]


def _reject_false_interruption(error: BaseException, interrupted: object) -> None:
    """Turns an interruption that nobody caused, as from awaiting a cancelled task, into a failure.

    Interrupted work is requeued without using an attempt, so a false one would recur for ever.
    """
    if exceptions.is_interruption(error) and not (interrupted or isinstance(error, GeneratorExit)):
        raise RuntimeError(f"the work raised {error!r}, but nobody had interrupted it") from error


class _ServeMethod:
    """Gives a worker its next loop as soon as `serve` is looked up, so that `stop` can reach it.

    In `Thread(target=worker.serve)` or `create_task(worker.serve())`, the lookup is all that has
    surely happened when the caller goes on. It tells an early stop from one that is left over.
    """

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, worker: "_WorkerBase | None", owner: type) -> Any:
        if worker is not None:
            worker._next_loop()
        return self._method.__get__(worker, owner)


def _stoppable_from_lookup(method: F) -> F:
    return cast(F, _ServeMethod(method))


class _WorkerBase(ABC):
    def __init__(self, function: Callable[..., Any], config: WorkerConfig) -> None:
        functions.require_function(function, "worker")
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function, self._config = function, config
        self._loop: WorkerLoop | None = WorkerLoop(config, self._work_on)
        self._serving = threading.Lock()

    def stop(self) -> None:
        """Begins the drain, as SIGTERM does. A second call cuts it short. Any thread may call it.

        It also stops a `serve` that is about to start. After one has returned, it does nothing.
        """
        if loop := self._loop:
            loop.stop()

    def _next_loop(self) -> WorkerLoop:
        loop = self._loop = self._loop or WorkerLoop(self._config, self._work_on)
        return loop

    async def _serve(self) -> None:
        if not self._serving.acquire(blocking=False):
            raise RuntimeError("this worker is serving already; for more at once, set concurrency")
        try:
            await self._next_loop().run()
        finally:
            self._loop = None
            self._serving.release()

    async def _accept_input(self, state: ClaimState) -> bool:
        """Gives the input its type, or fails the work for good, since no retry would change it."""
        try:
            state.input = self._config.read_input(state.input)
        except InvalidField as error:
            logger.warning("%s fails as bad_input: %s", state.as_claimed.id, error.message)
            await state.send(updates.fail("bad_input", error.message))
            return False
        return True

    @abstractmethod
    async def _work_on(self, state: ClaimState) -> None: ...


class Worker(_WorkerBase):
    """Claims operations and runs a function on each, in threads."""

    def __init__(self, function: WorkerFunction, config: WorkerConfig) -> None:
        if functions.is_async(function):
            raise TypeError("an async function needs the worker of an AsyncClient")
        super().__init__(function, config)

    def __call__(self, claim: Claim) -> Any:
        """Calls the worker's function directly."""
        return self._function(claim)

    @_stoppable_from_lookup
    def serve(self) -> None:
        """Claims and runs work until SIGTERM, SIGINT or `stop`."""
        drive(self._serve())

    async def _work_on(self, state: ClaimState) -> None:
        with Claim(state, self._config.exit_policy) as claim:
            if not await self._accept_input(state):
                return
            try:
                result = self(claim)
            except BaseException as error:
                _reject_false_interruption(error, claim.stop_reason)
                raise
            if result is not None:
                claim.result = result


class AsyncWorker(_WorkerBase):
    """Claims operations and runs an async function on each, in tasks."""

    def __init__(self, function: AsyncWorkerFunction, config: WorkerConfig) -> None:
        if not functions.is_async(function):
            raise TypeError("the worker of an AsyncClient needs an async function")
        super().__init__(function, config)

    async def __call__(self, claim: AsyncClaim) -> Any:
        """Calls the worker's function directly."""
        return await self._function(claim)

    @_stoppable_from_lookup
    async def serve(self) -> None:
        """Claims and runs work until SIGTERM, SIGINT or `stop`."""
        await self._serve()

    async def _work_on(self, state: ClaimState) -> None:
        task = asyncio.current_task()
        assert task
        async with AsyncClaim(state, self._config.exit_policy) as claim:
            if not await self._accept_input(state):
                return
            try:
                result = await self(claim)
            except BaseException as error:
                _reject_false_interruption(error, task.cancelling())
                raise
            if result is not None:
                claim.result = result
