"""Worker and AsyncWorker: a user's function, together with the loop that feeds it claims."""

import asyncio
import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from runwatch._asyncio.claim import AsyncClaim
from runwatch._blocking.claim import Claim
from runwatch._transport.threads import drive
from runwatch._worker import exceptions, functions
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.loop import WorkerConfig, WorkerLoop

WorkerFunction = Callable[[Claim], Any]
AsyncWorkerFunction = Callable[[AsyncClaim], Awaitable[Any]]


def _reject_false_interruption(error: BaseException, interrupted: object) -> None:
    """Turns an interruption that nobody caused, as from awaiting a cancelled task, into a failure.

    Interrupted work is requeued without using an attempt, so a false one would recur for ever.
    """
    if exceptions.is_interruption(error) and not (interrupted or isinstance(error, GeneratorExit)):
        raise RuntimeError(f"the work raised {error!r}, but nobody had interrupted it") from error


class _WorkerBase(ABC):
    def __init__(self, function: Callable[..., Any], config: WorkerConfig) -> None:
        functions.require_function(function, "worker")
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function, self._config = function, config
        self._loop = WorkerLoop(config, self._work_on)
        self._serving = threading.Lock()

    def stop(self) -> None:
        """Begins the drain, as SIGTERM does, or cuts it short. Any thread may call it."""
        self._loop.stop()

    async def _serve(self) -> None:
        if not self._serving.acquire(blocking=False):
            raise RuntimeError("this worker is serving already; for more at once, set concurrency")
        try:
            await self._loop.run()
        finally:
            self._loop = WorkerLoop(self._config, self._work_on)
            self._serving.release()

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

    def serve(self) -> None:
        """Claims and runs work until SIGTERM, SIGINT or `stop`."""
        drive(self._serve())

    async def _work_on(self, state: ClaimState) -> None:
        with Claim(state, self._config.exit_policy) as claim:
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

    async def serve(self) -> None:
        """Claims and runs work until SIGTERM, SIGINT or `stop`."""
        await self._serve()

    async def _work_on(self, state: ClaimState) -> None:
        task = asyncio.current_task()
        assert task
        async with AsyncClaim(state, self._config.exit_policy) as claim:
            try:
                result = await self(claim)
            except BaseException as error:
                _reject_false_interruption(error, task.cancelling())
                raise
            if result is not None:
                claim.result = result
