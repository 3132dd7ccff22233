"""The MCP server on streamable HTTP, where each request acts as the token that it brings."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import uvicorn

from runwatch._client import AsyncClient
from runwatch._errors import BadToken, Error, InvalidField, ShuttingDown
from runwatch.mcp.server import Context, build

# For these the SDK refuses another Host or Origin, so a web page cannot call in.
_LOCAL = ("127.0.0.1", "localhost", "::1")
_GRACE_SECONDS = 3


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Gateway(uvicorn.Server):
    def __init__(self, nobody: AsyncClient, host: str) -> None:
        # With sessions, since older clients cancel in a second request that must find the first.
        app = build(self._client_for).streamable_http_app(host=host, stateless_http=False)
        super().__init__(
            uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_GRACE_SECONDS)
        )
        self._nobody = nobody
        self._open_calls: set[asyncio.Timeout] = set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for call in self._open_calls:
            call.reschedule(0)
        await super().shutdown(sockets)

    @asynccontextmanager
    async def _client_for(self, context: Context) -> AsyncIterator[AsyncClient]:
        call = asyncio.timeout(None)
        try:
            async with call:
                self._open_calls.add(call)
                yield _as_caller(self._nobody, context)
        except TimeoutError:
            raise ShuttingDown("this MCP server is stopping") from None
        finally:
            self._open_calls.discard(call)


async def serve_http(client: AsyncClient, listen: str) -> None:
    address = _read_address(listen)
    async with client.with_options(token="", workspace="", environment="") as nobody:
        if address.host not in _LOCAL:
            await require_tokens(nobody)
        gateway = _Gateway(nobody, address.host)
        with _bind(address) as listener:
            # Once it has stopped, uvicorn raises the signal again.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, gateway.handle_exit)
            bound = address._replace(port=listener.getsockname()[1])
            print(f"runwatch: listening on http://{bound}/mcp", file=sys.stderr, flush=True)
            await gateway.serve([listener])


async def require_tokens(nobody: AsyncClient) -> None:
    """A server without tokens trusts loopback, and we would lend that trust to the network."""
    try:
        await nobody.balance()
    except BadToken:
        return
    raise Error(
        "the Runwatch server answers calls that have no token, so anyone could use it through "
        "this address; listen on 127.0.0.1, or first run `runwatch token create`"
    )


def _as_caller(nobody: AsyncClient, context: Context) -> AsyncClient:
    assert context.request is not None
    scheme, _, token = context.request.headers.get("authorization", "").strip().partition(" ")
    try:
        return nobody.with_options(token=token if scheme.lower() == "bearer" else "")
    except InvalidField as error:
        raise BadToken(error.message) from None


def _read_address(text: str) -> Address:
    host, _, port = text.strip().lower().rpartition(":")
    if "/" in host or not (host and port.isascii() and port.isdigit() and int(port) < 1 << 16):
        raise Error(f"--http is {text!r}; write HOST:PORT, such as 127.0.0.1:8000")
    return Address(host.strip("[]"), int(port))


def _bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise Error(f"cannot listen on {address}: {cause}") from None
