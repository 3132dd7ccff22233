"""The connections to one endpoint."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import ssrfguard
from ssrfguard.httpx import AsyncSafeTransport


class Connections:
    """Lends each request a transport with one connection.

    httpx's own pool polls every idle socket, several times for each request. With 16 connections
    that costs more than the request does.
    """

    def __init__(self, policy: ssrfguard.Policy, tls: ssl.SSLContext, idle_seconds: float) -> None:
        self._policy, self._tls = policy, tls
        self._limits = httpx.Limits(max_connections=1, keepalive_expiry=idle_seconds)
        self._idle: list[AsyncSafeTransport] = []

    @contextmanager
    def lend(self) -> Iterator[httpx.AsyncBaseTransport]:
        if not self._idle:
            made = AsyncSafeTransport(policy=self._policy, verify=self._tls, limits=self._limits)
            self._idle.append(made)
        transport = self._idle.pop()
        try:
            yield transport
        finally:
            self._idle.append(transport)

    async def aclose(self) -> None:
        """Closes them. None may be on loan."""
        while self._idle:
            await self._idle.pop().aclose()
