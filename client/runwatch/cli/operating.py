"""The operator's commands. Each loads the server's code only when it runs."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from runwatch.cli import durations

commands = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Make, list and revoke access tokens.")
database = typer.Typer(no_args_is_help=True, help="Back up and restore the database.")
receipts = typer.Typer(no_args_is_help=True, help="Manage the key that signs image receipts.")
for _name, _group in (("token", token), ("db", database), ("receipts", receipts)):
    commands.add_typer(_group, name=_name, rich_help_panel="Operating")

_DEFAULT_DB = "runwatch.db"
_LEVELS = ("debug", "info", "warning", "error")
_CENTURY = 36_500 * 86_400


def _setting(variable: str, help: str, metavar: str, **options: Any) -> Any:
    return typer.Option(envvar=f"RUNWATCH_{variable}", help=help, metavar=metavar, **options)


def _text(variable: str, help: str, metavar: str) -> Any:
    return _setting(variable, help, metavar, parser=str.strip)


def _file(variable: str, help: str) -> Any:
    def path(text: str) -> Path:
        return Path(text.strip()).expanduser()

    return _setting(variable, help, "FILE", parser=path)


def _level(text: str) -> str:
    if (level := text.strip().lower()) not in _LEVELS:
        raise typer.BadParameter(f"{text!r} is not one of {', '.join(_LEVELS)}")
    return level


def _period(variable: str, help: str, longest: float = _CENTURY, **options: Any) -> Any:
    return _setting(variable, help, "DURATION", parser=_seconds_up_to(longest), **options)


def _seconds_up_to(longest: float) -> Callable[[str], float]:
    def duration(text: str) -> float:
        if not 0.01 <= (seconds := durations.seconds(text)) <= longest:
            raise typer.BadParameter(f"{text!r} is not between 0.01 and {longest:,} seconds")
        return seconds

    return duration


def _names(help: str, metavar: str) -> Any:
    return typer.Option(help=f"{help} Repeat it, or use commas.", metavar=metavar)


def _split(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",")]


Db = Annotated[str, _text("DB", "A SQLite file or a postgresql:// URL.", "DB")]


@commands.command(rich_help_panel="Operating")
def serve(
    listen: Annotated[
        str, _text("LISTEN", "Where to listen; port 0 takes a free one.", "HOST:PORT")
    ] = "127.0.0.1:50051",
    db: Db = _DEFAULT_DB,
    tls_cert: Annotated[
        Path | None, _file("SERVER_TLS_CERT", "The server's certificate chain, in PEM.")
    ] = None,
    tls_key: Annotated[Path | None, _file("SERVER_TLS_KEY", "Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _file("SERVER_TLS_CLIENT_CA", "Require client certificates from this CA.")
    ] = None,
    metrics_listen: Annotated[
        str | None, _text("METRICS_LISTEN", "Serve Prometheus metrics here.", "HOST:PORT")
    ] = None,
    log_level: Annotated[
        str, _setting("LOG_LEVEL", "debug, info, warning or error.", "LEVEL", parser=_level)
    ] = "info",
    max_queue: Annotated[
        int, _setting("MAX_QUEUE", "Waiting writes beyond which calls get OVERLOADED.", "N", min=1)
    ] = 10_000,
    keep_events: Annotated[
        float, _period("KEEP_EVENTS", "How long events are kept.", show_default="7d")
    ] = 604_800,
    keep_operations: Annotated[
        float | None, _period("KEEP_OPERATIONS", "Delete finished operations after this long.")
    ] = None,
    idle_period: Annotated[
        float, _period("IDLE_PERIOD", "The longest silence on a watch.", longest=15)
    ] = 15,
    ping_period: Annotated[
        float, _period("PING_PERIOD", "How often a quiet client is pinged.", longest=86_400)
    ] = 30,
) -> None:
    """Run the server. It makes or migrates its database.

    Example: runwatch serve --db postgresql://runwatch@db/runwatch
    """
    told = dict(locals())
    from runwatch_server import app, settings

    app.serve(settings.Settings(**told))


@token.command("create")
def create_token(
    name: Annotated[str, typer.Argument(help="Shown as the actor of what the token does.")],
    db: Db = _DEFAULT_DB,
    workspace: Annotated[
        list[str] | None, _names("The first is its default; * is all. Left out: default.", "W")
    ] = None,
    environment: Annotated[
        list[str] | None, _names("Likewise. Left out: all, with main as the default.", "E")
    ] = None,
    allow: Annotated[
        list[str] | None,
        _names("read, submit, work, cancel, approve or billing. Left out: all.", "P"),
    ] = None,
) -> None:
    """Print a new token. It is shown only this once; from then on every call needs one.

    Example: runwatch token create gpu-workers --workspace research --allow work
    """
    from runwatch_server import admin

    permissions = [permission.lower() for permission in _split(allow)]
    print(admin.create_token(db, name.strip(), _split(workspace), _split(environment), permissions))


@token.command("list")
def list_tokens(
    db: Db = _DEFAULT_DB,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """List tokens, revoked ones too, without their secrets."""
    from runwatch_server import admin

    def moment(micros: int | None) -> str | None:
        if micros is None:
            return None
        return f"{datetime.fromtimestamp(micros // 1_000_000, UTC):%Y-%m-%dT%H:%M:%SZ}"

    for found in admin.list_tokens(db):
        reach = {key: getattr(found, key) for key in ("workspaces", "environments", "permissions")}
        times = {"created_at": moment(found.created_at), "revoked_at": moment(found.revoked_at)}
        if as_json:
            print(json.dumps({"name": found.name, **reach, **times}))
        else:
            lists = (f"{key}={','.join(names)}" for key, names in reach.items())
            print(found.name, *lists, *(f"{key}={at}" for key, at in times.items() if at))


@token.command("revoke")
def revoke_token(name: str, db: Db = _DEFAULT_DB) -> None:
    """Revoke a token. Running servers end its calls and streams within seconds."""
    from runwatch_server import admin

    admin.revoke_token(db, name.strip())
    print(f"Revoked {name.strip()}.")


@database.command()
def backup(
    target: Annotated[Path, typer.Argument(help="A new file.")], db: Db = _DEFAULT_DB
) -> None:
    """Copy a SQLite database, also while its server is busy.

    Example: runwatch db backup monday.db --db runwatch.db
    """
    from runwatch_server import admin

    admin.back_up(db, target)
    print(f"Wrote {target}. After restoring it, run `runwatch db restored`.")


@database.command()
def restored(db: Db = _DEFAULT_DB) -> None:
    """Give a restored database a new log id, so that older cursors are refused."""
    from runwatch_server import admin

    print(f"The new log id is {admin.mark_restored(db)}.")


@receipts.command()
def rotate(db: Db = _DEFAULT_DB) -> None:
    """Sign new receipts with a new key. Earlier receipts still verify."""
    from runwatch_server import admin

    print(f"New receipts are signed with the key {admin.rotate_receipt_key(db)}.")
