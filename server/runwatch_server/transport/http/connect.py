"""Every RPC by the Connect protocol (https://connectrpc.com/docs/protocol), in JSON or binary."""

import asyncio
import struct
import zlib
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from google.protobuf.message import Message

from runwatch.shared.errors import CallError, InvalidField, LimitExceeded, Unimplemented
from runwatch_server.common import bounds
from runwatch_server.common.formatting import quoted
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.rpc.dispatch import Envelope, Method, Read, Render
from runwatch_server.rpc.memory import Reservation
from runwatch_server.transport.http import json_codec
from runwatch_server.transport.http.event_json import EncodedEvent, EventJson
from runwatch_server.transport.http.exchange import JSON, Exchange, describe, reason, require_size

# No page can send one of these types to another site without first asking for permission.
_UNARY_TYPES = (JSON, b"application/proto")
_STREAM_TYPES = (b"application/connect+json", b"application/connect+proto")

# Each message of a stream comes after its flags and its length.
_PREFIX = struct.Struct(">BI")
_COMPRESSED, _END = 1, 2
_DEADLINE_EXCEEDED = {
    "code": "deadline_exceeded",
    "message": "the time in Connect-Timeout-Ms has passed",
}


async def serve_call(method: Method, events: EventJson, exchange: Exchange) -> None:
    streaming = method.descriptor.server_streaming
    types = _STREAM_TYPES if streaming else _UNARY_TYPES
    content_type = exchange.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if content_type not in types:
        hint = "curl can read /events and /output" if streaming else "curl --json sends the first"
        error = InvalidField(f"the Content-Type must be {b' or '.join(types).decode()}; {hint}")
        return await exchange.refuse(error, 415, (b"accept-post", b", ".join(types)))
    with method.reserve() as reservation:
        if streaming:
            return await _stream(method, events, exchange, content_type, reservation)
        return await _unary(method, exchange, content_type, reservation)


async def _unary(method: Method, exchange: Exchange, kind: bytes, reservation: Reservation) -> None:
    too_large = False

    async def read() -> bytes:
        nonlocal too_large
        try:
            body = await exchange.read(reservation.hold_request)
            return _inflate(body, exchange.header(b"content-encoding"))
        except LimitExceeded:
            too_large = True
            raise

    envelope = _envelope(exchange, kind, read, reservation, _json_line if kind == JSON else None)
    try:
        async with asyncio.timeout(envelope.timeout):
            response = await method.unary(envelope)
    except TimeoutError:
        return await exchange.answer(504, JSON, msgspec.json.encode(_DEADLINE_EXCEEDED))
    except LimitExceeded as error:
        return await exchange.refuse(error, 413 if too_large else 400)
    return await exchange.answer(200, kind, response)


async def _stream(
    method: Method, events: EventJson, exchange: Exchange, kind: bytes, reservation: Reservation
) -> None:
    async def read() -> bytes:
        return _unframe(await exchange.read(reservation.hold_request), exchange)

    ending: dict[str, Any] = {}
    headers = []
    try:
        render = partial(_json_frame, events) if kind.endswith(b"json") else _binary_frame
        envelope = _envelope(exchange, kind, read, reservation, render)
        async with asyncio.timeout(envelope.timeout), aclosing(method.stream(envelope)) as frames:
            async for frame in frames:
                if not exchange.started:
                    await exchange.start_stream(kind)
                await exchange.write(frame)
                del frame
    except CallError as error:
        ending = {"error": describe(error), "metadata": {"runwatch-reason": [error.reason]}}
        headers.append(reason(error))
    except TimeoutError:
        ending = {"error": _DEADLINE_EXCEEDED}
    if not exchange.started:
        await exchange.start_stream(kind, *headers)
    await exchange.write(_frame(msgspec.json.encode(ending), _END), last=True)


def _envelope(
    exchange: Exchange, kind: bytes, read: Read, reservation: Reservation, render: Render | None
) -> Envelope:
    timeout = None
    if (millis := exchange.headers.get(b"connect-timeout-ms")) is not None:
        if not (millis.isdigit() and len(millis) <= 10):
            raise InvalidField("Connect-Timeout-Ms must be a whole number of up to 10 digits")
        timeout = int(millis) / 1000
    parse = json_codec.parse if kind.endswith(b"json") else None
    authorization = exchange.header(b"authorization")
    return Envelope(read, reservation, authorization, timeout, parse, render, exchange.person)


def _inflate(body: bytes, encoding: str) -> bytes:
    if (encoding := encoding.lower()) in ("", "identity") or not body:
        return body
    if encoding != "gzip":
        raise Unimplemented(f"the encoding {quoted(encoding)} is unknown; use gzip or identity")
    inflater = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    try:
        body = inflater.decompress(body, bounds.REQUEST_BYTES + 1)
    except zlib.error:
        body = b""
    require_size(len(body))
    if not inflater.eof or inflater.unused_data:
        raise InvalidField("the request is not one whole piece of gzip")
    return body


def _unframe(body: bytes, exchange: Exchange) -> bytes:
    message = body[_PREFIX.size :]
    if body.startswith(_PREFIX.pack(0, len(message))):
        return message
    if body.startswith(_PREFIX.pack(_COMPRESSED, len(message))):
        return _inflate(message, exchange.header(b"connect-content-encoding"))
    raise InvalidField(
        "a stream's request must be one message, after a zero byte and its length in four bytes"
    )


def _frame(message: bytes, flags: int = 0) -> bytes:
    return _PREFIX.pack(flags, len(message)) + message


async def _json_line(response: Message, size: int) -> bytes:
    return await json_codec.convert(size, json_codec.encode, response) + b"\n"


async def _binary_frame(response: Message, size: int) -> bytes:
    return _frame(response.SerializeToString())


async def _json_frame(events: EventJson, response: Message, size: int) -> bytes:
    if isinstance(response, RawWatchResponse):
        return await events.frame(response, _watch_frame)
    return _frame(await json_codec.convert(size, json_codec.encode, response))


def _watch_frame(response: RawWatchResponse, events: list[EncodedEvent]) -> bytes:
    fields = {
        "events": [msgspec.Raw(event.text) for event in events],
        "revision": response.HasField("revision") and str(response.revision),
        "synced": response.synced,
        "logId": response.log_id,
    }
    return _frame(msgspec.json.encode({name: value for name, value in fields.items() if value}))
