"""The connections to one endpoint."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

import httpcore
import httpx

from runwatch._errors import SetupError
from runwatch_server.common.supervisor import note_fault
from runwatch_server.features.webhooks.addresses import AddressPolicy
from runwatch_server.features.webhooks.network import LimitedBackend


class Connections:
    """Lends each request a pool with one connection.

    A pool polls every idle socket, several times for each request. With 16 connections that costs
    more than the request does.
    """

    def __init__(self, policy: AddressPolicy, idle_seconds: float) -> None:
        self._policy, self._idle_seconds = policy, idle_seconds
        self._idle: list[httpcore.AsyncConnectionPool] = []

    @asynccontextmanager
    async def post(
        self, url: httpx.URL, headers: dict[str, str], body: bytes
    ) -> AsyncIterator[httpcore.Response]:
        """Makes one request. It follows no redirect, keeps no cookie and uses no proxy."""
        self._policy.check_url(str(url))
        target = httpcore.URL(
            scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
        )
        headers = {"host": url.netloc.decode(), **headers}
        pool = self._idle.pop() if self._idle else self._new_pool(url)
        try:
            async with pool.stream("POST", target, headers=[*headers.items()], content=body) as got:
                yield got
        except BaseException:
            # A request that is cut short can leave its connection busy for good.
            await _close(pool)
            raise
        self._idle.append(pool)

    async def aclose(self) -> None:
        """Closes them. None may be on loan."""
        while self._idle:
            await _close(self._idle.pop())

    def _new_pool(self, url: httpx.URL) -> httpcore.AsyncConnectionPool:
        return httpcore.AsyncConnectionPool(
            ssl_context=_tls() if url.scheme == "https" else None,
            max_connections=1,
            keepalive_expiry=self._idle_seconds,
            network_backend=LimitedBackend(self._policy),
        )


async def _close(pool: httpcore.AsyncConnectionPool) -> None:
    try:
        await pool.aclose()
    except Exception as error:
        note_fault("webhook_connection", error)


@cache
def _tls() -> ssl.SSLContext:
    """A failure is not cached, so a file that has been mended works without a restart."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise SetupError(f"cannot load the trusted roots; check SSL_CERT_FILE: {error}") from None
