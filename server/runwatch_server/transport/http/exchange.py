"""One HTTP request and its response, over ASGI."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Iterable
from http import HTTPStatus
from typing import Any

import msgspec
from google.protobuf import descriptor_pool, json_format
from google.protobuf.message_factory import GetMessageClass

from runwatch.shared.errors import CallError, LimitExceeded, to_status
from runwatch_server.common import bounds

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]
Header = tuple[bytes, bytes]

JSON = b"application/json"
# A response is written in slices of this size, so that its connection keeps no copy of the rest.
SLICE_BYTES = 32 * 1024

# These are the Connect protocol's statuses for gRPC's codes. The other codes that we use get 400.
_STATUSES = {
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "UNIMPLEMENTED": 501,
    "INTERNAL": 500,
}
_BODILESS = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
_NOT_SNIFFED = (b"x-content-type-options", b"nosniff")
_NOT_STORED = (b"cache-control", b"no-store")
# These keep proxies from compressing or buffering a stream, which would hold it back.
_STREAMING = ((b"cache-control", b"no-store, no-transform"), (b"x-accel-buffering", b"no"))


class Exchange:
    def __init__(self, scope: Message, receive: Receive, send: Send, user_header: bytes) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.query: bytes = scope["query_string"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.person = self.headers.get(user_header, b"").decode(errors="replace").strip()
        # These go out with the response, whatever it turns out to be.
        self.cors: Iterable[Header] = ()
        self.started = False
        self._receive, self._send = receive, send
        self._unread = b"content-length" in self.headers or b"transfer-encoding" in self.headers
        # The rest of a write that is under way, or that a deadline has interrupted.
        self._unsent: bytes | memoryview = b""

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    async def read(self, reserve: Callable[[int], None]) -> bytes:
        """Returns the whole body. `reserve` is told its size beforehand, and may refuse it."""
        require_size(declared := int(self.headers.get(b"content-length", 0)))
        reserve(declared)
        body = bytearray()
        while self._unread:
            body += await self._read_part()
            if len(body) > declared:
                require_size(len(body))
                reserve(len(body))
        return bytes(body)

    async def answer(self, status: int, content_type: bytes, body: bytes, *more: Header) -> None:
        await self.respond(status, body, (b"content-type", content_type), _NOT_STORED, *more)

    async def respond(self, status: int, body: bytes, *headers: Header) -> None:
        if status not in _BODILESS:
            headers += ((b"content-length", b"%d" % len(body)),)
        await self._start(status, *headers)
        await self.write(body, last=True)

    async def refuse(self, error: CallError, status: int = 0, *more: Header) -> None:
        status = status or _STATUSES.get(error.code.name, 400)
        if status == HTTPStatus.UNAUTHORIZED:
            more += ((b"www-authenticate", b"Bearer"),)
        body = msgspec.json.encode(describe(error)) + b"\n"
        await self.answer(status, JSON, body, reason(error), *more)

    async def start_stream(self, content_type: bytes, *more: Header) -> None:
        await self._start(200, (b"content-type", content_type), *_STREAMING, *more)

    async def write(self, data: bytes, *, last: bool = False) -> None:
        self._unsent = bytes(self._unsent) + data
        while len(self._unsent) > SLICE_BYTES:
            await self._send_body(bytes(self._unsent[:SLICE_BYTES]), more=True)
            self._unsent = memoryview(self._unsent)[SLICE_BYTES:]
            # If the write has failed, the call is cancelled here.
            await asyncio.sleep(0)
        await self._send_body(bytes(self._unsent), more=self._unread or not last)
        self._unsent = b""
        if last and self._unread:
            # Closing on a caller that is still sending would reset it before it reads the answer.
            while self._unread:
                await self._read_part()
            await self._send_body(b"", more=False)

    async def _start(self, status: int, *headers: Header) -> None:
        self.started = True
        every = [_NOT_SNIFFED, *self.cors, *headers]
        if self._unread and b"expect" in self.headers:
            # The caller may or may not send the body now, so no further request could be found.
            self._unread = False
            every.append((b"connection", b"close"))
        await self._send({"type": "http.response.start", "status": status, "headers": every})

    def _send_body(self, data: bytes, *, more: bool) -> Awaitable[None]:
        return self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def _read_part(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise asyncio.CancelledError
        self._unread = message["more_body"]
        return bytes(message["body"])


def require_size(size: int) -> None:
    if size > bounds.REQUEST_BYTES:
        raise LimitExceeded("the request is over 4 MiB; split it, or pass a link to the data")


def reason(error: CallError) -> Header:
    return b"runwatch-reason", error.reason.encode()


def describe(error: CallError) -> dict[str, Any]:
    """A refusal in the Connect protocol's form, with the details that gRPC's callers get."""
    details = []
    for packed in to_status(error).details:
        descriptor = descriptor_pool.Default().FindMessageTypeByName(packed.TypeName())
        detail = GetMessageClass(descriptor).FromString(packed.value)
        value = base64.b64encode(packed.value).decode().rstrip("=")
        debug = json_format.MessageToDict(detail)
        details.append({"type": packed.TypeName(), "value": value, "debug": debug})
    return {"code": error.code.name.lower(), "message": error.message, "details": details}
