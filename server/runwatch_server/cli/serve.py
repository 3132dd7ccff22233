"""`runwatch serve` and its settings."""

import re
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any

import typer

from runwatch_server.cli.options import Db, duration, setting, split, text_setting
from runwatch_server.settings import DEFAULT_DB, Settings

_LEVELS = ("debug", "info", "warning", "error")


def _file(variable: str, help: str) -> Any:
    def path(text: str) -> Path:
        return Path(text.strip()).expanduser()

    return setting(variable, help, "FILE", parser=path)


def _level(text: str) -> str:
    if (level := text.strip().lower()) not in _LEVELS:
        raise typer.BadParameter(f"{text!r} is not one of {', '.join(_LEVELS)}")
    return level


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *(?:([kmg])(i?))?b?", str(text).strip().lower())
    if found:
        number, prefix, binary = found.groups()
        if size := int(float(number) * (1024 if binary else 1000) ** " kmg".index(prefix or " ")):
            return size
    raise typer.BadParameter(f"{text!r} is not a size such as 500000, 100kB or 64MiB")


def _period(variable: str, help: str, **options: Any) -> Any:
    return duration(help, envvar=f"RUNWATCH_{variable}", **options)


def _header(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]*", name := text.strip()):
        raise typer.BadParameter(f"{text!r} is not a header's name, such as X-User")
    if name.lower() in ("authorization", "proxy-authorization", "cookie"):
        raise typer.BadParameter(f"{name} holds secrets, which every reader would then see")
    return name


def _networks(values: list[str] | None) -> list[str]:
    try:
        return [str(ip_network(text, strict=False)) for text in split(values) if text]
    except ValueError as error:
        raise typer.BadParameter(
            f"{error}, such as 10.0.0.0/8", param_hint="--webhook-allow"
        ) from None


def serve(
    listen: Annotated[
        str, text_setting("LISTEN", "Where to listen; port 0 takes a free one.", "HOST:PORT")
    ] = Settings.listen,
    http_listen: Annotated[
        str | None, text_setting("HTTP_LISTEN", "Also serve HTTP and the dashboard.", "HOST:PORT")
    ] = None,
    http_origin: Annotated[
        list[str] | None, setting("HTTP_ORIGIN", "Sites whose pages may call over HTTP.", "ORIGIN")
    ] = None,
    http_user_header: Annotated[
        str | None,
        setting("HTTP_USER_HEADER", "A proxy's header for who signed in.", "NAME", parser=_header),
    ] = None,
    db: Db = DEFAULT_DB,
    tls_cert: Annotated[
        Path | None, _file("SERVER_TLS_CERT", "The server's certificate chain, in PEM.")
    ] = None,
    tls_key: Annotated[Path | None, _file("SERVER_TLS_KEY", "Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _file("SERVER_TLS_CLIENT_CA", "Require client certificates from this CA.")
    ] = None,
    metrics_listen: Annotated[
        str | None, text_setting("METRICS_LISTEN", "Serve Prometheus metrics here.", "HOST:PORT")
    ] = None,
    log_level: Annotated[
        str, setting("LOG_LEVEL", "debug, info, warning or error.", "LEVEL", parser=_level)
    ] = Settings.log_level,
    max_queue: Annotated[
        int, setting("MAX_QUEUE", "Waiting writes beyond which calls get OVERLOADED.", "N", min=1)
    ] = Settings.max_queue,
    max_output: Annotated[
        int,
        setting(
            "MAX_OUTPUT",
            "How much text an operation keeps.",
            "SIZE",
            parser=_size,
            show_default="64MiB",
        ),
    ] = Settings.max_output,
    keep_events: Annotated[
        float, _period("KEEP_EVENTS", "How long events are kept.", show_default="7d")
    ] = Settings.keep_events,
    keep_operations: Annotated[
        float | None, _period("KEEP_OPERATIONS", "Delete finished operations after this long.")
    ] = None,
    keep_output: Annotated[
        float,
        _period("KEEP_OUTPUT", "How long output is kept after the ending.", show_default="30d"),
    ] = Settings.keep_output,
    idle_period: Annotated[
        float, _period("IDLE_PERIOD", "The longest silence on a watch.", longest=15)
    ] = Settings.idle_period,
    ping_period: Annotated[
        float, _period("PING_PERIOD", "How often a quiet client is pinged.", longest=86_400)
    ] = Settings.ping_period,
    webhook_allow: Annotated[
        list[str] | None,
        setting("WEBHOOK_ALLOW", "Private networks that webhooks may reach.", "CIDR"),
    ] = None,
    webhook_retry: Annotated[
        float,
        _period("WEBHOOK_RETRY", "A webhook's first retry; the others scale.", longest=3600),
    ] = Settings.webhook_retry,
) -> None:
    """Run the server. It makes or migrates its database.

    Example: runwatch serve --db postgresql://runwatch@db/runwatch
    """
    settings = read_settings(locals())
    from runwatch_server import app

    app.serve(settings)


def read_settings(flags: dict[str, Any]) -> Settings:
    origins = [origin for origin in split(flags["http_origin"]) if origin]
    lists: dict[str, Any] = {
        "http_origin": origins,
        "webhook_allow": _networks(flags["webhook_allow"]),
    }
    return Settings(**flags | lists)
