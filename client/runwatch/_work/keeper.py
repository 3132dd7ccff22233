"""Looks after all of a process's claims at one service: one heartbeat, one flow of progress."""

import logging
import math
import os
import threading
import time
from collections.abc import Hashable

from runwatch._errors import BadToken, CallError, NotAllowed
from runwatch._transport.batching import cut
from runwatch._transport.caller import SHORTEST_TRY, Caller
from runwatch._transport.runtime import Changes
from runwatch._work.holding import Holding
from runwatch._work.lookout import Lookout
from runwatch.v1.worker_service_pb2 import BatchReportRequest, ClaimResponse, HeartbeatRequest

logger = logging.getLogger("runwatch")

_BEATS_PER_LEASE = 4
# A lost worker's machine is billed until it was last heard, so a long lease is renewed early.
_LONGEST_SILENCE = 10.0
_SHORTEST_PATIENCE = 1.0
_PAUSE = 0.25


class _Keeper:
    def __init__(self, key: Hashable, caller: Caller) -> None:
        self._key, self._runtime = key, caller.runtime
        self.changes, self.lookout = Changes(), Lookout()
        self._holdings: list[Holding] = []
        self._beat_at = math.inf

    def add(self, holding: Holding) -> None:
        first = not self._holdings
        self._holdings.append(holding)
        self._beat_at = min(self._beat_at, time.monotonic() + _period(holding))
        if first:
            self._runtime.spawn(self._keep())
        self.changes.notify()

    async def _keep(self) -> None:
        relay = self._runtime.spawn(self._relay_progress())
        try:
            while holdings := self._still_held():
                if time.monotonic() >= self._beat_at:
                    await self._beat(holdings)
                else:
                    await self._rest(self._beat_at)
        finally:
            relay.cancel()
            with _lock:
                if _keepers.get(self._key) is self:
                    del _keepers[self._key]

    async def _rest(self, until: float) -> None:
        def plans_changed() -> bool:
            return self._beat_at < until or not any(one.held for one in reversed(self._holdings))

        await self._runtime.until(self.changes, plans_changed, until - time.monotonic())

    def _still_held(self) -> list[Holding]:
        for holding in self._holdings.copy():
            if holding.forgotten:
                holding.release("lost")
        with _lock:
            self._holdings = [holding for holding in self._holdings if holding.held]
            if not self._holdings:
                del _keepers[self._key]
            return self._holdings.copy()

    async def _beat(self, holdings: list[Holding]) -> None:
        with _lock:
            period = min(map(_period, self._holdings))
            self._beat_at = time.monotonic() + period
        patience = min(max(period, _SHORTEST_PATIENCE), SHORTEST_TRY)
        for batch in cut(holdings, lambda holding: len(holding.token)):
            request = HeartbeatRequest(claim_tokens=[holding.token for holding in batch])
            try:
                answer = await batch[0].caller.call_once("Heartbeat", request, patience)
            except (BadToken, NotAllowed) as refusal:
                logger.error("%d claims cannot be renewed: %s", len(batch), refusal)
                for holding in batch:
                    holding.release("lost")
                continue
            except CallError:
                # The server gives leases their time again after an outage, so the work goes on.
                with _lock:
                    self._beat_at = min(self._beat_at, time.monotonic() + _PAUSE)
                continue
            lost, cancelled = set(answer.lost_tokens), set(answer.cancel_requested_tokens)
            for holding in batch:
                if holding.token in lost:
                    holding.release("lost")
                elif holding.token in cancelled:
                    holding.stop("cancelled")

    async def _relay_progress(self) -> None:
        while True:
            await self._runtime.until(self.changes, self._with_news)
            news = [(held, held.progress) for held in self._with_news() if held.progress]
            for batch in cut(news, lambda item: item[1].ByteSize()):
                request = BatchReportRequest(reports=[held.report_of(new) for held, new in batch])
                try:
                    await batch[0][0].caller.call_once("BatchReport", request, SHORTEST_TRY)
                except CallError:
                    continue
                for holding, update in batch:
                    holding.progress_sent = update
            await self._runtime.sleep(_PAUSE)

    def _with_news(self) -> list[Holding]:
        return [one for one in self._holdings if one.held and one.progress is not one.progress_sent]


_keepers: dict[Hashable, _Keeper] = {}
_lock = threading.Lock()


def hold(caller: Caller, claimed: ClaimResponse) -> Holding:
    key = (caller.connection.target, caller.token, caller.runtime.place())
    with _lock:
        if (keeper := _keepers.get(key)) is None:
            keeper = _keepers[key] = _Keeper(key, caller)
        holding = Holding(caller, claimed, keeper.changes)
        keeper.add(holding)
    keeper.lookout.add(holding)
    return holding


def _period(holding: Holding) -> float:
    return min(holding.lease / _BEATS_PER_LEASE, _LONGEST_SILENCE)


def _after_fork() -> None:
    global _keepers, _lock
    _keepers, _lock = {}, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
