"""Bounds the number, time and memory of HTTP connections.

An ASGI application sees a connection only during a request, and uvicorn has no such limits. So
they are kept by the sockets that asyncio's event loop is given. These also do the TLS, so that
they see the requests.
"""

import asyncio
import contextlib
import resource
import socket
import ssl
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import structlog

from runwatch_server.settings import Tuning
from runwatch_server.transport.http.exchange import SLICE_BYTES, Application, Message, Receive, Send
from runwatch_server.transport.http.requests import BadRequest, RequestFilter

_log = structlog.get_logger()

_MOST_FILES = 1 << 20
_CONNECTION_BYTES = 4096
# This is about the most that OpenSSL holds for a connection, which it does during the handshake.
_TLS_BYTES = 128 * 1024
_READ_BYTES = 64 * 1024
_USUAL_REQUEST_BYTES = 20 * 1024
# asyncio buffers 64 KiB before it makes a writer wait, and the last slice may go beyond that.
_WRITE_BUFFER_BYTES = 64 * 1024 + SLICE_BYTES
_REFUSAL = b"HTTP/1.1 400 Bad Request\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%s"
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Listener(socket.socket):
    def __init__(self, bound: socket.socket, tls: ssl.SSLContext | None, tuning: Tuning) -> None:
        super().__init__(fileno=bound.detach())
        self._tls, self._patience = tls, tuning.patience_seconds
        # The other files are left for gRPC's connections and the database.
        self._most_connections = _raise_file_limit() * 3 // 4
        # This bounds the memory that no admitted call accounts for.
        tls_bytes = tuning.idle_tls_connections * _TLS_BYTES if tls else 0
        self._idle_limit = tuning.idle_http_bytes + tls_bytes
        # The key is the server's address and the client's, as an ASGI scope gives them.
        self.connections: dict[object, Connection] = {}
        # Closed connections free their memory only in a later pass of the event loop. Until the
        # next pass, no connection is accepted and no new request is read.
        self.evicting = False
        self._idle_sizes: dict[Connection, int] = {}
        self._idle_total = 0
        self._warnings: Counter[str] = Counter()

    def accept(self) -> tuple[Any, Any]:
        if self.evicting:
            raise BlockingIOError
        accepted, peer = super().accept()
        if len(self.connections) >= self._most_connections:
            accepted.close()
            self._warnings["too many HTTP connections; raise `ulimit -n`"] += 1
            raise ConnectionAbortedError
        accepted.setblocking(False)
        if self._tls:
            try:
                accepted = self._tls.wrap_socket(
                    accepted, server_side=True, do_handshake_on_connect=False
                )
            except OSError:
                raise ConnectionAbortedError from None
        return Connection(self, accepted, peer), peer

    def guard(self, app: Application) -> Application:
        """Wraps the application, so that each connection knows when its calls begin and end."""

        async def guarded(scope: Message, receive: Receive, send: Send) -> None:
            if connection := self.connections.get((scope["server"], scope["client"])):
                await connection.serve(app, scope, receive, send)

        return guarded

    async def close_stalled(self) -> None:
        """Closes the connections that keep the server waiting, until cancelled."""
        while True:
            await asyncio.sleep(self._patience / 15)
            too_early = time.monotonic() - self._patience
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
        if size and self._idle_total > self._idle_limit:
            self._evict()

    def _evict(self) -> None:
        """The callers are unknown, so the largest are closed, and of those the oldest."""
        self.evicting = True
        asyncio.get_running_loop().call_soon(setattr, self, "evicting", False)
        for connection in sorted(self._idle_sizes, key=self._idle_sizes.__getitem__, reverse=True):
            connection.abort()
            self._warnings["closed idle HTTP connections to bound their memory"] += 1
            # An eighth is freed at once, so that the sorting is rare.
            if self._idle_total <= self._idle_limit * 7 // 8:
                return


class Connection:
    """Stands for an accepted socket before the event loop."""

    def __init__(self, listener: Listener, accepted: socket.socket, peer: Any) -> None:
        self._listener, self._socket = listener, accepted
        self._own_bytes = _TLS_BYTES if isinstance(accepted, ssl.SSLSocket) else _CONNECTION_BYTES
        self._key = accepted.getsockname()[:2], peer[:2]
        # The filter is None once the connection has ended.
        self._requests: RequestFilter | None = RequestFilter()
        self._call: asyncio.Task[None] | None = None
        # The peer has not made room for all of the latest write.
        self._blocked = False
        self._progress_at = time.monotonic()
        with contextlib.suppress(AttributeError, OSError):
            # A response's head and body are two writes, and the second must not wait for an ACK.
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # The kernel would otherwise take megabytes for a slow reader, and ask for no more
            # until minutes later, so that the reader would seem to take nothing.
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, SLICE_BYTES)
        listener.connections[self._key] = self
        self._count_memory()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    async def serve(self, app: Application, scope: Message, receive: Receive, send: Send) -> None:
        """Runs one request, which is cancelled if the connection ends."""
        if requests := self._requests:
            self._call = asyncio.current_task()
            try:
                await app(scope, receive, send)
            finally:
                del requests.unanswered[0]
                self._call, self._progress_at = None, time.monotonic()
                self._count_memory()

    def stalled_since(self, moment: float) -> bool:
        return self._progress_at < moment and (self._blocked or not self._has_whole_request())

    def abort(self) -> None:
        """Makes the event loop find the connection at its end, and so close it."""
        self._end()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._end()
        if self._listener.connections.get(self._key) is self:
            del self._listener.connections[self._key]
        if isinstance(self._socket, ssl.SSLSocket):
            # This sends TLS's notice of closing, and does not wait for the peer's.
            with contextlib.suppress(OSError, ValueError):
                self._socket.unwrap()
        self._socket.close()

    def recv(self, size: int) -> bytes:
        if not self._requests:
            return b""
        if self._listener.evicting and not self._call:
            raise BlockingIOError
        try:
            # This is more than a TLS record, so OpenSSL keeps no bytes unknown to the event loop.
            if not (data := self._socket.recv(min(size, _READ_BYTES))):
                return b""
            data = self._requests.feed(data)
        except _NOT_READY:
            raise BlockingIOError from None
        except OSError:
            # After an error, uvicorn would keep the connection's memory until its idle timeout.
            return b""
        except BadRequest as error:
            with contextlib.suppress(OSError):
                self._socket.send(_REFUSAL % (len(text := str(error).encode()), text))
            self.abort()
            return b""
        self._count_memory()
        if not (data and self._requests):
            raise BlockingIOError
        return data

    def send(self, data: bytes | bytearray | memoryview) -> int:
        sent = 0
        with contextlib.suppress(*_NOT_READY):
            # TLS takes one record at a time. One that it could not finish must be offered again,
            # which asyncio does, since it keeps all that is not counted as sent.
            while sent < len(data):
                sent += self._socket.send(data[sent:])
        if sent:
            self._progress_at = time.monotonic()
        was_blocked, self._blocked = self._blocked, sent < len(data)
        if self._blocked != was_blocked:
            self._count_memory()
        return sent

    def sendmsg(self, buffers: Iterable[memoryview]) -> int:
        return self.send(b"".join(buffers))

    def _has_whole_request(self) -> bool:
        return bool(self._requests and len(self._requests.unanswered) > self._requests.in_body)

    def _count_memory(self) -> None:
        """Counts what the connection holds, unless it only serves a call, which counts its own."""
        size = 0
        if self._requests:
            held = self._requests.held_bytes
            if held > _USUAL_REQUEST_BYTES or not self._has_whole_request():
                size = self._own_bytes + held + (_WRITE_BUFFER_BYTES if self._blocked else 0)
        self._listener.set_idle_size(self, size)

    def _end(self) -> None:
        if self._requests:
            self._requests.close()
        self._requests = None
        self._count_memory()
        if self._call:
            self._call.cancel()


def _raise_file_limit() -> int:
    """Each stream takes a file, and the usual soft limit is only 1,024. Returns the new limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return soft
