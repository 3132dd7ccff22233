"""`runwatch token`."""

import json
import sys
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from runwatch_server.cli.options import Db, duration, split
from runwatch_server.settings import DEFAULT_DB

token = typer.Typer(no_args_is_help=True, help="Make, list, rotate and revoke access tokens.")


def _names(help: str, metavar: str) -> Any:
    return typer.Option(help=f"{help} Repeat it, or use commas.", metavar=metavar)


def _warn_of_new_database(database: str) -> None:
    print(
        f"runwatch: made a new database, {database}; the token works only on a server that uses "
        "it, so if yours has another, run this again with that server's --db",
        file=sys.stderr,
    )


@token.command("create")
def create_token(
    name: Annotated[str, typer.Argument(help="Shown as the actor of what the token does.")],
    db: Db = DEFAULT_DB,
    workspace: Annotated[
        list[str] | None, _names("The first is its default; * is all. Left out: default.", "W")
    ] = None,
    environment: Annotated[
        list[str] | None, _names("Likewise. Left out: all, with main as the default.", "E")
    ] = None,
    allow: Annotated[
        list[str] | None,
        _names(
            "read, submit, work, cancel, approve, billing or admin. Left out: all but admin.", "P"
        ),
    ] = None,
    expires: Annotated[
        float | None, duration("How long it works, such as 90d. Left out: until it is revoked.")
    ] = None,
    if_missing: Annotated[
        bool, typer.Option("--if-missing", help="Do nothing if a live token has this name.")
    ] = False,
) -> None:
    """Print a new token. It is shown only this once; from then on every call needs one.

    Example: runwatch token create gpu-workers --workspace research --allow work
    """
    from runwatch_server import admin

    name, permissions = name.strip(), [permission.lower() for permission in split(allow)]
    reach = split(workspace), split(environment), permissions
    try:
        secret = admin.create_token(
            db,
            name,
            *reach,
            seconds=expires,
            on_new_database=_warn_of_new_database,
            before_serving=if_missing,
        )
        print(secret)
    except admin.NameTaken:
        if not if_missing:
            raise
        print(f"runwatch: the token {name} exists, and stays as it is", file=sys.stderr)


@token.command("rotate")
def rotate_token(
    name: str,
    db: Db = DEFAULT_DB,
    overlap: Annotated[
        float, duration("How long the old secret goes on working.", show_default="1d")
    ] = 86_400,
) -> None:
    """Print a new secret for a token, which keeps its name and its permissions.

    Example: runwatch token rotate gpu-workers --overlap 2h
    """
    from runwatch_server import admin

    print(admin.rotate_token(db, name.strip(), overlap))


@token.command("list")
def list_tokens(
    db: Db = DEFAULT_DB,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """List tokens, revoked and expired ones too, without their secrets."""
    from runwatch_server import admin

    def moment(micros: int | None) -> str | None:
        if micros is None:
            return None
        return f"{datetime.fromtimestamp(micros // 1_000_000, UTC):%Y-%m-%dT%H:%M:%SZ}"

    for found in admin.list_tokens(db):
        reach = {key: getattr(found, key) for key in ("workspaces", "environments", "permissions")}
        times = {
            key: moment(getattr(found, key)) for key in ("created_at", "revoked_at", "expires_at")
        }
        if as_json:
            print(json.dumps({"name": found.name, **reach, **times}))
        else:
            lists = (f"{key}={','.join(names)}" for key, names in reach.items())
            print(found.name, *lists, *(f"{key}={at}" for key, at in times.items() if at))


@token.command("revoke")
def revoke_token(name: str, db: Db = DEFAULT_DB) -> None:
    """Revoke a token. Running servers end its calls and streams within seconds."""
    from runwatch_server import admin

    admin.revoke_token(db, name.strip())
    print(f"Revoked {name.strip()}.")
