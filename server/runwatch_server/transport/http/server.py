"""The HTTP port: uvicorn on the server's own event loop."""

import asyncio
import contextlib
import logging
import math
import resource
import socket
import ssl

import uvicorn

from runwatch_server.settings import Tuning
from runwatch_server.transport.http.connections import Limits, Listener
from runwatch_server.transport.http.exchange import Application

_BACKLOG = 4096
_MOST_FILES = 1 << 20
_CONNECTION_BYTES = 4096
# This is about the most that OpenSSL holds for a connection, which it does during the handshake.
_TLS_BYTES = 128 * 1024


class HttpServer:
    def __init__(
        self, app: Application, bound: socket.socket, tls: ssl.SSLContext | None, tuning: Tuning
    ) -> None:
        """Starts to serve the application on a socket that it takes over."""
        tls_bytes = tuning.idle_tls_connections * _TLS_BYTES if tls else 0
        limits = Limits(
            # The other files are left for gRPC's connections and the database.
            connections=_raise_file_limit() * 3 // 4,
            idle_bytes=tuning.idle_http_bytes + tls_bytes,
            connection_bytes=_TLS_BYTES if tls else _CONNECTION_BYTES,
            patience_seconds=tuning.patience_seconds,
        )
        self.listener = Listener(bound, limits, tls)
        config = uvicorn.Config(
            self.listener.guard(app),
            http="httptools",
            timeout_keep_alive=math.ceil(tuning.patience_seconds),
            backlog=_BACKLOG,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            date_header=False,
            log_config=None,
            # Its lines quote URLs, which may hold tickets.
            access_log=False,
            log_level=logging.CRITICAL,
        )
        config.load()
        self._server = uvicorn.Server(config)
        # uvicorn also stops by itself at SIGINT and SIGTERM, which still reach the loop's handlers.
        self._serving = asyncio.create_task(self._server.serve([self.listener]))

    async def stop(self, grace_seconds: float) -> None:
        self._server.should_exit = True
        await asyncio.wait([self._serving], timeout=grace_seconds)
        for connection in self.listener.connections.values():
            connection.abort()
        await self._serving


def _raise_file_limit() -> int:
    """Each stream takes a file, and the usual soft limit is only 1,024. Returns the new limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return soft
