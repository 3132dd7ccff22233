"""A session, which renews the leases of its claims together, and gets their news."""

import functools
import math
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runwatch import _tracing as tracing
from runwatch._transport import retry
from runwatch._transport.caller import SHORTEST_TRY, Caller, deadline_after
from runwatch._transport.runtime import Notifier, Runtime
from runwatch._worker import progress
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.holdings import Describe, Holdings
from runwatch._worker.notices import Notices
from runwatch._worker.phases import Phase
from runwatch.shared.errors import CallError, Unreachable
from runwatch.v1 import worker_service_pb2 as pb

_RENEWALS_A_LEASE = 4
# Long leases are renewed early too, so that `last_heard_at` shows whether a holder is alive.
_LONGEST_SILENCE = 10.0
# A worker with no claims renews only to stay listed.
_IDLE_SILENCE = 30.0
_SHORTEST_PATIENCE, _LAST_CALL_SECONDS = 1.0, 3.0
_PAUSE_AFTER_FAILURE = 0.25
# The list of workers shows within this time how a worker uses its places.
STATUS_SECONDS = 1.0
# A session goes on for this long after its last claim, so that brief work need not open a stream.
_LINGER_SECONDS = 2.0
# It goes on for this long if it has yet to tell the server of claims that nobody holds.
_STRAY_SECONDS = 60.0


class Session:
    """Its background tasks run while it has claims or `places`, and a little longer."""

    def __init__(
        self, caller: Caller, places: int = 0, describe: Describe = lambda _: None
    ) -> None:
        self.id, self.caller, self._places = secrets.token_hex(16), caller, places
        self._holdings = Holdings(caller, self.id, describe)
        self.claims, self.status = self._holdings.claims, self._holdings.status
        self._plans, self._progress = Notifier(), Notifier()
        self._renew_at, self._backoff = deadline_after(_IDLE_SILENCE), retry.Backoff()
        # How late the last failure of a renewal was noticed, as when C calls hold the GIL.
        self._lag = 0.0
        self._idle_since = math.inf if places else -math.inf
        # It is set while the background tasks run, and the lock guards that.
        self._notices: Notices | None = None
        self._lock = threading.Lock()

    @contextmanager
    def call(self) -> Iterator[pb.Session]:
        """Encloses a call that claims, and the `add` of its claims."""
        try:
            with self._holdings.call() as number:
                yield pb.Session(id=self.id, call=number, places=self._places)
        except BaseException:
            if self._holdings.has_strays:
                self._note_use()
                self.renew_soon(self._backoff.pause(math.inf))
                self.start()
            raise

    def add(self, claim: ClaimState) -> ClaimState:
        """Takes charge of a claim that the server has granted to this session."""
        claim.on_end = functools.partial(self._remove, claim)
        claim.progress.changes = self._progress
        self._holdings.left.discard(claim.token)
        self.claims[claim.token] = claim
        if claim.progress.unsent():
            self._progress.notify()
        self.renew_soon(_period(claim))
        self.start().expect(claim)
        return claim

    def let_go(self, token: str) -> None:
        """Leaves to its lease a claim that the server may have in this session."""
        self._holdings.left.add(token)
        self._note_use()
        self.renew_soon()

    def renew_soon(self, within: float = 0) -> None:
        if (at := time.monotonic() + within) < self._renew_at:
            self._renew_at = at
            self._plans.notify()

    async def renew_now(self, patience: float = _SHORTEST_PATIENCE) -> None:
        with suppress(CallError):
            await self._holdings.renew(patience)

    @property
    def is_open(self) -> bool:
        return self._notices is not None and self._notices.is_open

    async def opened(self) -> None:
        if notices := self._notices:
            await notices.opened()

    def start(self) -> Notices:
        with self._lock:
            if notices := self._notices:
                return notices
            notices = self._notices = Notices(self.caller, self.id, self.claims, self.renew_soon)
        # As in Batcher, no thread is started inside the lock, for gevent's sake.
        try:
            with tracing.untraced():
                self.caller.runtime.spawn(self._run(notices), lambda: self._stop(notices))
        except BaseException:
            self._stop(notices)
            raise
        return notices

    async def rest(self, runtime: Runtime) -> None:
        """Ends the background tasks now, unless there are claims."""
        if (notices := self._notices) and not self.claims:
            self._idle_since = -math.inf
            self._plans.notify()
            await notices.closed(runtime, _SHORTEST_PATIENCE)

    async def close(self) -> None:
        """Says that the worker has gone."""
        self.status.gone = True
        if self._holdings.last_call:
            await self.renew_now(_LAST_CALL_SECONDS)
        await self.rest(self.caller.runtime)

    def _remove(self, claim: ClaimState, *, lives_on: bool) -> None:
        if self.claims.get(claim.token) is claim:
            self.let_go(claim.token) if lives_on else self._note_use()
            self.claims.pop(claim.token, None)
            if self._places and claim.winding_down:
                # Its function may hang, and keep the place.
                self.renew_soon(STATUS_SECONDS)
            if not (self.claims or self._places):
                self._plans.notify()

    def _note_use(self) -> None:
        self._idle_since = max(self._idle_since, time.monotonic())

    @property
    def _needed_until(self) -> float:
        extra = _STRAY_SECONDS if self._holdings.has_strays else _LINGER_SECONDS
        return math.inf if self.claims else self._idle_since + extra

    def _stop(self, notices: Notices, *, only_if_idle: bool = False) -> bool:
        """Has the next `start` begin afresh. Returns whether these background tasks are over."""
        with self._lock:
            is_needed = only_if_idle and time.monotonic() < self._needed_until
            if self._notices is notices and not is_needed:
                self._notices = None
            return self._notices is not notices

    async def _run(self, notices: Notices) -> None:
        def each() -> list[progress.Progress]:
            return [claim.progress for claim in self.claims.copy().values()]

        sender = self.caller.runtime.spawn(
            progress.send_in_rounds(self.caller.runtime, self._progress, each)
        )
        try:
            notices.open()
            while not self._stop(notices, only_if_idle=True):
                await (
                    self._renew(notices) if time.monotonic() >= self._renew_at else self._sleep()
                )
        finally:
            notices.close()
            sender.cancel()

    async def _sleep(self) -> None:
        def wake_at() -> float:
            return min(self._renew_at, self._needed_until)

        planned = wake_at()
        await self.caller.runtime.until(
            self._plans, lambda: wake_at() < planned, planned - time.monotonic()
        )

    async def _renew(self, notices: Notices) -> None:
        self._renew_at = deadline_after(_IDLE_SILENCE)
        claims = self.claims.copy().values()
        self.renew_soon(period := min(map(_period, claims), default=_IDLE_SILENCE))
        for claim in claims:
            if claim.phase is Phase.DROPPED:
                claim.abandon()
        if not (claims or self._places or self._holdings.has_strays):
            return
        patience = min(max(period, _SHORTEST_PATIENCE), SHORTEST_TRY) + 2 * self._lag
        began = time.monotonic()
        try:
            await self._holdings.renew(patience)
        except CallError as failure:
            # The server gives leases their time again after an outage, so the work goes on.
            self._lag = max(0, time.monotonic() - began - patience)
            self.renew_soon(_PAUSE_AFTER_FAILURE if claims else self._backoff.pause(math.inf))
            if isinstance(failure, Unreachable):
                notices.replace()
        else:
            self._backoff = retry.Backoff()
            self._lag = min(self._lag, time.monotonic() - began)
            if self._holdings.has_strays:
                self.renew_soon(_SHORTEST_PATIENCE)
            if notices.is_silent:
                notices.replace()


def _period(claim: ClaimState) -> float:
    return min(claim.lease / _RENEWALS_A_LEASE, _LONGEST_SILENCE)
