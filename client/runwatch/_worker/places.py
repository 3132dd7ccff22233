"""A worker's places. Work gives up its own while it waits for an approval or for its children."""

import logging
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from runwatch._transport.caller import deadline_after
from runwatch._transport.runtime import Notifier, Runtime
from runwatch._worker.claim_state import ClaimState
from runwatch.shared.errors import CallError
from runwatch.v1.update_pb2 import Update

logger = logging.getLogger("runwatch")

# A shorter wait keeps its place, which other work might then hold for hours.
_SHORTEST_WAIT = 0.05
_PAUSE_AFTER_FAILURE = 1.0
_LONG_WAIT = 60.0
_NO_PLACE = (
    "%s has waited a minute for a place to go on in; if it holds a lock that the work in those "
    "places needs, set max_waiting=0"
)
_FULL = (
    "%d operations wait without a place, so further ones keep theirs; raise max_waiting, or give "
    "children a higher priority than their parents"
)

# Finds out whether a claim's wait is one for which it may give up its place.
Test = Callable[[ClaimState], Awaitable[bool]]


@dataclass(eq=False)
class _Wait:
    claim: ClaimState
    test: Test | None
    test_at: float = field(default_factory=lambda: time.monotonic() + _SHORTEST_WAIT)


class Places:
    """`on_change` is called whenever a place may have become free."""

    def __init__(self, count: int, max_waiting: int, on_change: Callable[[], None]) -> None:
        self._count, self._max_waiting, self._on_change = count, max_waiting, on_change
        self._arrivals = Notifier()
        self._warned_of: set[str] = set()
        # The lock guards the fields below it.
        self._lock = threading.Lock()
        self._taken: set[ClaimState] = set()
        # These are the waits that have yet to be tested, and those that have passed.
        self._untested: dict[_Wait, None] = {}
        self._passed: dict[ClaimState, set[_Wait]] = {}
        # Work with a wait that has passed is in one of these. It keeps its place if too much waits.
        self._keeping: set[ClaimState] = set()
        self._waiting: set[ClaimState] = set()
        # This work has finished waiting, and gets the next places in this order.
        self._resuming: dict[ClaimState, None] = {}

    @property
    def free(self) -> int:
        return self._count - len(self._taken)

    @property
    def waiting(self) -> int:
        return len(self._waiting) + len(self._resuming)

    def take(self, claim: ClaimState) -> bool:
        """Gives new work a place, unless work that has finished waiting has taken the last."""
        with self._lock:
            if self.free > 0:
                self._taken.add(claim)
                _places_of[claim] = self
            return claim in self._taken

    def leave(self, claim: ClaimState) -> None:
        _places_of.pop(claim, None)
        with self._lock:
            for claims in (self._taken, self._keeping, self._waiting):
                claims.discard(claim)
            self._passed.pop(claim, None)
            self._resuming.pop(claim, None)
        self._share_out()

    def begin_wait(self, claim: ClaimState, test: Test | None) -> _Wait:
        with self._lock:
            self._untested[wait := _Wait(claim, test)] = None
        self._arrivals.notify()
        return wait

    def end_wait(self, wait: _Wait) -> None:
        """Of several waits at once only the last takes a place, which the others may depend on."""
        claim = wait.claim
        with self._lock:
            self._untested.pop(wait, None)
            if wait not in self._passed.get(claim, ()):
                return
            self._passed[claim].remove(wait)
            if self._passed[claim]:
                return
            del self._passed[claim]
            self._keeping.discard(claim)
            if claim in self._waiting:
                self._waiting.remove(claim)
                self._resuming[claim] = None
        self._share_out()

    def has_none(self, claim: ClaimState) -> bool:
        return claim in self._waiting

    async def resumed(self, claim: ClaimState, runtime: Runtime, deadline: float) -> None:
        """Waits for a place until `deadline`. Work that must stop does not wait."""
        stall = claim.as_claimed.policy.stall_timeout.ToTimedelta().total_seconds()
        warn_at = deadline_after(_LONG_WAIT)

        def may_go_on() -> bool:
            return claim not in self._resuming or bool(claim.stop_reason)

        while not may_go_on() and (left := deadline - time.monotonic()) > 0:
            if await runtime.until(claim.changes, may_go_on, min(left, stall / 3 or _LONG_WAIT)):
                return
            if time.monotonic() >= warn_at:
                self._warn(_NO_PLACE, claim.as_claimed.id)
            if stall:
                # A report keeps this wait from counting as a stall.
                latest = claim.progress.latest or Update(progress=claim.latest.progress)
                claim.progress.set(Update(progress=latest.progress))

    def go_on(self, claim: ClaimState) -> None:
        """Counts work that goes on without a place, so that no new work starts in its stead."""
        if claim in self._resuming:
            with self._lock:
                if claim in self._resuming:
                    self._seat(claim)
            self._share_out()

    async def test_waits(self, runtime: Runtime) -> None:
        """Frees the places of the waits that last, until it is cancelled."""
        while True:
            await runtime.until(self._arrivals, lambda: self._untested)
            now = time.monotonic()
            for wait in [one for one in [*self._untested] if one.test_at <= now]:
                if wait in self._untested:
                    await self._test(wait)
            due_at = min((wait.test_at for wait in [*self._untested]), default=now)
            await runtime.sleep(min(due_at - time.monotonic(), _SHORTEST_WAIT))

    async def _test(self, wait: _Wait) -> None:
        claim = wait.claim
        try:
            passes = wait.test is None or await wait.test(claim)
        except CallError:
            wait.test_at = deadline_after(_PAUSE_AFTER_FAILURE)
            return
        with self._lock:
            lasts = wait in self._untested and claim in _places_of
            self._untested.pop(wait, None)
            if lasts and passes:
                self._passed.setdefault(claim, set()).add(wait)
                if claim in self._taken:
                    self._keeping.add(claim)
        self._share_out()

    def _seat(self, claim: ClaimState) -> None:
        del self._resuming[claim]
        self._taken.add(claim)
        # Another of its waits may have passed meanwhile.
        if claim in self._passed:
            self._keeping.add(claim)

    def _warn(self, message: str, subject: object) -> None:
        if message not in self._warned_of:
            self._warned_of.add(message)
            logger.warning(message, subject)

    def _share_out(self) -> None:
        """Takes places from work that waits, and gives them first to work that has waited."""
        resumed = []
        with self._lock:
            while True:
                if self._resuming and self.free > 0:
                    resumed.append(next(iter(self._resuming)))
                    self._seat(resumed[-1])
                elif self._keeping and len(self._waiting) < self._max_waiting:
                    self._taken.remove(claim := self._keeping.pop())
                    self._waiting.add(claim)
                else:
                    break
        if self._keeping and self._max_waiting:
            self._warn(_FULL, self._max_waiting)
        for claim in resumed:
            claim.changes.notify()
        self._on_change()


# These are the claims that workers are running.
_places_of: dict[ClaimState, Places] = {}


@asynccontextmanager
async def waiting(
    claims: Iterable[ClaimState],
    runtime: Runtime,
    test: Test | None = None,
    deadline: float = math.inf,
    *,
    yields: bool = False,
) -> AsyncIterator[None]:
    """Lets the claims give up their places during the block, and has them take one after it.

    They do not wait for that after an exception or past `deadline`, since the code may be about
    to cancel the very children that have the places.

    With `yields`, a claim that is on its way to the worker goes first. A watch is woken by its
    child's claim, and taking that very place would send the child back to the queue for ever.
    """
    waits = [
        (places, places.begin_wait(claim, test))
        for claim in claims
        if (places := _places_of.get(claim)) and not claim.inherited
    ]
    try:
        yield
        if yields and any(places.has_none(wait.claim) for places, wait in waits):
            await runtime.sleep(_SHORTEST_WAIT)
        for places, wait in waits:
            places.end_wait(wait)
            await places.resumed(wait.claim, runtime, deadline)
    finally:
        for places, wait in waits:
            places.end_wait(wait)
            places.go_on(wait.claim)
