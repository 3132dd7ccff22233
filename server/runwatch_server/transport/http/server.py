"""The HTTP port: uvicorn's protocol on the server's own loop, with bounds on each connection."""

import asyncio
import contextlib
import logging
import math
import resource
import socket
import ssl
import time
from typing import Any, cast

import httptools
import structlog
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from runwatch._errors import CallError
from runwatch_server.common import bounds
from runwatch_server.transport.http.exchange import Exchange
from runwatch_server.transport.http.router import Router

_log = structlog.get_logger()

# A connection is cut once it has kept the server waiting this long, for a whole request or for
# room to write. It is above the minute for which balancers commonly keep an idle connection.
_PATIENCE_SECONDS = 75.0
_BACKLOG = 4096
_MOST_FILES = 1 << 20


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
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self), sock=listener, ssl=tls, backlog=_BACKLOG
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


class _Connection(HttpToolsProtocol):
    """Adds what uvicorn lacks: limits on headers and time, and cancelling an abandoned call."""

    def __init__(self, server: HttpServer) -> None:
        super().__init__(server.config, server.state, {})
        self.app = self._serve
        self._owner = server
        self._call: asyncio.Task[None] | None = None
        # This counts the bytes, apart from bodies, of the requests that are not yet answered.
        self._header_bytes = 0
        self.reading_since = time.monotonic()
        self.writing_since = math.inf

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._owner.most_connections:
            self._owner.turned_away += 1
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # The method refers to this object, which would otherwise wait for the garbage collector.
        self.app = cast(Any, None)
        if self._call is not None:
            self._call.cancel()

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("This is not a request in HTTP/1.1.")
        if self._header_bytes > bounds.HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The URL and the headers are over 64 KiB.")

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

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            # An older uvicorn heeds `Connection: close` only in the `send` that Exchange skips.
            self.cycle.keep_alive &= self.parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self._header_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not (self.parser.should_upgrade() or self.cycle.response_complete):
            super().on_message_complete()
            self.reading_since = math.inf

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        else:
            # Here uvicorn would also set a timer for each response, whose job `patrol` does.
            self._header_bytes, self.reading_since = 0, time.monotonic()
            self.flow.resume_reading()

    def pause_writing(self) -> None:
        self.writing_since = time.monotonic()
        super().pause_writing()

    def resume_writing(self) -> None:
        self.writing_since = math.inf
        super().resume_writing()

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        if self.transport.is_closing():
            return
        self._call, exchange = asyncio.current_task(), Exchange(send.__self__)
        try:
            await self._owner.router.serve(exchange)
        except ConnectionAbortedError:
            pass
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
