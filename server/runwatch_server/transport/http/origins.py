"""Which web pages may call the server."""

import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from runwatch.shared.errors import NotAllowed, SetupError
from runwatch_server.common.formatting import quoted
from runwatch_server.transport.http.exchange import Exchange

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PREFLIGHT_SECONDS = b"7200"


class Origins:
    def __init__(self, texts: Iterable[str]) -> None:
        self._listed = {_serialized_origin(text) for text in texts}
        self._hosts = {urlsplit(origin).hostname for origin in self._listed}

    def require_local_host(self, exchange: Exchange) -> None:
        """Refuses a stranger's name for this machine, which a page gets by DNS rebinding."""
        host = exchange.header(b"host")
        name, local = _read_host(host)
        if not local and name not in self._hosts:
            raise NotAllowed(
                f"a server without tokens does not answer to the host {quoted(host)}; use "
                "127.0.0.1 or localhost, or run `runwatch token create`"
            )

    def admit(self, exchange: Exchange) -> None:
        """Refuses a call from another site's page, unless its origin is listed."""
        if b"origin" not in exchange.headers and b"sec-fetch-site" not in exchange.headers:
            return
        origin = exchange.header(b"origin")
        if origin in self._listed:
            exchange.cors = [
                (b"access-control-allow-origin", origin.encode()),
                (b"access-control-expose-headers", b"Runwatch-Reason"),
                (b"vary", b"Origin"),
            ]
            return
        # The browser's own verdict comes first, because a proxy may have rewritten the Host.
        if site := exchange.header(b"sec-fetch-site"):
            ours = site in ("same-origin", "none")
        else:
            ours = origin.partition("://")[2] == exchange.header(b"host").lower()
        if not ours:
            raise NotAllowed(
                f"pages of {quoted(origin) if origin else 'other sites'} may not call this "
                "server; name the origin in --http-origin"
            )


async def answer_preflight(exchange: Exchange) -> None:
    asked = exchange.headers.get(b"access-control-request-headers", b"")
    await exchange.respond(
        204,
        b"",
        (b"access-control-allow-methods", b"GET, POST"),
        (b"access-control-allow-headers", asked),
        (b"access-control-max-age", _PREFLIGHT_SECONDS),
    )


@lru_cache(maxsize=16)
def _read_host(host: str) -> tuple[str, bool]:
    """Returns the name in a Host header, and whether it can only mean this machine."""
    name = ""
    try:
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        local = f".{name}".endswith(".localhost") or ipaddress.ip_address(name).is_loopback
    except ValueError:
        local = False
    return name, local


def _serialized_origin(text: str) -> str:
    try:
        url = urlsplit(text.strip().lower())
        host, port = (url.hostname or "").encode("idna").decode(), url.port
        rest = url.path.strip("/") or url.query or url.fragment or url.username
        if url.scheme and host and "*" not in host and not rest:
            suffix = "" if port in (None, _DEFAULT_PORTS.get(url.scheme)) else f":{port}"
            return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{suffix}"
    except ValueError:
        pass
    raise SetupError(
        f"--http-origin is {text!r}; write a scheme and a host, with no path or wildcard, such "
        "as https://shop.example"
    )
