"""The server's gRPC port and its optional HTTP port, which open and close together."""

import asyncio
from typing import TYPE_CHECKING, Any

from runwatch.shared.address import listen_on
from runwatch_server.common.supervisor import Loop
from runwatch_server.feed.feed import Feed
from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.services import Services
from runwatch_server.settings import Settings
from runwatch_server.transport import listener
from runwatch_server.transport.grpc_server import add_services
from runwatch_server.transport.http.origins import Origins
from runwatch_server.transport.tls import Tls

if TYPE_CHECKING:
    from runwatch_server.transport.http.server import HttpServer

_GRACE_SECONDS = 2


class Ports:
    def __init__(self, settings: Settings) -> None:
        """Checks the settings. Nothing listens until `open`."""
        self._settings = settings
        self.address = listener.resolve(settings.listen, "--listen")
        self._http_address = None
        if settings.http_listen:
            self._http_address = listener.resolve(settings.http_listen, "--http-listen", 8080)
        self._origins = Origins(settings.http_origin)
        self.tls = Tls.of(settings)
        addresses = [address for address in (self.address, self._http_address) if address]
        # This is an address that other machines can reach, if there is one.
        self.public = next((address for address in addresses if not address.loopback), None)
        if not self.public:
            # A taken port is reported before a database is made. Other addresses need a token.
            for address in addresses:
                listener.require_free(address)
        self.url = ""
        # These must run for as long as the ports are open.
        self.loops: dict[str, Loop] = {"tls": self.tls.follow_files} if self.tls else {}
        self._http: HttpServer | None = None

    async def open(self, services: Services, feed: Feed, authenticator: Authenticator) -> None:
        tuning = self._settings.tuning
        self._grpc = listener.new_server(self._settings)
        self.health = add_services(self._grpc, services, tuning)
        credentials = self.tls.for_grpc() if self.tls else None
        self.address = listener.bind(self._grpc, self.address, credentials)
        if self._http_address:
            # A server without this port is spared the imports.
            from runwatch_server.transport.http.router import Router
            from runwatch_server.transport.http.server import HttpServer

            router = Router(
                services, feed, authenticator, self.health, self._origins, self._settings
            )
            socket = listen_on(self._http_address)
            bound = self._http_address._replace(port=socket.getsockname()[1])
            self.url = f"{'https' if self.tls else 'http'}://{bound}"
            context = self.tls.for_http() if self.tls else None
            self._http = HttpServer(router, socket, context, tuning)
            self.loops["http"] = self._http.listener.close_stalled
        await self._grpc.start()

    async def close(self) -> None:
        servers: list[Any] = [self._grpc, self._http] if self._http else [self._grpc]
        await asyncio.gather(*(server.stop(_GRACE_SECONDS) for server in servers))
