"""Sends one operation's output in batches, in order, and each batch once."""

import asyncio
import functools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Sequence

from runwatch._output.buffer import Offset, OutputBuffer, Point
from runwatch._transport import retry, rpc
from runwatch._transport.caller import ANSWER_SECONDS, SHORTEST_TRY, Caller, new_request_id
from runwatch._transport.runtime import Notifier, Runtime
from runwatch._transport.threads import THREADS, drive
from runwatch.shared.errors import AlreadyDone, CallError, ClaimLost, LimitExceeded, Overloaded
from runwatch.v1 import output_service_pb2 as pb

logger = logging.getLogger("runwatch.output")

_GATHERING_SECONDS = 0.025
# This stands for the token of a claim whose Create has yet to be answered.
PENDING_TOKEN = "pending"


class OutputSender:
    """Has at most one Append in flight, which it repeats through an outage."""

    def __init__(self, caller: Caller, id: str, token: str) -> None:
        self._pool, self._caller = caller.connection.output_pool, caller.on_threads()
        self._heading = pb.AppendRequest(id=id, claim_token=token, scope=caller.scope())
        # A claim closes its sender when it ends. Nothing would ever stop a reporter's.
        self._patience = math.inf if token else caller.retry_for
        self.closed = False
        self.refused_series: set[str] = set()
        self._warned_of: set[type[CallError]] = set()
        self.reset()
        if token == PENDING_TOKEN:
            self._scheduled.acquire()

    def grant(self, token: str) -> None:
        """Takes the token of a claim that was pending, and begins to send."""
        self._heading.claim_token = token
        self._scheduled.release()
        if self._buffer:
            self._schedule()

    def reset(self) -> None:
        """Forgets what is unsent, as a forked child must, since its parent sends that."""
        self._buffer, self._changes = OutputBuffer(), Notifier()
        # This is held from when a step is queued until none is needed.
        self._scheduled = threading.Lock()
        self._requests: deque[pb.AppendRequest] = deque()
        self._refused_steps = 0
        self._reach = self._settled = self._awaited = Offset()
        self._send_at = self._wanted_at = 0.0
        self._backoff = retry.Backoff()
        self._outage: CallError | None = None
        self._refusal: CallError | None = None
        # A write has waited for room in vain, so none waits until a batch has got through.
        self._stalled = False

    def add_text(self, stream: str, text: bytes, wait_until: float) -> None:
        admitted = self._make_room(len(text), 0, wait_until)
        if not self.closed:
            self._buffer.add_text(stream, text)
            self._schedule() if admitted else self._drop_unadmitted()

    def add_points(self, points: Sequence[Point], wait_until: float) -> None:
        admitted = self._make_room(0, len(points), wait_until)
        if not self.closed:
            self._buffer.add_points(points)
            self._schedule() if admitted else self._drop_unadmitted()

    def end_text(self) -> None:
        """Sends the text that is held back since it might be the start of a secret."""
        is_unsent = not self._settled.has_reached(self._buffer.end)
        if (is_unsent or self._buffer.mask.holds_text) and not self.closed:
            self._buffer.end_text()
            self._schedule()

    async def flush(self, runtime: Runtime, patience: float) -> None:
        """Waits until all that was written is stored or refused.

        It raises the outage if no batch gets through for `patience` seconds.
        """
        end = self._awaited = self._buffer.end
        while not (self.closed or self._settled.has_reached(end)):
            self._schedule()
            self._pool.add_thread()
            self._changes.notify()
            await self._next_batch(runtime, patience, end)

    async def final_flush(self, runtime: Runtime, longest: float) -> None:
        """Flushes before a client or the program ends. Optional work waits out no outage."""
        if (presence := self._caller.presence) is None:
            await self.flush(runtime, min(self._caller.retry_for, longest))
        elif not presence.absent:
            await self.flush(runtime, 0)

    def raise_refusal(self) -> None:
        """Raises the server's latest refusal of output, unless it has been raised before."""
        refusal, self._refusal = self._refusal, self._refusal if self.closed else None
        if refusal:
            raise refusal

    def close(self) -> None:
        """Discards what is unsent, and all that is written later."""
        if not self._settled.has_reached(self._buffer.end) and not self._refusal:
            self._refusal = ClaimLost(f"the claim on {self._heading.id} ended with output unsent")
        self.closed, self._buffer = True, OutputBuffer()
        self._changes.notify()

    async def _next_batch(self, runtime: Runtime, patience: float, end: Offset) -> None:
        settled, outage, give_up_at = self._settled, self._outage, time.monotonic() + patience

        def has_moved() -> bool:
            return self.closed or self._settled != settled or settled.has_reached(end)

        def has_failed_again() -> bool:
            return self._outage is not outage

        await runtime.until(
            self._changes,
            lambda: has_moved() or (has_failed_again() and time.monotonic() >= give_up_at),
            max(patience, SHORTEST_TRY),
        )
        if not has_moved():
            target = self._caller.connection.target
            raise self._outage or retry.unreachable(target, "it does not answer")

    def _make_room(self, size: int, points: int, until: float) -> bool:
        """Waits for room, if it may. Returns False if the operation can have no share at all."""
        if self._has_room(size, points):
            return True
        presence = self._caller.presence
        if not (self._stalled or is_on_event_loop() or (presence and presence.absent)):
            has_room = functools.partial(self._has_room, size, points)
            waiting = THREADS.until(self._changes, has_room, until - time.monotonic())
            self._stalled = not drive(waiting)
        return self._is_admitted()

    def _has_room(self, size: int, points: int) -> bool:
        return self.closed or (self._is_admitted() and self._buffer.has_room(size, points))

    def _drop_unadmitted(self) -> None:
        self._buffer.drop_all()
        self._warn(Overloaded("too many operations have output that is yet to be sent"))

    def _is_admitted(self) -> bool:
        """A worker's places limit its claims, but nothing else limits the number of reporters."""
        return bool(self._heading.claim_token) or self._buffer.is_admitted()

    def _schedule(self) -> None:
        self._wanted_at = now = time.monotonic()
        if self._scheduled.acquire(blocking=False):
            self._send_at = now + _GATHERING_SECONDS
            self._pool.enqueue(self._step)
            self._pool.add_thread()
        elif self._send_at > now and self._buffer.holds_a_batch():
            self._send_at = now
            self._changes.notify()

    async def _step(self) -> None:
        """Makes one try at one request, and queues itself again if there is more to do."""
        if not self._requests:
            await self._gather()
        if self._requests and not self.closed:
            await self._try_next_request()
        if self.closed:
            self._requests.clear()
        if not self._requests:
            self._buffer.release_batch()
            self._settled, self._stalled = self._reach, False
        # Releasing before looking means that either we see a write, or it queues a step.
        self._scheduled.release()
        self._changes.notify()
        unsent = (self._requests or self._buffer) and not self.closed
        if unsent and not self._is_resting() and self._scheduled.acquire(blocking=False):
            self._pool.enqueue(self._step)

    async def _gather(self) -> None:
        def is_urgent() -> bool:
            return self._buffer.holds_a_batch() or not self._settled.has_reached(self._awaited)

        await THREADS.until(self._changes, is_urgent, self._send_at - time.monotonic())
        request, self._reach = self._buffer.take()
        self._send_at = time.monotonic() + _GATHERING_SECONDS
        self._changes.notify()
        self._requests.append(request)
        self._prepare_next()

    def _prepare_next(self) -> None:
        """Addresses the first request that has anything to send. Its repeats do not change it."""
        while self._requests:
            request = self._requests[0]
            if self.refused_series:
                self._leave_out_refused(request)
            if request.chunks or request.points:
                request.MergeFrom(self._heading)
                request.request_id = new_request_id()
                return
            self._requests.popleft()

    def _leave_out_refused(self, request: pb.AppendRequest) -> None:
        """Removes the points of refused series, and passes their `advance` to the next one."""
        kept = []
        for point in request.points:
            if point.name in self.refused_series:
                self._refused_steps += point.advance
                continue
            if point.HasField("advance"):
                point.advance += self._refused_steps
            self._refused_steps = 0
            kept.append(point)
        request.CopyFrom(pb.AppendRequest(chunks=request.chunks, points=kept))

    async def _try_next_request(self) -> None:
        request = self._requests[0]
        try:
            await self._caller.call_once(rpc.APPEND, request, ANSWER_SECONDS)
        except CallError as error:
            # The error is kept, and its traceback would keep the request.
            error.__traceback__ = None
            if self._caller.is_transient(error):
                self._outage = error
                self._changes.notify()
                await THREADS.sleep(self._backoff.pause(math.inf))
                return
            self._requests.popleft()
            self._handle_refusal(request, error)
        else:
            self._requests.popleft()
        self._prepare_next()
        self._outage, self._backoff = None, retry.Backoff()

    def _handle_refusal(self, request: pb.AppendRequest, refusal: CallError) -> None:
        if isinstance(refusal, LimitExceeded):
            # One series too many must not take the text and the other series with it.
            if len(parts := _split(request)) > 1:
                self._requests.extendleft(reversed(parts))
                return
            self.refused_series.update(point.name for point in request.points)
            self._refused_steps += sum(point.advance for point in request.points)
        self._refusal = refusal
        if self._heading.claim_token and isinstance(refusal, AlreadyDone | ClaimLost):
            self.close()
        else:
            self._warn(refusal)

    def _is_resting(self) -> bool:
        """Whether an outage has lasted so long that only a write or a flush makes another try."""
        if self._outage and time.monotonic() > self._wanted_at + self._patience:
            self._warn(self._outage)
            return True
        return False

    def _warn(self, error: CallError) -> None:
        if type(error) not in self._warned_of:
            self._warned_of.add(type(error))
            logger.warning("output of %s is not recorded: %s", self._heading.id, error)


def _split(request: pb.AppendRequest) -> list[pb.AppendRequest]:
    """Parts the text from the points, and halves points of several series. It keeps their order."""
    points = request.points
    half = len(points) // 2 if len({point.name for point in points}) > 1 else 0
    text = [pb.AppendRequest(chunks=request.chunks)] if request.chunks else []
    return text + [pb.AppendRequest(points=part) for part in (points[:half], points[half:]) if part]


def is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
