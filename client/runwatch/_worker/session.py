"""A session, which holds claims: it renews their leases together, and gets their news."""

import functools
import logging
import math
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest

from runwatch import _tracing as tracing
from runwatch._transport import rpc
from runwatch._transport.batching import cut
from runwatch._transport.caller import SHORTEST_TRY, Caller, deadline_after
from runwatch._transport.runtime import Notifier, Runtime
from runwatch._worker import progress
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.notices import Notices
from runwatch._worker.phases import Phase
from runwatch.shared.errors import BadToken, CallError, NotAllowed, Unreachable
from runwatch.v1 import worker_service_pb2 as pb

logger = logging.getLogger("runwatch")

_RENEWALS_A_LEASE = 4
# Long leases are renewed early too, so that `last_heard_at` shows whether a holder is alive.
_LONGEST_SILENCE = 10.0
# A worker with no claims renews only to stay listed.
_IDLE_SILENCE = 30.0
_SHORTEST_PATIENCE, _LAST_CALL_SECONDS = 1.0, 3.0
_PAUSE_AFTER_FAILURE = 0.25
# The stream stays open this long after the last claim, so that brief work need not open its own.
_LINGER_SECONDS = 2.0
# A session with no claims gives up after this long on what it has yet to tell the server.
_LONGEST_DEBT = 60.0


class Session:
    """Its background tasks run while it has claims or `places`, and a little longer."""

    def __init__(self, caller: Caller, places: int = 0) -> None:
        self.id, self.caller, self._places = secrets.token_hex(16), caller, places
        # What the next renewal says about the worker.
        self.status = pb.RenewSessionRequest(session_id=self.id)
        # These two change without a lock, since a signal handler may end a claim.
        self.claims: dict[str, ClaimState] = {}
        self._left: set[str] = set()
        self._streams: set[Notices] = set()
        self._plans, self._progress = Notifier(), Notifier()
        self._renew_at, self._rest_at = deadline_after(_IDLE_SILENCE), math.inf if places else 0.0
        self._debt_until = 0.0
        # The lock guards the fields below it.
        self._lock = threading.Lock()
        # It is set while the background tasks run.
        self._notices: Notices | None = None
        self._open_calls: set[int] = set()
        # The numbers of the last call, and of the last that may have claims which nobody holds.
        self._last_call = self._failed_call = 0

    @contextmanager
    def call(self) -> Iterator[pb.Session]:
        """Numbers a call that claims. Its claims must be added before the block ends."""
        with self._lock:
            number = self._last_call = self._last_call + 1
            self._open_calls.add(number)
        failed = True
        try:
            yield pb.Session(id=self.id, call=number, places=self._places)
            failed = False
        finally:
            with self._lock:
                self._open_calls.remove(number)
                self._failed_call = max(self._failed_call, number if failed else 0)
            if failed:
                self._owe()
                self.start()

    def add(self, claim: ClaimState) -> ClaimState:
        """Takes charge of a claim that the server has granted to this session."""
        claim.on_end = functools.partial(self._remove, claim)
        claim.progress.changes = self._progress
        self._left.discard(claim.token)
        self.claims[claim.token] = claim
        if claim.progress.unsent():
            self._progress.notify()
        self.renew_soon(_period(claim))
        self.start().expect(claim)
        return claim

    def renew_soon(self, within: float = 0) -> None:
        if (at := time.monotonic() + within) < self._renew_at:
            self._renew_at = at
            self._plans.notify()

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
        if not self.claims:
            self._rest_at = self._debt_until = 0
            self._plans.notify()
            await runtime.until(self._plans, lambda: not self._streams, _SHORTEST_PATIENCE)

    async def close(self) -> None:
        """Says that the worker has gone. Claims that it still has are left to run out."""
        self.status.gone = True
        if self._last_call:
            await self.renew(_LAST_CALL_SECONDS)
        await self.rest(self.caller.runtime)

    async def renew(self, patience: float = _SHORTEST_PATIENCE) -> bool:
        """Renews the leases, and says which calls are over. Returns whether the server heard."""
        # These are read in this order, so that a claim which has arrived is in one of the lists.
        with self._lock:
            settled = min(self._open_calls, default=self._last_call + 1) - 1
        claims, left = [*self.claims.values()], [*self._left]
        held = cut(claims, lambda claim: 2 * len(claim.token))
        batches = [*zip_longest(held, cut(left, lambda token: 2 * len(token)))] or [(None, None)]
        for position, (some, gone) in enumerate(batches, 1):
            request = pb.RenewSessionRequest(left_tokens=gone)
            request.MergeFrom(self.status)
            request.settled_call = settled if position == len(batches) else 0
            if not await self._send(request, some or [], patience):
                return False
            self._left.difference_update(gone or ())
        with self._lock:
            if self._failed_call <= settled:
                self._failed_call = 0
        return True

    async def _send(
        self, request: pb.RenewSessionRequest, claims: list[ClaimState], patience: float
    ) -> bool:
        request.claim_tokens.extend(claim.token for claim in claims)
        caller = claims[0].caller if claims else self.caller
        try:
            answer = await caller.call_once(rpc.RENEW_SESSION, request, patience)
        except (BadToken, NotAllowed) as refusal:
            # A claim whose token file may yet get a new token in time is kept.
            for claim in (one for one in claims if not one.caller.is_transient(refusal)):
                logger.error("the claim on %s cannot be renewed: %s", claim.as_claimed.id, refusal)
                claim.abandon(refusal)
            return not caller.is_transient(refusal)
        except CallError as outage:
            if isinstance(outage, Unreachable) and (notices := self._notices) and notices.is_open:
                notices.reconnect()
            # The server gives leases their time again after an outage, so the work goes on.
            return not (claims or caller.is_transient(outage))
        lost, cancelled = set(answer.lost_tokens), set(answer.cancel_requested_tokens)
        for claim in claims:
            if claim.token in cancelled:
                claim.stop("cancelled")
            # A claim whose ending is under way learns more from the answer to that.
            if claim.token in lost and claim.held and claim.phase is not Phase.ENDING:
                caller.runtime.spawn(claim.lose_and_read("lost"))
        return True

    def _remove(self, claim: ClaimState, *, lives_on: bool) -> None:
        """`lives_on` says that the server may still have the claim."""
        if self.claims.get(claim.token) is not claim:
            return
        if lives_on:
            self._left.add(claim.token)
            self._owe()
        self._rest_at = max(self._rest_at, deadline_after(_LINGER_SECONDS))
        self.claims.pop(claim.token, None)
        if not (self.claims or self._places):
            self._plans.notify()

    def _owe(self) -> None:
        """Has the server told soon of claims that nobody holds."""
        self._debt_until = deadline_after(_LONGEST_DEBT)
        self.renew_soon()

    async def _run(self, notices: Notices) -> None:
        def each() -> list[progress.Progress]:
            return [claim.progress for claim in self.claims.copy().values()]

        def after_stream() -> None:
            self._streams.discard(notices)
            self._plans.notify()

        runtime = self.caller.runtime
        self._streams.add(notices)
        stream = runtime.spawn(notices.run(), after_stream)
        sender = runtime.spawn(progress.send_in_rounds(runtime, self._progress, each))
        try:
            while self._is_needed(notices):
                if time.monotonic() >= self._renew_at:
                    await self._renew_on_time()
                else:
                    await self._sleep()
        finally:
            stream.cancel()
            sender.cancel()

    @property
    def _needed_until(self) -> float:
        in_debt = self._left or self._failed_call
        return math.inf if self.claims else max(self._rest_at, self._debt_until if in_debt else 0)

    def _is_needed(self, notices: Notices) -> bool:
        with self._lock:
            if time.monotonic() >= self._needed_until and self._notices is notices:
                self._notices = None
            return self._notices is notices

    def _stop(self, notices: Notices) -> None:
        with self._lock:
            self._notices = None if self._notices is notices else self._notices

    async def _sleep(self) -> None:
        def wake_at() -> float:
            return min(self._renew_at, self._needed_until)

        planned = wake_at()
        await self.caller.runtime.until(
            self._plans, lambda: wake_at() < planned, planned - time.monotonic()
        )

    async def _renew_on_time(self) -> None:
        self._renew_at = deadline_after(_IDLE_SILENCE)
        claims = self.claims.copy().values()
        self.renew_soon(period := min(map(_period, claims), default=_IDLE_SILENCE))
        for claim in claims:
            if claim.phase is Phase.DROPPED:
                claim.abandon()
        if not (claims or self._places or self._left or self._failed_call):
            return
        heard = await self.renew(min(max(period, _SHORTEST_PATIENCE), SHORTEST_TRY))
        if not heard or self._failed_call:
            self.renew_soon(_PAUSE_AFTER_FAILURE if not heard else _SHORTEST_PATIENCE)


def _period(claim: ClaimState) -> float:
    return min(claim.lease / _RENEWALS_A_LEASE, _LONGEST_SILENCE)
