"""The MCP server on streamable HTTP, where each request acts as the token that it brings."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings

from runwatch import AsyncClient, BadToken, Error, InvalidField, ShuttingDown
from runwatch.mcp.offer import Offer
from runwatch.mcp.server import Context, build
from runwatch.shared.address import listen_on, parse_address

# On these hosts the SDK itself refuses any other Host or Origin, so a web page cannot call in.
_LOCAL = ("127.0.0.1", "localhost", "::1")
_GRACE_SECONDS = 3


class _Gateway(uvicorn.Server):
    def __init__(self, anonymous: AsyncClient, host: str, offer: Offer) -> None:
        # Elsewhere we cannot know our own names, but we serve no page that could be an Origin.
        security = None if host in _LOCAL else TransportSecuritySettings(validate_host=False)
        # Older clients cancel in a second request, which needs a session to find the first.
        app = build(self._client_for, offer).streamable_http_app(
            host=host, stateless_http=False, transport_security=security
        )
        super().__init__(
            uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_GRACE_SECONDS)
        )
        self._anonymous = anonymous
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
                yield _as_caller(self._anonymous, context)
        except TimeoutError:
            raise ShuttingDown("this MCP server is stopping") from None
        finally:
            self._open_calls.discard(call)


async def serve_http(client: AsyncClient, listen: str, offer: Offer) -> None:
    address = parse_address(listen, "--http", 8000)
    async with client.with_options(token="")._in_default_scope() as anonymous:
        if address.host not in _LOCAL:
            await require_tokens(anonymous)
        gateway = _Gateway(anonymous, address.host, offer)
        with listen_on(address) as listener:
            # Once it has stopped, uvicorn raises the signal again.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, gateway.handle_exit)
            bound = address._replace(port=listener.getsockname()[1])
            print(f"runwatch: listening on http://{bound}/mcp", file=sys.stderr, flush=True)
            await gateway.serve([listener])


async def require_tokens(anonymous: AsyncClient) -> None:
    """Refuses a server without tokens, whose trust in loopback we would lend to the network."""
    try:
        await anonymous.balance()
    except BadToken:
        return
    raise Error(
        "the Runwatch server answers calls that have no token, so anyone could use it through "
        "this address; listen on 127.0.0.1, or first run `runwatch token create`"
    )


def _as_caller(anonymous: AsyncClient, context: Context) -> AsyncClient:
    assert context.request is not None
    scheme, _, token = context.request.headers.get("authorization", "").strip().partition(" ")
    try:
        return anonymous.with_options(token=token if scheme.lower() == "bearer" else "")
    except InvalidField as error:
        raise BadToken(error.message) from None
