"""A session's stream. It brings the news of its claims, and shows that the process is alive."""

import math
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import takewhile

from runwatch._transport import forks, rpc
from runwatch._transport.caller import Caller, deadline_after
from runwatch._transport.runtime import Notifier, Runtime, Task
from runwatch._transport.streams import SILENCE_SECONDS, ResumableStream
from runwatch._worker.claim_state import ClaimState
from runwatch.shared.errors import CallError
from runwatch.shared.limits import BATCH_ITEMS
from runwatch.v1.worker_service_pb2 import Notice, OpenSessionRequest, OpenSessionResponse

# Work waits for at most this long for the stream to open.
_OPENING_SECONDS = 1.0
_DAY = 86_400.0


class _Stream(ResumableStream[OpenSessionRequest, OpenSessionResponse]):
    """One line of calls. No clock ends one, since a C call may have held the GIL meanwhile."""

    task: Task
    is_open = False

    async def responses(self, tokens: set[str]) -> AsyncGenerator[OpenSessionResponse, None]:
        """Yields those of one call, however that ends."""
        self._request.claim_tokens[:] = tokens
        try:
            async with aclosing(self._call()) as responses:
                async for response in responses:
                    self._note_progress()
                    yield response
        except (CallError, forks.CallInterrupted) as error:
            # A refusal reaches the renewals too, which end the claims.
            with suppress(CallError):
                self._recover(error)

    def pause(self) -> float:
        return self._backoff.pause(math.inf)

    def _read_timeout(self) -> float:
        return _DAY

    def _may_end(self) -> bool:
        return True

    def _is_live(self) -> bool:
        return True

    def _require_time_left(self) -> None:
        pass


class Notices:
    """`on_gap` is called when news may have been missed, which a renewal then brings."""

    def __init__(
        self,
        caller: Caller,
        session_id: str,
        claims: Mapping[str, ClaimState],
        on_gap: Callable[[], None],
    ) -> None:
        self._caller = replace(
            caller, retry_for=math.inf, presence=None, on_outage=None, guard=None
        )
        self._session_id, self._claims, self._on_gap = session_id, claims, on_gap
        # The last is the current one. Earlier ones are kept only until a later one has opened.
        self._streams: list[_Stream] = []
        self._changes, self._is_closed = Notifier(), False
        # This is the time of the last response, or of the last try to open the stream.
        self._heard_at, self._was_open = math.inf, False
        # While a try to open the stream is wanted or under way, this is how long that is awaited.
        self._opening_until: float | None = None
        # These are the latest tokens whose stop came before their claim did.
        self._early: dict[str, None] = {}

    @property
    def is_open(self) -> bool:
        return any(stream.is_open for stream in [*self._streams])

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self._heard_at > SILENCE_SECONDS

    def open(self) -> None:
        request = OpenSessionRequest(session_id=self._session_id)
        stream = _Stream(self._caller, rpc.OPEN_SESSION, request, math.inf)

        def forget() -> None:
            self._streams.remove(stream)
            self._changes.notify()

        self._streams.append(stream)
        stream.task = self._caller.runtime.spawn(self._keep_open(stream), forget)

    def replace(self) -> None:
        """Opens another stream, since this one may be dead. If it is not, no gap arises."""
        streams = [*self._streams]
        if all(last.is_open for last in streams[-1:]) or self.is_silent:
            for stream in (one for one in streams[:-1] if not one.is_open):
                stream.task.cancel()
            self.open()

    def close(self) -> None:
        self._is_closed = True
        for stream in [*self._streams]:
            stream.task.cancel()
        self._changes.notify()

    async def opened(self) -> None:
        """Waits briefly until the stream is open, since work may hold the GIL from its start."""
        if not self.is_open:
            until = self._opening_until = self._opening_until or deadline_after(_OPENING_SECONDS)
            self._changes.notify()
            await self._caller.runtime.until(
                self._changes,
                lambda: self.is_open or self._opening_until != until,
                until - time.monotonic(),
            )

    async def closed(self, runtime: Runtime, timeout: float) -> None:
        await runtime.until(self._changes, lambda: self._is_closed and not self._streams, timeout)

    def expect(self, claim: ClaimState) -> None:
        """Follows the arrival of a claim."""
        if claim.token in self._early:
            self._on_gap()

    async def _keep_open(self, stream: _Stream) -> None:
        while True:
            self._opening_until = self._opening_until or deadline_after(_OPENING_SECONDS)
            try:
                await self._listen(stream)
            finally:
                self._set_open(stream, False)
            pause = stream.pause()
            await self._caller.runtime.until(self._changes, lambda: self._opening_until, pause)

    async def _listen(self, stream: _Stream) -> None:
        # A renewal tells of cancels and losses, so only those who wait for a decision must be here.
        first = sorted([*self._claims.values()], key=lambda claim: not claim.asking)[:BATCH_ITEMS]
        snapshot, self._heard_at = {claim.token for claim in first}, time.monotonic()
        async with aclosing(stream.responses(snapshot)) as responses:
            async for response in responses:
                if not stream.is_open:
                    others = [one for one in [*self._claims.values()] if one.token not in snapshot]
                    if len(first) < BATCH_ITEMS and any(claim.asking for claim in others):
                        return
                    if others or self._was_open:
                        self._on_gap()
                    self._was_open = True
                    self._set_open(stream, True)
                    for earlier in takewhile(lambda one: one is not stream, [*self._streams]):
                        earlier.task.cancel()
                self._heard_at = time.monotonic()
                for notice in response.notices:
                    self._pass_on(notice, notice.claim_token in snapshot)
                    snapshot.discard(notice.claim_token)

    def _pass_on(self, notice: Notice, is_snapshot: bool) -> None:
        token = notice.claim_token
        if notice.lost or notice.operation.cancel_requested:
            # This is noted first, so that a claim which arrives just now finds it.
            self._early[token] = None
            if len(self._early) > BATCH_ITEMS:
                self._early.pop(next(iter(self._early)), None)
        if claim := self._claims.get(token):
            if notice.HasField("operation"):
                claim.observe(notice.operation, snapshot=is_snapshot)
            if notice.lost:
                claim.lose("lost")

    def _set_open(self, stream: _Stream, is_open: bool) -> None:
        stream.is_open, self._opening_until = is_open, None
        self._changes.notify()
