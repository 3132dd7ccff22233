"""Bounds the number, time and memory of HTTP connections.

An ASGI application sees a connection only during a request, and uvicorn has no such limits. So
they are kept by the sockets, whose methods asyncio's event loop calls, and by a middleware that
tells each socket how far its request has got.
"""

import asyncio
import contextlib
import gc
import socket
import time
from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import structlog

from runwatch_server.common import bounds
from runwatch_server.transport.http.exchange import (
    HEAD_TOO_LARGE,
    HEADER_OVERHEAD,
    SLICE_BYTES,
    Application,
    Message,
    Receive,
    Send,
    has_body,
    head_size,
)

_log = structlog.get_logger()

_READ_BYTES = 64 * 1024
_USUAL_HEAD_BYTES = 16 * 1024
_HEAD_REFUSAL = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n" + HEAD_TOO_LARGE


class Limits(NamedTuple):
    connections: int
    # The total of the memory that no admitted call accounts for.
    idle_bytes: int
    # What one connection takes before it has received anything.
    connection_bytes: int
    # How long a peer may take to send a whole request, or to take any of a waiting response.
    patience_seconds: float


class Listener(socket.socket):
    def __init__(self, bound: socket.socket, limits: Limits, *, encrypted: bool) -> None:
        super().__init__(fileno=bound.detach())
        self.limits, self.encrypted = limits, encrypted
        # The key is the server's address and the client's, as an ASGI scope gives them.
        self.connections: dict[object, Connection] = {}
        # Closed connections free their memory only in a later pass of the event loop. Until the
        # next pass, no connection is accepted and no new request is read.
        self.evicting = False
        self._idle_sizes: dict[Connection, int] = {}
        self._idle_total = 0
        self._warnings: Counter[str] = Counter()

    def accept(self) -> tuple[socket.socket, Any]:
        if self.evicting:
            raise BlockingIOError
        accepted, peer = super().accept()
        if len(self.connections) >= self.limits.connections:
            accepted.close()
            self._warnings["too many HTTP connections; raise `ulimit -n`"] += 1
            raise ConnectionAbortedError
        return Connection(self, accepted, peer), peer

    def guard(self, app: Application) -> Application:
        async def guarded(scope: Message, receive: Receive, send: Send) -> None:
            if connection := self.connections.get((scope["server"], scope["client"])):
                await connection.serve(app, scope, receive, send)

        return guarded

    async def close_stalled(self) -> None:
        """Closes the connections that keep the server waiting, until cancelled."""
        while True:
            await asyncio.sleep(self.limits.patience_seconds / 15)
            too_early = time.monotonic() - self.limits.patience_seconds
            for connection in self.connections.values():
                if connection.stalled_since(too_early):
                    connection.abort()
            for warning, count in self._warnings.items():
                _log.warning(warning, closed=count)
            self._warnings.clear()

    def set_idle_size(self, connection: "Connection", size: int) -> None:
        self._idle_total += size - self._idle_sizes.pop(connection, 0)
        if size:
            self._idle_sizes[connection] = size
        if size and self._idle_total > self.limits.idle_bytes:
            self._evict()

    def _evict(self) -> None:
        """The callers are unknown, so the largest are closed, and of those the oldest."""
        if self.encrypted:
            # asyncio leaves the buffers of the connections that were closed last time in cycles.
            gc.collect()
        self.evicting = True
        asyncio.get_running_loop().call_soon(setattr, self, "evicting", False)
        for connection in sorted(self._idle_sizes, key=self._idle_sizes.__getitem__, reverse=True):
            connection.abort()
            self._warnings["closed idle HTTP connections to bound their memory"] += 1
            # An eighth is freed at once, so that the sorting is rare.
            if self._idle_total <= self.limits.idle_bytes * 7 // 8:
                return


class Connection(socket.socket):
    def __init__(self, listener: Listener, accepted: socket.socket, peer: Any) -> None:
        super().__init__(fileno=accepted.detach())
        self._listener, self._key = listener, (self.getsockname()[:2], peer[:2])
        self._call: asyncio.Task[None] | None = None
        self._aborted = False
        # The server waits for the peer to send the rest of a request, or to make room for a write.
        self._reading, self._writing = True, False
        self._progress_at = time.monotonic()
        # What has come of the current request, less the body that the application has taken.
        self._request_bytes = 0
        # The latest read of the previous request, which may have held the start of this one.
        self._carried_bytes = self._latest_read_bytes = 0
        # What came while a whole request was being served. There is no telling when uvicorn is
        # done with these bytes, so they count for good.
        self._pipelined_bytes = 0
        # This is never more than asyncio holds, since it leaves out the framing of HTTP and TLS.
        self._unsent_bytes = 0
        self._sent = asyncio.Event()
        with contextlib.suppress(AttributeError, OSError):
            # A response's head and body are two writes, and the second must not wait for an ACK.
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # The kernel would otherwise take megabytes for a slow reader, and ask for no more
            # until minutes later, so that the reader would seem to take nothing.
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, SLICE_BYTES)
        listener.connections[self._key] = self
        self._count_memory()

    async def serve(self, app: Application, scope: Message, receive: Receive, send: Send) -> None:
        """Runs one request, which is cancelled if the connection closes."""

        async def counted_receive() -> Message:
            message = await receive()
            self._reading = message.get("more_body", False)
            self._request_bytes = max(head, self._request_bytes - len(message.get("body", b"")))
            self._count_memory()
            return message

        async def counted_send(message: Message) -> None:
            self._writing = True
            try:
                # Under TLS, asyncio would buffer over 512 KiB before it made `send` wait.
                while self._unsent_bytes > SLICE_BYTES:
                    self._sent.clear()
                    await self._sent.wait()
                self._unsent_bytes = max(0, self._unsent_bytes)
                await send(message)
            finally:
                self._writing = False
            self._unsent_bytes += _least_size(scope, message)

        self._call, self._reading, head = asyncio.current_task(), has_body(scope), head_size(scope)
        self._request_bytes = max(head, self._request_bytes)
        self._count_memory()
        try:
            if not self._aborted:
                await app(scope, counted_receive, counted_send)
        finally:
            self._call, self._reading, self._progress_at = None, True, time.monotonic()
            self._request_bytes, self._carried_bytes = 0, self._latest_read_bytes
            self._count_memory()

    def stalled_since(self, moment: float) -> bool:
        return (self._reading or self._writing) and self._progress_at < moment

    def abort(self) -> None:
        """Makes the event loop find the connection at its end, and so close it."""
        self._end()
        with contextlib.suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._end()
        if self._listener.connections.get(self._key) is self:
            del self._listener.connections[self._key]
        super().close()

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if self._aborted:
            return b""
        if self._listener.evicting and not self._call:
            raise BlockingIOError
        try:
            data = super().recv(min(size, _READ_BYTES), flags)
        except ConnectionError:
            # After an error, uvicorn would keep the connection's memory until its idle timeout.
            return b""
        if not (self._call or self._listener.encrypted):
            # Short headers take far more memory once they are parsed, so they are counted before.
            head = data.partition(b"\r\n\r\n")[0]
            self._request_bytes += HEADER_OVERHEAD * head.count(b"\n")
            if self._request_bytes + len(head) > bounds.HEADER_BYTES:
                with contextlib.suppress(OSError):
                    super().send(_HEAD_REFUSAL)
                return b""
        if self._reading:
            self._request_bytes += len(data)
        else:
            self._pipelined_bytes += len(data)
        self._latest_read_bytes = len(data)
        self._count_memory()
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        data = self.recv(nbytes or len(buffer), flags)
        buffer[: len(data)] = data
        return len(data)

    def send(self, *arguments: Any) -> int:
        return self._count_sent(super().send(*arguments))

    def sendmsg(self, *arguments: Any) -> int:
        return self._count_sent(super().sendmsg(*arguments))

    def _count_sent(self, size: int) -> int:
        self._progress_at = time.monotonic()
        self._unsent_bytes -= size
        self._sent.set()
        if not self._call:
            self._count_memory()
        return size

    def _count_memory(self) -> None:
        """Counts what the connection holds, unless it only serves a call, which counts its own."""
        size = self._request_bytes + self._pipelined_bytes + max(0, self._unsent_bytes)
        if self._aborted or (not self._reading and size <= _USUAL_HEAD_BYTES):
            size = 0
        else:
            size += self._listener.limits.connection_bytes + self._carried_bytes
        self._listener.set_idle_size(self, size)

    def _end(self) -> None:
        self._aborted = True
        self._count_memory()
        if self._call:
            self._call.cancel()


def _least_size(scope: Message, message: Message) -> int:
    """The least that a message of a response takes on the wire."""
    if "headers" in message:
        return sum(map(len, chain(*message["headers"])))
    return 0 if scope["method"] == "HEAD" else len(message["body"])
