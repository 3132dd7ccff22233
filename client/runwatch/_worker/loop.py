"""A worker's loop: claim, run a few at a time, and on a signal drain and hand back the rest."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from runwatch import _tracing as tracing
from runwatch._transport import rpc
from runwatch._transport.caller import SHORTEST_TRY, Caller, deadline_after
from runwatch._transport.redirect import resolve
from runwatch._transport.runtime import Notifier, Task, longest_sleep
from runwatch._values.relatives import narrowed
from runwatch._values.typed import Reader
from runwatch._worker import acquisition, exceptions, sessions
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.completion import ExitPolicy, is_own_stop
from runwatch._worker.phases import Drain, Phase
from runwatch._worker.places import Places
from runwatch._worker.session import STATUS_SECONDS
from runwatch._worker.signals import stopped_by_signals
from runwatch.shared.errors import CallError, ClaimLost
from runwatch.shared.limits import BATCH_ITEMS
from runwatch.v1.worker_service_pb2 import BatchClaimRequest, RenewSessionRequest

logger = logging.getLogger("runwatch")

# When the drain is over, the user's code gets this long to notice, and the requeues get theirs.
_NOTICE_SECONDS = 1.0
_LAST_CALL_SECONDS = 3.0
# A free place is left empty for at most this long, for the sake of a larger batch.
_ENDING_SECONDS = 0.05


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker claims, how many at once, and how it stops."""

    caller: Caller
    request: BatchClaimRequest
    concurrency: int
    max_waiting: int
    drain: float
    exit_policy: ExitPolicy
    read_input: Reader


class WorkerLoop:
    """Claims and runs work for one call of `serve`."""

    def __init__(
        self, config: WorkerConfig, work_on: Callable[[ClaimState], Awaitable[None]]
    ) -> None:
        self._config, self._work_on, self._runtime = config, work_on, config.caller.runtime
        # `run` waits on a notifier of its own, so that the end of each task does not wake it.
        self._changes, self._stopping = Notifier(), Notifier()
        self._places = Places(config.concurrency, config.max_waiting, self._on_places_changed)
        # This has the work that has given up its place too.
        self._running: set[ClaimState] = set()
        self._tasks: dict[ClaimState, Task] = {}
        # A host answers a signal by stopping its worker, so only a second of one kind is a repeat.
        self._stops = self._signals = 0
        self._claiming, self._in_outage = True, False
        self._refusal: Exception | None = None

    def stop(self) -> None:
        """Begins the drain, or cuts it short if the program has asked for it before."""
        self._stops += 1
        self._wake()

    def _on_signal(self) -> None:
        self._signals += 1
        self._wake()

    @property
    def _stopped(self) -> bool:
        return bool(self._stops or self._signals)

    def _wake(self) -> None:
        self._stopping.notify()
        self._changes.notify()

    async def run(self) -> None:
        caller = resolve(self._config.caller)
        self._config = replace(self._config, caller=caller)
        self._session = sessions.for_worker(caller, self._config.concurrency, self._describe)
        with stopped_by_signals(self._on_signal), tracing.untraced():
            tester = self._runtime.spawn(self._places.test_waits(self._runtime))
            claimer = self._runtime.spawn(self._claim_until_stopped(), then=self._claimed_last)
            try:
                await self._until(lambda: self._stopped or not self._claiming, on=self._stopping)
            finally:
                if not self._stopped:
                    self.stop()
                claimer.cancel()
                try:
                    await self._drain()
                finally:
                    tester.cancel()
                    await self._runtime.shielded(self._session.close())
        if self._refusal:
            raise self._refusal

    async def _until(
        self,
        condition: Callable[[], object],
        timeout: float = math.inf,
        *,
        on: Notifier | None = None,
    ) -> None:
        # An idle event loop would sleep through a signal, as an idle thread would.
        deadline = deadline_after(timeout)
        while not condition() and (left := deadline - time.monotonic()) > 0:
            await self._runtime.until(on or self._changes, condition, min(left, longest_sleep()))

    async def _claim_until_stopped(self) -> None:
        more_queued = idle = False
        try:
            while not self._stopped:
                await self._until(lambda: self._places.free > 0)
                if more_queued:
                    await self._await_endings()
                self._tasks = {one: self._tasks[one] for one in self._running.copy()}
                if (count := min(self._places.free, BATCH_ITEMS)) > 0:
                    got = await self._claim(count, idle=idle)
                    more_queued, idle = got == count, not got
        except Exception as refusal:
            self._refusal = refusal

    async def _await_endings(self) -> None:
        """Waits for the places that are about to be free, so that one call fills them all."""
        ending = {claim for claim in self._running.copy() if claim.phase is Phase.ENDING}
        await self._until(lambda: ending.isdisjoint(self._running.copy()), _ENDING_SECONDS)

    def _claimed_last(self) -> None:
        self._claiming = False
        self._wake()

    async def _claim(self, count: int, *, idle: bool) -> int:
        """Claims up to `count` operations, starts them, and returns how many it got."""
        template, session = self._config.request, self._session
        lease = template.lease.duration.ToTimedelta().total_seconds()
        caller = replace(self._config.caller, retry_for=SHORTEST_TRY, token_patience=lease)
        session.start()
        try:
            with session.call() as terms:
                request = acquisition.new_claim_request(template, terms)
                request.max_count = count
                request.scope.CopyFrom(narrowed(caller.scope(), template.scope))
                granted = await acquisition.poll(
                    caller, rpc.BATCH_CLAIM, request, math.inf, idle=idle
                )
                # A result is worth waiting out any outage for.
                patient = replace(caller, retry_for=math.inf)
                claims = [session.add(ClaimState(patient, one)) for one in granted.claims]
        except CallError as outage:
            # ClaimLost means that an earlier try's answer was lost, and its claims have run out.
            if not (caller.is_transient(outage) or isinstance(outage, ClaimLost)):
                raise
            if caller.is_transient(outage) and not self._in_outage:
                logger.warning("the worker keeps trying to claim: %s", outage)
                self._in_outage = True
            return 0
        self._in_outage = False
        self._running.update(claims)
        try:
            if claims:
                await session.opened()
            if idle:
                await acquisition.confirm(patient, claims)
        except CallError:
            for claim in claims:
                claim.abandon()
            raise
        finally:
            for claim in claims:
                self._tasks[claim] = self._runtime.spawn(
                    self._handle(claim, self._places.take(claim))
                )
        return len(claims)

    async def _handle(self, claim: ClaimState, has_place: bool) -> None:
        try:
            if claim.held and has_place and not self._stopped:
                await self._work_on(claim)
            else:
                await acquisition.hand_back(claim)
        except BaseException as error:
            if exceptions.is_interruption(error):
                raise
            stopped = is_own_stop(claim, error)
            if stopped and claim.drain is Drain.OVER:
                logger.warning("%s outlasted the drain: %s", claim.as_claimed.id, error)
            elif stopped:
                logger.info("%s", error)
            elif not exceptions.is_clean_exit(error):
                exceptions.log(claim.as_claimed.id, error)
        finally:
            self._running.remove(claim)
            self._places.leave(claim)

    def _on_places_changed(self) -> None:
        self._changes.notify()
        status = self._session.status
        if status.stopping or status.waiting != self._places.waiting:
            self._session.renew_soon(STATUS_SECONDS)

    def _describe(self, status: RenewSessionRequest) -> None:
        status.waiting, status.draining = self._places.waiting, self._stopped
        status.stopping = sum(not claim.held for claim in self._running.copy())

    async def _drain(self) -> None:
        def idle() -> bool:
            return not (self._running or self._claiming)

        def over() -> bool:
            return idle() or max(self._stops, self._signals) > 1

        deadline = deadline_after(self._config.drain)
        if self._running:
            self._session.renew_soon()
        for claim in self._running.copy():
            claim.drain = Drain.BEGUN
            claim.changes.notify()
        try:
            await self._until(over, self._config.drain)
        except asyncio.CancelledError:
            # Many hosts stop a task by cancelling it, so that counts as a call of `stop`.
            self.stop()
            await self._until(over, deadline - time.monotonic())
            raise
        finally:
            for claim in self._running.copy():
                claim.stop("shutdown")
            await self._until(idle, _NOTICE_SECONDS)
            await self._requeue_the_rest()

    async def _requeue_the_rest(self) -> None:
        claims = self._running.copy()
        for claim in claims:
            self._runtime.spawn(acquisition.hand_back(claim), then=self._changes.notify)
        await self._until(
            lambda: not (self._claiming or any(claim.held for claim in claims)), _LAST_CALL_SECONDS
        )
        for claim in claims:
            claim.abandon()
        for task in self._tasks.copy().values():
            task.cancel()
        # A cancelled task releases its claim as it leaves, and the event loop may end with `serve`.
        await self._until(
            lambda: not any(claim.winding_down for claim in self._running.copy()), _NOTICE_SECONDS
        )
