"""A worker's loop: claim, run a few at a time, and on a signal drain and hand back the rest."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from runwatch._endings import Stopped
from runwatch._errors import AlreadyDone, CallError, ClaimLost
from runwatch._transport.caller import SHORTEST_TRY, Caller, new_request_id
from runwatch._transport.failures import TRANSIENT
from runwatch._transport.runtime import Changes, Task
from runwatch._work import keeper, updates
from runwatch._work.claiming import process_name
from runwatch._work.finishing import Terms
from runwatch._work.holding import Holding
from runwatch._work.signals import stopped_by_signals
from runwatch.v1.worker_service_pb2 import ClaimRequest

logger = logging.getLogger("runwatch")

# After the drain: how long handlers get to notice, and then how long the requeues get.
_NOTICE_SECONDS = 1.0
_LAST_CALL_SECONDS = 3.0


@dataclass(frozen=True)
class Plan:
    caller: Caller
    request: ClaimRequest
    concurrency: int
    drain: float
    terms: Terms


class Shift:
    """One call of `serve`."""

    def __init__(self, plan: Plan, work_on: Callable[[Holding], Awaitable[None]]) -> None:
        self._plan, self._work_on, self._runtime = plan, work_on, plan.caller.runtime
        self._changes = Changes()
        self._running: set[Holding] = set()
        self._tasks: dict[Holding, Task] = {}
        self._stops = 0
        self._claiming = True
        self._refusal: Exception | None = None

    def stop(self) -> None:
        """The first call begins the drain, and a second one cuts it short."""
        self._stops += 1
        self._changes.notify()

    async def run(self) -> None:
        with stopped_by_signals(self.stop):
            claimer = self._runtime.spawn(self._claim_until_stopped(), then=self._claimed_last)
            try:
                await self._until(lambda: self._stops or not self._claiming)
            finally:
                self._stops = self._stops or 1
                claimer.cancel()
                await self._drain()
        if self._refusal:
            raise self._refusal

    async def _until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        await self._runtime.until(self._changes, condition, timeout)

    async def _claim_until_stopped(self) -> None:
        try:
            while not self._stops:
                await self._until(lambda: len(self._running) < self._plan.concurrency)
                self._tasks = {one: self._tasks[one] for one in self._running.copy()}
                if holding := await self._claim():
                    self._running.add(holding)
                    self._tasks[holding] = self._runtime.spawn(self._handle(holding))
        except Exception as refusal:
            self._refusal = refusal

    def _claimed_last(self) -> None:
        self._claiming = False
        self._changes.notify()

    async def _claim(self) -> Holding | None:
        caller = replace(self._plan.caller, retry_for=SHORTEST_TRY)
        request = ClaimRequest(request_id=new_request_id())
        request.MergeFrom(self._plan.request)
        request.lease.worker = request.lease.worker or process_name()
        warned = False
        while not self._stops:
            try:
                claimed = await caller.call_waiting("Claim", request, math.inf)
            except ClaimLost:
                return None
            except TRANSIENT as outage:
                if not warned:
                    logger.warning("the worker keeps trying to claim: %s", outage)
                warned = True
            except asyncio.CancelledError:
                await self._hand_back_unanswered(request)
                raise
            else:
                # A result is worth waiting out any outage for.
                patient = replace(caller, retry_for=math.inf)
                return keeper.hold(patient, claimed) if claimed.claim_token else None
        return None

    async def _hand_back_unanswered(self, request: ClaimRequest) -> None:
        """The server may have granted the claim just as the call was cut. A repeat finds it."""
        caller = replace(self._plan.caller, retry_for=0)
        request.wait_seconds = 0
        with suppress(CallError):
            claimed = await caller.call_once("Claim", request, _LAST_CALL_SECONDS)
            if claimed.claim_token:
                await _hand_back(keeper.hold(caller, claimed))

    async def _handle(self, holding: Holding) -> None:
        try:
            if self._stops:
                await _hand_back(holding)
            else:
                await self._work_on(holding)
        except (Exception, SystemExit) as error:
            if _tells_of_its_stop(error, holding):
                logger.info("%s", error)
            else:
                logger.exception("the work on %s raised an exception", holding.as_claimed.id)
        finally:
            self._running.remove(holding)
            self._changes.notify()

    async def _drain(self) -> None:
        def idle() -> bool:
            return not (self._running or self._claiming)

        for holding in self._running.copy():
            holding.draining = True
            holding.changes.notify()
        try:
            await self._until(lambda: idle() or self._stops > 1, self._plan.drain)
        finally:
            for holding in self._running.copy():
                holding.stop("shutdown")
            await self._until(idle, _NOTICE_SECONDS)
            await self._requeue_the_rest()

    async def _requeue_the_rest(self) -> None:
        async def requeue(holding: Holding) -> None:
            await _hand_back(holding)
            self._changes.notify()

        left = self._running.copy()
        for holding in left:
            self._runtime.spawn(requeue(holding))
        await self._until(
            lambda: not (self._claiming or any(holding.held for holding in left)),
            _LAST_CALL_SECONDS,
        )
        for holding in left:
            holding.release("lost")
        for task in self._tasks.copy().values():
            task.cancel()


def _tells_of_its_stop(error: BaseException, holding: Holding) -> bool:
    """The same exceptions about another operation fail the work, like any other."""
    if isinstance(error, Stopped):
        return error.operation.id == holding.as_claimed.id
    return isinstance(error, AlreadyDone | ClaimLost) and not holding.given_up


async def _hand_back(holding: Holding) -> None:
    try:
        with suppress(CallError):
            await holding.send([updates.requeue()])
    finally:
        holding.release("lost")
