"""The sockets that webhooks use: to allowed addresses only, and with a limit on what is read."""

import asyncio
import ssl
from collections.abc import Iterable
from typing import Any

import httpcore

from runwatch_server.features.webhooks.addresses import AddressPolicy

# An answer is parsed on the event loop. An endless run of 1xx responses or of tiny chunks would
# hold that up for seconds, so the limit is on raw bytes, and they are taken a few at a time.
_ANSWER_BYTES = 32 * 1024
_READ_BYTES = 1024


class LimitedBackend(httpcore.AsyncNetworkBackend):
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
