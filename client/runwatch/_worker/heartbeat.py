"""Renews the leases of a process's claims together, watches them, and sends their progress."""

import functools
import logging
import math
import threading
import time
from collections.abc import Hashable
from dataclasses import replace

from runwatch import _tracing as tracing
from runwatch._transport import forks, rpc
from runwatch._transport.batching import cut
from runwatch._transport.caller import SHORTEST_TRY, Caller
from runwatch._transport.runtime import Notifier, Task
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.claim_watch import BRIEF_SECONDS, ClaimWatches
from runwatch._worker.phases import Phase
from runwatch._worker.report_sender import reports
from runwatch.shared.errors import BadToken, CallError, NotAllowed
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import ClaimResponse, HeartbeatRequest, HeartbeatResponse

logger = logging.getLogger("runwatch")

_BEATS_PER_LEASE = 4
# Long leases are renewed early too, so that `last_heard_at` shows whether a holder is alive.
_LONGEST_SILENCE = 10.0
_SHORTEST_PATIENCE = 1.0
# This passes between two rounds of progress, and before a failed heartbeat is repeated.
_PAUSE = 0.25


class _Heartbeat:
    """Serves the claims that share a service, a token and an event loop, while there are any."""

    def __init__(self, key: Hashable, caller: Caller) -> None:
        self._key, self._runtime = key, caller.runtime
        self._progress, self._plans = Notifier(), Notifier()
        self._watches = ClaimWatches(caller.runtime)
        # A claim leaves this without a lock, since a signal handler may end it.
        self._claims: dict[ClaimState, None] = {}
        self._beat_at = math.inf

    def add(self, claim: ClaimState) -> None:
        claim.on_end = functools.partial(self._remove, claim)
        claim.progress.changes = self._progress
        self._watches.add(claim)
        self._claims[claim] = None
        if claim.progress.unsent():
            self._progress.notify()
        if (beat_at := time.monotonic() + _period(claim)) < self._beat_at:
            self._beat_at = beat_at
            self._plans.notify()

    def operations(self) -> list[Operation]:
        return [one.as_claimed for one in self._claims.copy() if one.phase is not Phase.DROPPED]

    def _remove(self, claim: ClaimState) -> None:
        self._claims.pop(claim, None)
        self._watches.remove(claim)
        if not self._claims:
            self._plans.notify()

    async def run(self) -> None:
        helpers: list[Task] = []
        # Brief work is spared the helpers: its progress goes along with its ending.
        helpers_at = time.monotonic() + BRIEF_SECONDS
        try:
            while claims := self._still_held():
                if time.monotonic() >= helpers_at:
                    helpers.append(self._runtime.spawn(self._watches.run()))
                    helpers.append(self._runtime.spawn(self._send_progress()))
                    helpers_at = math.inf
                if time.monotonic() >= self._beat_at:
                    await self._beat(claims)
                else:
                    await self._rest(min(self._beat_at, helpers_at))
        finally:
            for helper in helpers:
                helper.cancel()

    def unregister(self) -> None:
        with _lock:
            if _heartbeats.get(self._key) is self:
                del _heartbeats[self._key]

    async def _rest(self, until: float) -> None:
        def plans_changed() -> bool:
            return self._beat_at < until or not self._claims

        await self._runtime.until(self._plans, plans_changed, until - time.monotonic())

    def _still_held(self) -> list[ClaimState]:
        for claim in self._claims.copy():
            if claim.phase is Phase.DROPPED:
                claim.abandon()
        with _lock:
            if not (claims := list(self._claims.copy())):
                del _heartbeats[self._key]
            return claims

    async def _beat(self, claims: list[ClaimState]) -> None:
        with _lock:
            period = min(map(_period, self._claims.copy()), default=_LONGEST_SILENCE)
            self._beat_at = time.monotonic() + period
        patience = min(max(period, _SHORTEST_PATIENCE), SHORTEST_TRY)
        for batch in cut(claims, lambda claim: len(claim.token)):
            request = HeartbeatRequest(claim_tokens=[claim.token for claim in batch])
            try:
                answer = await batch[0].caller.call_once(rpc.HEARTBEAT, request, patience)
            except CallError as error:
                if isinstance(error, BadToken | NotAllowed):
                    _abandon_refused(batch, error)
                # The server gives leases their time again after an outage, so the work goes on.
                with _lock:
                    self._beat_at = min(self._beat_at, time.monotonic() + _PAUSE)
            else:
                for claim in _apply(answer, batch):
                    # A claim whose ending is under way learns more from the answer to that.
                    if claim.held and claim.phase is not Phase.ENDING:
                        self._runtime.spawn(claim.lose_and_read("lost"))

    async def _send_progress(self) -> None:
        """Sends each claim's latest progress, in rounds, until it is cancelled."""

        def unsent() -> list[tuple[ClaimState, Update]]:
            return [
                (claim, new) for claim in self._claims.copy() for new in claim.progress.unsent()
            ]

        while True:
            await self._runtime.until(self._progress, unsent)
            if due := unsent():
                # What does not get through is tried again in the next round, with its newest value.
                caller = replace(due[0][0].sender.caller, retry_for=0)
                requests = [claim.sender.request(new) for claim, new in due]
                answers = await reports.submit_all(caller, requests)
                for (claim, new), answer in zip(due, answers, strict=True):
                    if not (isinstance(answer, CallError) and caller.is_transient(answer)):
                        claim.progress.sent = new
            await self._runtime.sleep(_PAUSE)


_heartbeats: dict[Hashable, _Heartbeat] = {}
_lock = threading.Lock()


def hold(caller: Caller, claimed: ClaimResponse) -> ClaimState:
    """Starts to renew and watch a claim that the server has granted."""
    return renew(ClaimState(caller, claimed))


def renew(claim: ClaimState) -> ClaimState:
    caller = claim.caller
    key = (caller.connection.target, caller.credentials.key, caller.runtime.loop())
    with _lock:
        if is_first := key not in _heartbeats:
            _heartbeats[key] = _Heartbeat(key, caller)
        heartbeat = _heartbeats[key]
        heartbeat.add(claim)
    # As in Batcher, no thread is started inside the lock, for gevent's sake.
    if is_first:
        try:
            with tracing.untraced():
                caller.runtime.spawn(heartbeat.run(), then=heartbeat.unregister)
        except BaseException:
            heartbeat.unregister()
            raise
    return claim


def is_held_here(operation: Operation) -> bool:
    """Whether this process renews a claim on the operation. A restarted one may reuse its name."""
    return any(
        (own.id, own.scope, own.created_at) == (operation.id, operation.scope, operation.created_at)
        for heartbeat in _heartbeats.copy().values()
        for own in heartbeat.operations()
    )


async def confirm(claim: ClaimState) -> bool:
    """Confirms one claim. Returns False if it has run out meanwhile."""
    try:
        await confirm_all([claim])
    except BaseException:
        claim.abandon()
        raise
    if not claim.held:
        await claim.release()
    return claim.held


async def confirm_all(claims: list[ClaimState]) -> None:
    """Tells the server that the claims of one answer have arrived, and notes which are lost.

    From this heartbeat on, losing a claim uses up an attempt, so the work may begin only after.
    """
    request = HeartbeatRequest(claim_tokens=[claim.token for claim in claims])
    for claim in claims:
        claim.move(Phase.CONFIRMING)
    for claim in _apply(await claims[0].caller.call(rpc.HEARTBEAT, request), claims):
        claim.lose("lost")
    for claim in claims:
        claim.move(Phase.WORKING)


def _apply(answer: HeartbeatResponse, claims: list[ClaimState]) -> list[ClaimState]:
    """Passes on the requests to cancel, and returns the claims that are lost."""
    lost, cancelled = set(answer.lost_tokens), set(answer.cancel_requested_tokens)
    for claim in claims:
        if claim.token in cancelled:
            claim.stop("cancelled")
    return [claim for claim in claims if claim.token in lost]


def _abandon_refused(claims: list[ClaimState], refusal: CallError) -> None:
    """Gives up the claims, except those whose token file may yet get a new token in time."""
    for claim in claims:
        if not claim.caller.is_transient(refusal):
            logger.error("the claim on %s cannot be renewed: %s", claim.as_claimed.id, refusal)
            claim.abandon(refusal)


def _period(claim: ClaimState) -> float:
    return min(claim.lease / _BEATS_PER_LEASE, _LONGEST_SILENCE)


def _after_fork() -> None:
    global _heartbeats, _lock
    _heartbeats, _lock = {}, threading.Lock()


forks.register(after_in_child=_after_fork)
