"""The ASGI application. It keeps other sites' pages out, and finds the handler of a request."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import structlog

from runwatch.shared.errors import CallError, InvalidField, Unimplemented
from runwatch_server.common.formatting import quoted
from runwatch_server.feed.feed import Feed
from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.services import Services
from runwatch_server.settings import Settings
from runwatch_server.transport.health import Health
from runwatch_server.transport.http import connect, query, sse
from runwatch_server.transport.http.event_json import EventJson
from runwatch_server.transport.http.exchange import JSON, Exchange, Message, Receive, Send
from runwatch_server.transport.http.files import read_files
from runwatch_server.transport.http.origins import Origins, answer_preflight

_log = structlog.get_logger()


class _Route(NamedTuple):
    methods: tuple[str, ...]
    handler: Callable[[Exchange], Awaitable[None]]
    # A public route shows nothing that is stored, so any site may link to it.
    public: bool = False


class Router:
    def __init__(
        self,
        services: Services,
        feed: Feed,
        authenticator: Authenticator,
        health: Health,
        origins: Origins,
        settings: Settings,
    ) -> None:
        self._authenticator, self._health, self._origins = authenticator, health, origins
        self._user_header = (settings.http_user_header or "").lower().encode()
        events = EventJson(feed)
        rpcs = {
            f"/{service}/{method.descriptor.name}": method
            for service, methods in services.items()
            for method in methods
        }
        watch_encoder = partial(sse.WatchEncoder, events=events)
        watch = rpcs["/runwatch.v1.StatusService/Watch"]
        output = rpcs["/runwatch.v1.OutputService/ReadOutput"]
        streams = {
            "/events": partial(sse.serve_stream, watch, query.watch_request, watch_encoder),
            "/output": partial(sse.serve_stream, output, query.output_request, sse.OutputEncoder),
        }
        self._routes = {"/healthz": _Route(("GET", "HEAD"), self._report_health, public=True)}
        for path, file in read_files(settings.tuning.dashboard).items():
            self._routes[path] = _Route(("GET", "HEAD"), file.serve, public=True)
        for path, stream in streams.items():
            self._routes[path] = _Route(("GET",), stream)
        for path, method in rpcs.items():
            self._routes[path] = _Route(("POST",), partial(connect.serve_call, method, events))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send, self._user_header)
        try:
            await self._route(exchange)
        except Exception:
            _log.exception("an HTTP request failed")
            if not exchange.started:
                await exchange.refuse(CallError("the server failed; its log has the cause"))

    async def _route(self, exchange: Exchange) -> None:
        route = self._routes.get(exchange.path)
        try:
            if self._authenticator.anonymous:
                self._origins.require_local_host(exchange)
            if not (route and route.public):
                self._origins.admit(exchange)
            if exchange.method == "OPTIONS" and exchange.cors:
                await answer_preflight(exchange)
            elif route is None:
                hint = "the path of a call is like /runwatch.v1.StatusService/Get"
                missing = Unimplemented(f"nothing is at {quoted(exchange.path)}; {hint}")
                await exchange.refuse(missing, 404)
            elif exchange.method not in route.methods:
                wrong = InvalidField(f"{exchange.path} takes only {route.methods[0]}")
                await exchange.refuse(wrong, 405, (b"allow", ", ".join(route.methods).encode()))
            else:
                await route.handler(exchange)
        except CallError as error:
            await exchange.refuse(error)

    async def _report_health(self, exchange: Exchange) -> None:
        if self._health.serving:
            await exchange.answer(200, JSON, b'{"status":"SERVING"}\n')
        else:
            await exchange.answer(503, JSON, b'{"status":"NOT_SERVING"}\n')
