"""Watch and ReadOutput as Server-Sent Events.

EventSource reconnects whenever a stream ends, and tells its page nothing about a bad status. So it
gets a refusal as an event, and the last id of a stream that should not go on has a mark. When
that id comes back, the answer is a status at which EventSource stops.

Some clients, such as npm's eventsource 3, ignore an id that comes without data. So the first id of
a stream always comes with an event, since a client that missed it would resume from another place.
"""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import msgspec
from google.protobuf.message import Message

from runwatch.shared.errors import BadToken, CallError, Overloaded, ShuttingDown, StoreUnavailable
from runwatch.v1.output_service_pb2 import Chunk, ReadOutputRequest, ReadOutputResponse
from runwatch.v1.status_service_pb2 import WatchRequest
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.rpc.dispatch import Envelope, Method
from runwatch_server.rpc.tickets.ticket import is_ticket
from runwatch_server.transport.http import json_codec
from runwatch_server.transport.http.event_json import EncodedEvent, EventJson
from runwatch_server.transport.http.exchange import Exchange, reason
from runwatch_server.transport.http.query import Query

_TYPE = b"text/event-stream; charset=utf-8"
_OPENING = b"retry: 1000\n\n"
_DONE, _REFUSED = "done", "refused"
_TRANSIENT = (Overloaded, ShuttingDown, StoreUnavailable)


async def serve_stream(
    method: Method,
    read_request: Callable[[Query, str], Message],
    new_encoder: Callable[[Any], "WatchEncoder | OutputEncoder"],
    exchange: Exchange,
) -> None:
    """An encoder turns responses into text. Its `cursor` is the id from which to resume, if any."""
    cursor, _, mark = exchange.header(b"last-event-id").strip().partition("/")
    if mark == _DONE:
        return await exchange.respond(204, b"")
    refusal, last = None, b""
    try:
        query = Query(exchange.query)
        request, ticket = read_request(query, cursor), query.one("ticket").strip()
        query.finish()
        authorization, encoder = _authorization(exchange, ticket), new_encoder(request)

        async def read() -> bytes:
            return request.SerializeToString()

        with method.reserve() as reservation:
            envelope = Envelope(read, reservation, authorization, None, render=encoder.encode)
            async with aclosing(method.stream(envelope)) as texts:
                async for text in texts:
                    if not exchange.started:
                        await _open(exchange)
                    await exchange.write(text)
                    cursor, last = encoder.cursor, text[-2:] or last
                    del text
    except CallError as error:
        if not exchange.started:
            wants_events = "text/event-stream" in exchange.header(b"accept").lower()
            if not wants_events or (mark == _REFUSED and not isinstance(error, _TRANSIENT)):
                raise
            await _open(exchange, reason(error))
        refusal = error
    # A snapshot that is cut off leaves its latest event open.
    closing = b"" if last in (b"", b"\n\n") else b"\n"
    return await exchange.write(closing + _ending(cursor, refusal), last=True)


def _authorization(exchange: Exchange, ticket: str) -> str:
    if ticket and not is_ticket(ticket):
        raise BadToken(
            "?ticket= takes only a ticket from CreateTicket, because URLs get logged; send a "
            "token as `authorization: Bearer X`"
        )
    return f"Bearer {ticket}" if ticket else exchange.header(b"authorization")


async def _open(exchange: Exchange, *headers: tuple[bytes, bytes]) -> None:
    await exchange.start_stream(_TYPE, *headers)
    await exchange.write(_OPENING)


def _ending(cursor: str, refusal: CallError | None) -> bytes:
    if refusal is None:
        return f"id: {cursor}/{_DONE}\n".encode() + _named(b"done", {})
    mark = "" if isinstance(refusal, _TRANSIENT) else f"id: {cursor}/{_REFUSED}\n"
    facts = {"reason": refusal.reason, "message": refusal.message}
    return mark.encode("latin-1") + _named(b"refusal", facts)


def _named(name: bytes, data: dict[str, str]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name, msgspec.json.encode(data))


def _cursor_event(cursor: str) -> bytes:
    return f"id: {cursor}\n".encode() + _named(b"cursor", {})


class WatchEncoder:
    """A watch that begins with a snapshot can be resumed only once it is synced."""

    def __init__(self, request: WatchRequest, events: EventJson) -> None:
        self.cursor = ""
        self._events = events
        self._resumable = request.HasField("after_revision")
        self._event_is_open = False

    async def encode(self, response: RawWatchResponse, size: int) -> bytes:
        if response.synced or self._resumable:
            self.cursor = f"{response.revision}:{response.log_id}"
        if self._resumable:
            return await self._events.frame(response, _with_ids)
        # An event gets the empty line that ends it only once it is known whether it is the last
        # before `synced`, because that one must have the id.
        text = await self._events.frame(response, _without_ids)
        if text and self._event_is_open:
            text = b"\n" + text
        self._event_is_open |= bool(text)
        if not response.synced:
            # A comment keeps proxies from taking a long search for a dead stream.
            return text or b": wait\n"
        self._resumable = True
        if self._event_is_open:
            return text + f"id: {self.cursor}\n\n".encode()
        return _cursor_event(self.cursor)


def _without_ids(response: RawWatchResponse, events: list[EncodedEvent]) -> bytes:
    return b"\n".join(b"data: %s\n" % event.text for event in events)


def _with_ids(response: RawWatchResponse, events: list[EncodedEvent]) -> bytes:
    log_id = response.log_id.encode()
    parts = [b"id: %d:%s\ndata: %s\n\n" % (revision, log_id, text) for text, revision in events]
    # An id alone moves the cursor and makes no event. It is also the idle message.
    if not events or events[-1].revision != response.revision:
        parts.append(b"id: %d:%s\n\n" % (response.revision, log_id))
    return b"".join(parts)


class OutputEncoder:
    def __init__(self, request: ReadOutputRequest) -> None:
        self.cursor = ""
        # Without an id, a reader would ask for the tail again, which may begin later by then.
        self._needs_id = request.tail_bytes > 0

    async def encode(self, page: ReadOutputResponse, size: int) -> bytes:
        needs_id, self._needs_id, self.cursor = self._needs_id, False, str(page.position)
        if needs_id and not (page.chunks or page.dropped_bytes):
            return _cursor_event(self.cursor)
        return await json_codec.convert(size, _encode_chunks, page)


def _encode_chunk(chunk: Chunk) -> bytes:
    # The restart has no id, so a reader that is cut off before the chunk gets both again.
    restart = _named(b"restart", {}) if chunk.restart else b""
    return b"%sid: %d\ndata: %s\n\n" % (restart, chunk.position, json_codec.encode(chunk))


def _encode_chunks(page: ReadOutputResponse) -> bytes:
    parts = [_encode_chunk(chunk) for chunk in page.chunks]
    id = b"id: %d\n" % page.position
    if page.dropped_bytes:
        dropped = _named(b"dropped", {"droppedBytes": str(page.dropped_bytes)})
        if not page.chunks:
            return id + dropped
        parts.insert(0, dropped)
    if not page.chunks or page.chunks[-1].position != page.position:
        parts.append(id + b"\n")
    return b"".join(parts)
