"""Events in JSON, each encoded once for all who watch it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from runwatch.v1.event_pb2 import Event
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.feed.feed import Feed
from runwatch_server.transport.http import json_codec

_KEPT_BYTES = 16 * bounds.MIB
# The watchers of an event want it at about the same time. Keeping it no longer than this also
# means that what a purge erases does not stay in the memory of a server that has gone quiet.
_KEPT_SECONDS = 0.5


class EncodedEvent(NamedTuple):
    text: bytes
    revision: int


Framer = Callable[[RawWatchResponse, list[EncodedEvent]], bytes]


class EventJson:
    def __init__(self, feed: Feed, kept_seconds: float = _KEPT_SECONDS) -> None:
        self._feed, self._kept_seconds = feed, kept_seconds
        self._purges = feed.purges
        self._events: dict[bytes, EncodedEvent | Awaitable[EncodedEvent]] = {}
        self._latest: dict[Framer, tuple[RawWatchResponse, bytes]] = {}
        self._size = 0
        self._expiry: asyncio.TimerHandle | None = None

    async def frame(self, response: RawWatchResponse, framer: Framer) -> bytes:
        """Returns a response as it goes on the wire. A topic's watchers mostly share one."""
        if self._purges != self._feed.purges:
            self._forget()
        latest = self._latest.get(framer)
        if latest is None or latest[0] is not response:
            latest = response, framer(response, await self._encode_all(response))
            self._make_room(0)
            self._latest[framer] = latest
        return latest[1]

    async def _encode_all(self, response: RawWatchResponse) -> list[EncodedEvent]:
        encoded, work = [], 0
        for body in response.events:
            if (event := self._events.get(body)) is None:
                if len(body) < json_codec.LARGE:
                    event, work = _encode(body), work + len(body)
                else:
                    event = asyncio.ensure_future(json_codec.convert(len(body), _encode, body))
                # JSON takes about three times the room of the bytes that are its key.
                self._make_room(4 * len(body))
                self._events[body] = event
            encoded.append(event if isinstance(event, tuple) else await asyncio.shield(event))
            if work > json_codec.LARGE:
                work = 0
                await asyncio.sleep(0)
        return encoded

    def _make_room(self, size: int) -> None:
        if self._size + size > _KEPT_BYTES:
            self._forget()
        self._size += size
        if self._expiry is None:
            self._expiry = asyncio.get_running_loop().call_later(self._kept_seconds, self._forget)

    def _forget(self) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
        self._events, self._latest, self._size, self._expiry = {}, {}, 0, None
        self._purges = self._feed.purges


def _encode(body: bytes) -> EncodedEvent:
    event = Event.FromString(body)
    return EncodedEvent(json_codec.encode(event), event.revision)
