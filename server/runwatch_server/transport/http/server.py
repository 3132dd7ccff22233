"""The HTTP port: uvicorn's protocol on the server's own loop, with bounds on each connection."""

import asyncio
import contextlib
import logging
import math
import resource
import socket
import ssl
import time
from itertools import chain
from typing import Any, cast

import httptools
import structlog
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from runwatch._errors import CallError
from runwatch_server.common import bounds
from runwatch_server.transport.http.exchange import SLICE_BYTES, Exchange
from runwatch_server.transport.http.idle import IdleConnections
from runwatch_server.transport.http.router import Router

_log = structlog.get_logger()

# A connection is cut once it has kept the server waiting this long, for a whole request or for
# room to write.
_PATIENCE_SECONDS: float = bounds.PATIENCE_SECONDS
_BACKLOG = 4096
_MOST_FILES = 1 << 20
_IDLE_BYTES = 64 * bounds.MIB
# These are about what the objects of a connection and of a parsed request take.
_CONNECTION_BYTES = _REQUEST_BYTES = 4096
_USUAL_HEAD_BYTES = 16 * 1024
# asyncio gives each TLS connection a buffer of 256 KiB, even before its handshake.
_TLS_BYTES = 300 * 1024
_IDLE_TLS_CONNECTIONS = 1000
# As in HTTP/2, each header counts for this much beyond its name and value.
_HEADER_OVERHEAD = 32


class HttpServer:
    def __init__(self, router: Router) -> None:
        self.router = router
        self.state = ServerState()
        self.config = uvicorn.Config(
            cast(Any, router.serve),
            interface="asgi3",
            http=HttpToolsProtocol,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            # Its lines quote URLs, which may hold tickets.
            access_log=False,
            log_level=logging.CRITICAL,
        )
        # The other files are left for gRPC's connections and the database.
        self.most_connections = _raise_file_limit() * 3 // 4
        self.turned_away = 0

    async def start(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self.idle = IdleConnections(_IDLE_BYTES + bool(tls) * _IDLE_TLS_CONNECTIONS * _TLS_BYTES)
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Handshake(self, tls) if tls else _Connection(self, _CONNECTION_BYTES),
            sock=listener,
            backlog=_BACKLOG,
        )

    async def patrol(self) -> None:
        """Cuts the connections that are idle or too slow, until cancelled."""
        while True:
            await asyncio.sleep(_PATIENCE_SECONDS / 15)
            too_early = time.monotonic() - _PATIENCE_SECONDS
            for connection in self._connections():
                if min(connection.reading_since, connection.writing_since) < too_early:
                    connection.transport.abort()
            if count := self.turned_away:
                self.turned_away = 0
                _log.warning("too many HTTP connections; raise `ulimit -n`", turned_away=count)
            if count := self.idle.closed:
                self.idle.closed = 0
                _log.warning("closed idle HTTP connections to bound their memory", closed=count)

    async def stop(self, grace_seconds: float) -> None:
        self._server.close()
        for connection in self._connections():
            connection.shutdown()
        give_up_at = time.monotonic() + grace_seconds
        while self.state.connections and time.monotonic() < give_up_at:
            await asyncio.sleep(0.01)
        for connection in self._connections():
            connection.transport.abort()

    def _connections(self) -> list["_Connection"]:
        return cast(list[_Connection], list(self.state.connections))


class _Handshake(asyncio.Protocol):
    """Starts TLS on an accepted socket. asyncio's own way hides a connection until that is done."""

    def __init__(self, server: HttpServer, tls: ssl.SSLContext) -> None:
        self._owner, self._tls = server, tls
        # What arrived together with the end of the handshake.
        self._early = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        # The task's first step comes before the first read.
        self._task = asyncio.create_task(self._secure(transport))

    def data_received(self, data: bytes) -> None:
        self._early += data

    async def _secure(self, plain: asyncio.Transport) -> None:
        loop, secured = asyncio.get_running_loop(), None
        plain.pause_reading()
        self._owner.idle.note(plain, _TLS_BYTES)
        # Of a burst, those that are closed at once never get their buffer.
        await asyncio.sleep(0)
        with contextlib.suppress(OSError):
            if not plain.is_closing():
                secured = await loop.start_tls(plain, self, self._tls, server_side=True)
        self._owner.idle.note(plain, 0)
        if secured and not plain.is_closing():
            secured.set_protocol(connection := _Connection(self._owner, _TLS_BYTES))
            connection.connection_made(secured)
            connection.data_received(self._early)


class _Connection(HttpToolsProtocol):
    """Adds what uvicorn lacks: limits on headers and time, and cancelling an abandoned call."""

    def __init__(self, server: HttpServer, size: int) -> None:
        super().__init__(server.config, server.state, {})
        self.app = self._serve
        self._owner = server
        self._call: asyncio.Task[None] | None = None
        self._size = size
        # The URLs and headers of the requests that are not yet answered.
        self._header_bytes = 0
        # What has come since the last whole head or piece of a body.
        self._unparsed_bytes = self._unparsed_headers = 0
        self._pipelined_body_bytes = 0
        self.reading_since = time.monotonic()
        self.writing_since = math.inf

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._owner.most_connections:
            self._owner.turned_away += 1
            return transport.abort()
        # The kernel would otherwise take megabytes for a slow reader, and ask for no more until
        # minutes later, so that the reader would seem to take nothing.
        with contextlib.suppress(AttributeError, OSError):
            option = socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT
            transport.get_extra_info("socket").setsockopt(*option, SLICE_BYTES)
        transport.set_write_buffer_limits(SLICE_BYTES)
        return self._note_size()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._owner.idle.note(self, 0)
        # The method refers to this object, which would otherwise wait for the garbage collector.
        self.app = cast(Any, None)
        if self._call is not None:
            self._call.cancel()

    def data_received(self, data: bytes) -> None:
        self._unparsed_bytes += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("This is not a request in HTTP/1.1.")
        if self._head_bytes() > bounds.HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The URL and the headers are over 64 KiB.")
        if self.transport.is_closing():
            self._forget_requests()
        self._note_size()

    def abort(self) -> None:
        self.transport.abort()
        self._forget_requests()

    def _forget_requests(self) -> None:
        """Frees them now, since thousands of others may be read before `connection_lost`."""
        self.pipeline.clear()
        self.parser = httptools.HttpRequestParser(self)
        self.on_message_begin()

    def _head_bytes(self) -> int:
        return self._header_bytes + self._unparsed_bytes + _HEADER_OVERHEAD * self._unparsed_headers

    def _note_size(self) -> None:
        """Counts what the connection holds, unless it only serves a call, which counts its own."""
        size = self._head_bytes() + self.transport.get_write_buffer_size()
        size += len(self.pipeline) * _REQUEST_BYTES + self._pipelined_body_bytes
        counted = self._call and self.reading_since == math.inf and size <= _USUAL_HEAD_BYTES
        self._owner.idle.note(self, 0 if counted else self._size + size)

    def _parse(self, data: bytes) -> bytes:
        """Returns what has to be parsed again.

        Java's client and `curl --http2` offer an upgrade to HTTP/2, and the parser then skips the
        request's body. So it is given the request once more, without the offer.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            if method == b"CONNECT":
                raise httptools.HttpParserError from None
            head = [b"%s %s HTTP/%s" % (method, self.url, version)]
            head += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([*head, b"", data[upgrade.args[0] :]])
        return b""

    def on_header(self, name: bytes, value: bytes) -> None:
        self._unparsed_headers += 1
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        overhead = _HEADER_OVERHEAD * (1 + self._unparsed_headers)
        self._unparsed_bytes = self._unparsed_headers = 0
        if not self.parser.should_upgrade():
            self._header_bytes += overhead + len(self.url) + sum(map(len, chain(*self.headers)))
            super().on_headers_complete()
            # An older uvicorn heeds `Connection: close` only in the `send` that Exchange skips.
            self.cycle.keep_alive &= self.parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        if self.pipeline:
            self._pipelined_body_bytes += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed_bytes = self._unparsed_headers = 0
        if not (self.parser.should_upgrade() or self.cycle.response_complete):
            super().on_message_complete()
            self.reading_since = math.inf

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        else:
            # Here uvicorn would also set a timer for each response, whose job `patrol` does.
            self.reading_since, self._call = time.monotonic(), None
            self._header_bytes = self._pipelined_body_bytes = 0
            # uvicorn keeps what it had buffered of a body that was refused unread.
            self.cycle.body = self.cycle.body[:0]
            self.flow.resume_reading()
            self._note_size()

    def pause_writing(self) -> None:
        self.writing_since = time.monotonic()
        super().pause_writing()

    def resume_writing(self) -> None:
        self.writing_since = math.inf
        if not self._call:
            # A reader of the end of a response is not idle.
            self.reading_since = time.monotonic()
        super().resume_writing()

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        if self.transport.is_closing():
            return
        self._call, exchange = asyncio.current_task(), Exchange(send.__self__)
        self._note_size()
        try:
            await self._owner.router.serve(exchange)
        except Exception:
            _log.exception("an HTTP request failed")
            if not exchange.started:
                await exchange.refuse(CallError("the server failed; its log has the cause"))


def _raise_file_limit() -> int:
    """Each stream takes a file, and the usual soft limit is only 1,024. Returns the new limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return soft
