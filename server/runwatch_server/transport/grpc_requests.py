"""Reads gRPC requests, of which the size is unknown until the last byte has come.

A read therefore reserves the largest size. If there is no room for that, it gets a brief try,
which is enough for an ordinary request however many uploads have stalled.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable
from typing import Any

import grpc

from runwatch._errors import Overloaded
from runwatch_server.common import bounds
from runwatch_server.rpc.memory import Reservation

Context = grpc.aio.ServicerContext[bytes, bytes]

_PATIENCE_SECONDS: float = bounds.PATIENCE_SECONDS
_BRIEF_SECONDS = 2.0
_BRIEF_READS = 16
_WAITING_READS = 1000
_PUBLIC_READS = 8
_BUSY = "too many requests are still arriving; try again after a pause"


class _BriefReads:
    """A few reads at a time. The latest to wait goes first, so it is behind no stalled ones."""

    def __init__(self) -> None:
        self._free = _BRIEF_READS
        self._waiting: deque[asyncio.Future[bool]] = deque()

    async def read(self, context: Context) -> object:
        await self._acquire()
        # The read is never cancelled, since gRPC might not free a message that came just then.
        reading: asyncio.Future[Any] = asyncio.ensure_future(context.read())
        reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([reading], timeout=_BRIEF_SECONDS)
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


_BRIEF, _BRIEF_PUBLIC = _BriefReads(), _BriefReads()
_PUBLIC = asyncio.Semaphore(_PUBLIC_READS)


async def read_request(context: Context, reservation: Reservation) -> bytes:
    try:
        reservation.hold_request(bounds.REQUEST_BYTES)
    except Overloaded:
        reserved = False
    else:
        reserved = True
    body = await _in_time(context.read() if reserved else _BRIEF.read(context))
    if body is None:
        # The caller has gone, or gRPC has refused the request's size.
        raise asyncio.CancelledError
    return body


async def read_public_request(context: Context) -> bytes | None:
    """Reads the next request of a call that needs no token, in room that only such calls use."""
    if _PUBLIC.locked():
        return await _in_time(_BRIEF_PUBLIC.read(context))
    async with _PUBLIC:
        return await _in_time(context.read())


async def _in_time(reading: Awaitable[object]) -> bytes | None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            body = await reading
    except TimeoutError:
        raise Overloaded(f"the request did not arrive within {_PATIENCE_SECONDS:g} s") from None
    return body if isinstance(body, bytes) else None
