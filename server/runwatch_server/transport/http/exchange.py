"""One HTTP request and its response.

Small responses and the small pieces of streams go straight to the socket. Through ASGI's `send`, a
response would take two system calls, and each piece several more checks and copies.
"""

import asyncio
import base64
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any

import msgspec
from google.protobuf import descriptor_pool, json_format
from google.protobuf.message_factory import GetMessageClass
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle

from runwatch._errors import CallError, LimitExceeded, to_status
from runwatch_server.common import bounds

Headers = Iterable[tuple[bytes, bytes]]

JSON = b"application/json"
# More is written in slices of this size, so that a slow reader's progress shows and its
# connection keeps no copy of the rest.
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
    __slots__ = (
        "_cycle",
        "_unread",
        "_unsent",
        "cors",
        "headers",
        "method",
        "path",
        "query",
        "started",
    )

    def __init__(self, cycle: RequestResponseCycle) -> None:
        scope = cycle.scope
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.query: bytes = scope["query_string"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        # These go out with the response, whatever it turns out to be.
        self.cors: Headers = ()
        self.started = False
        self._cycle = cycle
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
        while True:
            part = await self._receive()
            if (size := len(body) + len(part)) > declared:
                require_size(size)
                reserve(size)
            if not self._unread:
                return b"".join((body, part))
            body += part

    async def answer(self, status: int, content_type: bytes, body: bytes) -> None:
        await self.respond(status, body, (b"content-type", content_type), _NOT_STORED)

    async def respond(self, status: int, body: bytes, *headers: tuple[bytes, bytes]) -> None:
        """Sends a whole response. The headers are not checked, so none may hold a line break."""
        if len(body) > SLICE_BYTES and self.method != "HEAD":
            await self._start(status, *headers, (b"content-length", b"%d" % len(body)))
            await self.write(body, last=True)
            return
        cycle, self.started = self._cycle, True
        if self._unread:
            await self._skip_body()
        if cycle.flow.write_paused:
            await cycle.flow.drain()
        lines = [b"%s: %s\r\n" % header for header in (*headers, *self.cors, _NOT_SNIFFED)]
        if status not in _BODILESS:
            lines.append(b"content-length: %d\r\n" % len(body))
        if not cycle.keep_alive:
            lines.append(b"connection: close\r\n")
        cycle.response_started = cycle.response_complete = True
        if not cycle.transport.is_closing():
            body = b"" if self.method == "HEAD" else body
            cycle.transport.write(b"".join([STATUS_LINE[status], *lines, b"\r\n", body]))
            if cycle.keep_alive:
                cycle.on_response()
            else:
                cycle.transport.close()

    async def refuse(self, error: CallError, status: int = 0, *more: tuple[bytes, bytes]) -> None:
        status = status or _STATUSES.get(error.code.name, 400)
        if status == HTTPStatus.UNAUTHORIZED:
            more += ((b"www-authenticate", b"Bearer"),)
        body = msgspec.json.encode(describe(error)) + b"\n"
        await self.respond(status, body, (b"content-type", JSON), _NOT_STORED, reason(error), *more)

    async def start_stream(self, content_type: bytes, *more: tuple[bytes, bytes]) -> None:
        await self._start(200, (b"content-type", content_type), *_STREAMING, *more)

    async def write(self, data: bytes, *, last: bool = False) -> None:
        cycle = self._cycle
        if self._unsent or len(data) > SLICE_BYTES or cycle.flow.write_paused:
            self._unsent = memoryview(bytes(self._unsent) + data)
            while self._unsent:
                await self._send(bytes(self._unsent[:SLICE_BYTES]))
                self._unsent = self._unsent[SLICE_BYTES:] or b""
            data = b""
        if last or not cycle.chunked_encoding:
            await self._send(data, last=last)
        elif data and not cycle.transport.is_closing():
            cycle.transport.write(b"%x\r\n%s\r\n" % (len(data), data))

    async def _start(self, status: int, *headers: tuple[bytes, bytes]) -> None:
        self.started = True
        if self._unread:
            await self._skip_body()
        every = [*headers, *self.cors, _NOT_SNIFFED]
        await self._cycle.send({"type": "http.response.start", "status": status, "headers": every})

    async def _send(self, data: bytes, *, last: bool = False) -> None:
        if self._cycle.transport.is_closing():
            raise asyncio.CancelledError
        await self._cycle.send({"type": "http.response.body", "body": data, "more_body": not last})

    async def _receive(self) -> bytes:
        message: Any = await self._cycle.receive()
        if "body" not in message:
            raise asyncio.CancelledError
        self._unread = message["more_body"]
        part: bytes = message["body"]
        return part

    async def _skip_body(self) -> None:
        """Prepares to answer a request whose body has not been read."""
        if b"expect" in self.headers:
            # The caller may or may not send the body now, so no further request could be found.
            self._cycle.keep_alive = False
        elif not self._cycle.keep_alive:
            # Closing on a caller that is still sending would reset it before it reads the answer.
            while self._unread:
                await self._receive()


def require_size(size: int) -> None:
    if size > bounds.REQUEST_BYTES:
        raise LimitExceeded("the request is over 4 MiB; split it, or pass a link to the data")


def reason(error: CallError) -> tuple[bytes, bytes]:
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
