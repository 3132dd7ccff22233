"""The connections to one endpoint: to allowed addresses only, and with a limit on what is read."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpcore
import httpx

from runwatch.shared.errors import SetupError
from runwatch_server.common.supervisor import note_fault
from runwatch_server.features.webhooks.addresses import AddressPolicy

# An answer is parsed on the event loop. An endless run of 1xx responses or of tiny chunks would
# hold that up for seconds, so the limit is on raw bytes, and they are taken a few at a time.
_ANSWER_BYTES = 32 * 1024
_READ_BYTES = 1024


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
            network_backend=_LimitedBackend(self._policy),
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


class _LimitedBackend(httpcore.AsyncNetworkBackend):
    def __init__(self, policy: AddressPolicy) -> None:
        self._backend = policy.new_backend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        return _LimitedStream(
            await self._backend.connect_tcp(host, port, timeout, local_address, socket_options)
        )


class _LimitedStream(httpcore.AsyncNetworkStream):
    def __init__(self, stream: httpcore.AsyncNetworkStream) -> None:
        self._stream = stream
        # The bytes read since the latest request was written.
        self._received = 0

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._received >= _ANSWER_BYTES:
            raise httpcore.ReadError(f"the answer is over {_ANSWER_BYTES // 1024} KiB")
        if self._received:
            # Reading what TLS has buffered does not let other tasks run.
            await asyncio.sleep(0)
        data = await self._stream.read(min(max_bytes, _READ_BYTES), timeout)
        self._received += len(data)
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._received = 0
        await self._stream.write(buffer, timeout)

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            self._stream = await self._stream.start_tls(ssl_context, server_hostname, timeout)
        except BaseException:
            # httpcore leaves the socket open if the handshake is cancelled, as by our deadline.
            await self.aclose()
            raise
        return self

    async def aclose(self) -> None:
        await self._stream.aclose()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
