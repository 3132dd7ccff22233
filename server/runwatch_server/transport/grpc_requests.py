"""Reads gRPC requests, of which the size is unknown until the last byte has come.

A read therefore reserves the largest size. If there is no room for that, it gets a brief try,
which is enough for an ordinary request however many uploads have stalled.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable
from typing import Any

import grpc

from runwatch.shared.errors import Overloaded
from runwatch_server.common import bounds
from runwatch_server.rpc.memory import Reservation
from runwatch_server.settings import Tuning

Context = grpc.aio.ServicerContext[bytes, bytes]

_BRIEF_READS = 16
_WAITING_READS = 1000
_PUBLIC_READS = 8
_BUSY = "too many requests are still arriving; try again after a pause"


class _BriefReads:
    """A few reads at a time. The latest to wait goes first, so stalled reads do not delay it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._free = _BRIEF_READS
        self._waiting: deque[asyncio.Future[bool]] = deque()

    async def read(self, context: Context) -> object:
        await self._acquire()
        # The read is never cancelled, since gRPC might not free a message that came just then.
        reading: asyncio.Future[Any] = asyncio.ensure_future(context.read())
        reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([reading], timeout=self._seconds)
        finally:
            self._release()
        if not reading.done():
            raise Overloaded(_BUSY)
        return reading.result()

    async def _acquire(self) -> None:
        if self._free:
            self._free -= 1
            return
        self._waiting.append(admitted := asyncio.get_running_loop().create_future())
        if len(self._waiting) > _WAITING_READS and not (oldest := self._waiting.popleft()).done():
            oldest.set_result(False)
        try:
            if not await admitted:
                raise Overloaded(_BUSY)
        except asyncio.CancelledError:
            if not admitted.cancelled() and admitted.result():
                self._release()
            raise

    def _release(self) -> None:
        while self._waiting:
            if not (latest := self._waiting.pop()).done():
                latest.set_result(True)
                return
        self._free += 1


class RequestReader:
    def __init__(self, tuning: Tuning) -> None:
        self._patience = tuning.patience_seconds
        self._brief = _BriefReads(tuning.brief_read_seconds)
        self._brief_public = _BriefReads(tuning.brief_read_seconds)
        self._public = asyncio.Semaphore(_PUBLIC_READS)

    async def read(self, context: Context, reservation: Reservation) -> bytes:
        try:
            reservation.hold_request(bounds.REQUEST_BYTES)
            reading: Awaitable[object] = context.read()
        except Overloaded:
            reading = self._brief.read(context)
        body = await self._in_time(reading)
        if body is None:
            # The caller has gone, or gRPC has refused the request's size.
            raise asyncio.CancelledError
        return body

    async def read_public(self, context: Context) -> bytes | None:
        """Reads the next request of a call that needs no token, in room kept for such calls."""
        if self._public.locked():
            return await self._in_time(self._brief_public.read(context))
        async with self._public:
            return await self._in_time(context.read())

    async def _in_time(self, reading: Awaitable[object]) -> bytes | None:
        try:
            async with asyncio.timeout(self._patience):
                body = await reading
        except TimeoutError:
            raise Overloaded(f"the request did not arrive within {self._patience:g} s") from None
        return body if isinstance(body, bytes) else None
