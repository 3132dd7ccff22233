"""The HTTP port: uvicorn on the server's own event loop."""

import asyncio
import logging
import math
import socket
import ssl

import uvicorn

from runwatch_server.settings import Tuning
from runwatch_server.transport.http.connections import Listener
from runwatch_server.transport.http.exchange import Application

_BACKLOG = 4096


class HttpServer:
    def __init__(
        self, app: Application, bound: socket.socket, tls: ssl.SSLContext | None, tuning: Tuning
    ) -> None:
        """Starts to serve the application on a socket that it takes over."""
        self.listener = Listener(bound, tls, tuning)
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
