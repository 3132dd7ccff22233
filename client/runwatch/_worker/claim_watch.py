"""The watches that bring news of claimed operations. Up to a hundred claims share one."""

import math
import threading
import time
from collections import defaultdict
from contextlib import aclosing, suppress
from dataclasses import replace

from runwatch._transport.batching import cut
from runwatch._transport.runtime import Notifier, Runtime, Task
from runwatch._transport.watch_stream import follow
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.phases import Phase
from runwatch.shared.errors import CallError, NotFound
from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.status_service_pb2 import WatchRequest

# Work that ends within this many seconds needs no watch, which would cost more than the work.
BRIEF_SECONDS = 0.1
# A watch takes in new claims by starting again, with a snapshot of all its operations. So one
# that would grow past this many is left alone.
_MOST_MERGED = 100
_PAUSE_AFTER_NOT_FOUND = 0.5


class _Watch:
    """Watches claimed operations of one scope, for as long as one of them is held."""

    def __init__(self, claims: list[ClaimState]) -> None:
        self._claims = claims
        self._caller = replace(claims[0].caller, retry_for=math.inf)
        self.scope, self.synced = _scope_of(claims[0]), False
        # Holding this while telling a claim its news keeps a retired watch from telling stale news.
        self._telling = threading.Lock()
        self._retired = False
        self._task: Task = self._caller.runtime.spawn(self._watch())

    def held(self) -> list[ClaimState]:
        return [claim for claim in self._claims if claim.held]

    def retire(self) -> list[ClaimState]:
        """Ends the watch, and returns the claims that need another."""
        with self._telling:
            self._retired = True
        self._task.cancel()
        return self.held()

    def end_if_unneeded(self) -> None:
        if not self._retired and not any(claim.held for claim in self._claims):
            self._retired = True
            self._task.cancel()

    async def _watch(self) -> None:
        # A refusal that ends the watch also reaches the heartbeat, which logs it.
        with suppress(CallError):
            while claims := self.held():
                with suppress(NotFound):
                    await self._follow(claims)
                # Retention or a failover has removed one of the operations. The heartbeat will
                # end its claim, and the others still need their news.
                await self._caller.runtime.sleep(_PAUSE_AFTER_NOT_FOUND)

    async def _follow(self, claims: list[ClaimState]) -> None:
        by_id = defaultdict(list)
        for claim in claims:
            by_id[claim.as_claimed.id].append(claim)
        request = WatchRequest(filter=Filter(ids=by_id), scope=self._caller.scope())
        async with aclosing(follow(self._caller, request, math.inf, start_over=True)) as responses:
            async for response in responses:
                with self._telling:
                    for event in () if self._retired else response.events:
                        for claim in by_id[event.operation.id]:
                            claim.observe(event.operation, snapshot=event.cause == CAUSE_SNAPSHOT)
                self.synced = response.synced


class ClaimWatches:
    """Puts claims under a watch while `run` runs. A snapshot tells them what they have missed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._arrivals = runtime, Notifier()
        # This maps each claim that has no watch yet to the time by which it must have one.
        self._unwatched: dict[ClaimState, float] = {}
        self._watches: list[_Watch] = []

    def add(self, claim: ClaimState) -> None:
        self._unwatched[claim] = time.monotonic() + BRIEF_SECONDS
        self._arrivals.notify()

    def remove(self, claim: ClaimState) -> None:
        """Forgets a claim that is no longer held."""
        if self._unwatched.pop(claim, None) is None:
            for watch in self._watches:
                watch.end_if_unneeded()

    async def run(self) -> None:
        while True:
            if not (unwatched := self._unwatched.copy()):
                await self._runtime.until(self._arrivals, lambda: self._unwatched)
            elif (left := min(unwatched.values()) - time.monotonic()) > 0:
                await self._runtime.sleep(left)
            else:
                by_scope = defaultdict(list)
                for claim in unwatched:
                    self._unwatched.pop(claim, None)
                    if not claim.held:
                        continue
                    # These wait for the server, which a watch would only make slower still.
                    if claim.phase in (Phase.CONFIRMING, Phase.ENDING):
                        self.add(claim)
                    else:
                        by_scope[_scope_of(claim)].append(claim)
                for claims in by_scope.values():
                    self._watch(claims)

    def _watch(self, claims: list[ClaimState]) -> None:
        """Opens a watch for new claims of one scope, in place of those that fit into it."""
        scope, kept = _scope_of(claims[0]), []
        for watch in sorted(self._watches, key=lambda watch: len(watch.held())):
            size = len(watch.held())
            # If watches were replaced before they had caught up, a slow server could starve them.
            if watch.synced and watch.scope == scope and len(claims) + size <= _MOST_MERGED:
                claims += watch.retire()
            elif size:
                kept.append(watch)
        opened = [_Watch(batch) for batch in cut(claims, lambda claim: len(claim.as_claimed.id))]
        self._watches = kept + opened
        # A claim that has ended just now did not find its watch.
        for watch in opened:
            watch.end_if_unneeded()


def _scope_of(claim: ClaimState) -> tuple[str, str]:
    return claim.caller.workspace, claim.caller.environment
