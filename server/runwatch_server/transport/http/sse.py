"""Watch and ReadOutput as Server-Sent Events.

EventSource reconnects whenever a stream ends, and tells its page nothing about a bad status. So it
gets a refusal as an event, and the last id of a stream that should not go on has a mark. When
that id comes back, the answer is a status at which EventSource stops.
"""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any, NamedTuple

import msgspec
from google.protobuf.message import Message

from runwatch._errors import BadToken, CallError, Overloaded, ShuttingDown, StoreUnavailable
from runwatch.v1.output_service_pb2 import ReadOutputResponse
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.rpc.dispatch import Envelope, Method
from runwatch_server.rpc.tickets.ticket import is_ticket
from runwatch_server.transport.http import json_codec
from runwatch_server.transport.http.event_json import EncodedEvent, EventJson
from runwatch_server.transport.http.exchange import Exchange, reason
from runwatch_server.transport.http.query import Query, output_request, watch_request

_TYPE = b"text/event-stream; charset=utf-8"
_OPENING = b"retry: 1000\n\n"
_DONE, _REFUSED = "done", "refused"
_PASSING = (Overloaded, ShuttingDown, StoreUnavailable)


class Source(NamedTuple):
    method: Method
    read_request: Callable[[Query, str], Message]
    encode: Callable[[Any], Awaitable[bytes]]
    # Gives the id from which to resume after a response, or nothing.
    cursor: Callable[[Any], str]


def events_source(watch: Method, events: EventJson) -> Source:
    return Source(watch, watch_request, lambda one: events.frame(one, _events), _watch_cursor)


def output_source(read_output: Method) -> Source:
    return Source(read_output, output_request, _chunks, lambda one: str(one.position))


async def serve_stream(source: Source, exchange: Exchange) -> None:
    cursor, _, mark = exchange.header(b"last-event-id").strip().partition("/")
    if mark == _DONE:
        return await exchange.respond(204, b"")
    response, refusal, encode = None, None, source.encode
    try:
        async with aclosing(source.method.stream(_envelope(source, exchange, cursor))) as responses:
            async for response in responses:
                if not exchange.started:
                    await _open(exchange)
                await exchange.write(await encode(response))
    except CallError as error:
        if not exchange.started:
            wants_events = "text/event-stream" in exchange.header(b"accept").lower()
            if not wants_events or (mark == _REFUSED and not isinstance(error, _PASSING)):
                raise
            await _open(exchange, reason(error))
        refusal = error
    if response is not None:
        cursor = source.cursor(response)
    return await exchange.write(_ending(cursor, refusal), last=True)


def _envelope(source: Source, exchange: Exchange, cursor: str) -> Envelope:
    query = Query(exchange.query)
    request, ticket = source.read_request(query, cursor), query.one("ticket").strip()
    query.finish()
    if ticket and not is_ticket(ticket):
        raise BadToken(
            "?ticket= takes only a ticket from CreateTicket, because URLs get logged; send a "
            "token as `authorization: Bearer X`"
        )
    authorization = f"Bearer {ticket}" if ticket else exchange.header(b"authorization")
    return Envelope(request.SerializeToString(), authorization, None)


async def _open(exchange: Exchange, *headers: tuple[bytes, bytes]) -> None:
    await exchange.start_stream(_TYPE, *headers)
    await exchange.write(_OPENING)


def _ending(cursor: str, refusal: CallError | None) -> bytes:
    if refusal is None:
        return f"id: {cursor}/{_DONE}\n".encode() + _named(b"done", {})
    mark = "" if isinstance(refusal, _PASSING) else f"id: {cursor}/{_REFUSED}\n"
    facts = {"reason": refusal.reason, "message": refusal.message}
    return mark.encode("latin-1") + _named(b"refusal", facts)


def _named(name: bytes, data: dict[str, str]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name, msgspec.json.encode(data))


def _watch_cursor(response: RawWatchResponse) -> str:
    return f"{response.revision}:{response.log_id}" if response.HasField("revision") else ""


def _events(response: RawWatchResponse, events: list[EncodedEvent]) -> bytes:
    log_id, revision, parts = response.log_id.encode(), None, []
    for text, revision in events:
        id = b"" if revision is None else b"id: %d:%s\n" % (revision, log_id)
        parts.append(b"%sdata: %s\n\n" % (id, text))
    # An id alone moves the cursor and makes no event. It is also the idle message.
    if response.HasField("revision") and response.revision != revision:
        parts.append(b"id: %d:%s\n\n" % (response.revision, log_id))
    return b"".join(parts)


async def _chunks(page: ReadOutputResponse) -> bytes:
    return await json_codec.convert(page.ByteSize(), _encode_chunks, page)


def _encode_chunks(page: ReadOutputResponse) -> bytes:
    parts = [b"id: %d\ndata: %s\n\n" % (c.position, json_codec.encode(c)) for c in page.chunks]
    if page.dropped_bytes:
        parts.insert(0, _named(b"dropped", {"droppedBytes": str(page.dropped_bytes)}))
    if not page.chunks or page.chunks[-1].position != page.position:
        parts.append(b"id: %d\n\n" % page.position)
    return b"".join(parts)
