"""A session's stream. It brings the news of its claims, and shows that the process is alive."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace

from runwatch._transport import forks, rpc
from runwatch._transport.caller import Caller, deadline_after
from runwatch._transport.runtime import Notifier
from runwatch._transport.streams import ResumableStream
from runwatch._worker.claim_state import ClaimState
from runwatch.shared.errors import CallError
from runwatch.shared.limits import BATCH_ITEMS
from runwatch.v1.worker_service_pb2 import Notice, OpenSessionRequest, OpenSessionResponse

# Work waits for at most this long for the stream to open.
_OPENING_SECONDS = 1.0


class Notices(ResumableStream[OpenSessionRequest, OpenSessionResponse]):
    """`on_gap` is called when news may have been missed, which a renewal then brings."""

    def __init__(
        self,
        caller: Caller,
        session_id: str,
        claims: Mapping[str, ClaimState],
        on_gap: Callable[[], None],
    ) -> None:
        patient = replace(caller, retry_for=math.inf, presence=None, on_outage=None, guard=self)
        request = OpenSessionRequest(session_id=session_id)
        super().__init__(patient, rpc.OPEN_SESSION, request, math.inf)
        self.is_open = False
        self._active: forks.ActiveCall | None = None
        self._claims, self._on_gap, self._changes = claims, on_gap, Notifier()
        # While a try to open the stream is wanted or under way, this is how long that is awaited.
        self._opening_until: float | None = None
        # These are the latest tokens whose stop came before their claim did.
        self._early: dict[str, None] = {}

    def expect(self, claim: ClaimState) -> None:
        """Follows the arrival of a claim."""
        if claim.token in self._early:
            self._on_gap()

    def reconnect(self) -> None:
        """Leaves a connection on which another call has failed, since it may be dead."""
        if self._active:
            self._active.cut()

    def attach(self, active: forks.ActiveCall) -> None:
        self._active = active

    async def check(self) -> None:
        """Refuses no call. The stream is its own guard only to be given each one."""

    async def opened(self) -> None:
        """Waits briefly until the stream is open, since work may hold the GIL from its start."""
        if not self.is_open:
            until = self._opening_until = self._opening_until or deadline_after(_OPENING_SECONDS)
            self._changes.notify()
            await self._caller.runtime.until(
                self._changes, lambda: self._opening_until != until, until - time.monotonic()
            )

    async def run(self) -> None:
        """Keeps the stream open until it is cancelled."""
        while True:
            self._opening_until = self._opening_until or deadline_after(_OPENING_SECONDS)
            try:
                await self._listen()
            except (CallError, forks.CallInterrupted) as error:
                # A refusal reaches the renewals too, which end the claims.
                with suppress(CallError):
                    self._recover(error)
            finally:
                self._set_open(False)
            pause = self._backoff.pause(math.inf)
            await self._caller.runtime.until(self._changes, lambda: self._opening_until, pause)

    async def _listen(self) -> None:
        # A renewal tells of cancels and losses, so only those who wait for a decision must be here.
        first = sorted([*self._claims.values()], key=lambda claim: not claim.asking)[:BATCH_ITEMS]
        snapshot = {claim.token for claim in first}
        self._request.claim_tokens[:] = snapshot
        async with aclosing(self._call()) as responses:
            async for response in responses:
                if not self.is_open:
                    others = [one for one in [*self._claims.values()] if one.token not in snapshot]
                    if len(first) < BATCH_ITEMS and any(claim.asking for claim in others):
                        return
                    if others or self._answered:
                        self._on_gap()
                    self._answered = True
                    self._note_progress()
                    self._set_open(True)
                for notice in response.notices:
                    self._pass_on(notice, notice.claim_token in snapshot)
                    snapshot.discard(notice.claim_token)

    def _pass_on(self, notice: Notice, is_snapshot: bool) -> None:
        token = notice.claim_token
        if notice.lost or notice.operation.cancel_requested:
            # This is noted first, so that a claim which arrives just now finds it.
            self._early[token] = None
            if len(self._early) > BATCH_ITEMS:
                del self._early[next(iter(self._early))]
        if claim := self._claims.get(token):
            if notice.HasField("operation"):
                claim.observe(notice.operation, snapshot=is_snapshot)
            if notice.lost:
                claim.lose("lost")

    def _set_open(self, is_open: bool) -> None:
        self.is_open, self._opening_until = is_open, None
        self._changes.notify()

    def _may_end(self) -> bool:
        return True

    def _is_live(self) -> bool:
        return True

    def _require_time_left(self) -> None:
        pass
