"""`runwatch receipts` and `runwatch tickets`, which manage the database's keys."""

import json
from typing import Annotated

import typer

from runwatch_server.cli.options import Db
from runwatch_server.settings import DEFAULT_DB

receipts = typer.Typer(no_args_is_help=True, help="Manage the keys that sign image receipts.")
tickets = typer.Typer(no_args_is_help=True, help="Manage the key that encrypts tickets.")


@receipts.command("list")
def list_receipt_keys(
    db: Db = DEFAULT_DB,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """List the ids of the keys that verify receipts, the oldest first. The last one signs."""
    from runwatch_server import admin

    ids = admin.list_receipt_keys(db)
    for kid in ids:
        signs = kid == ids[-1]
        line = f"{kid} {'signs' if signs else 'verifies'}"
        print(json.dumps({"kid": kid, "signs": signs}) if as_json else line)


@receipts.command("rotate")
def rotate_receipt_key(db: Db = DEFAULT_DB) -> None:
    """Sign new receipts with a new key. Earlier receipts still verify."""
    from runwatch_server import admin

    print(f"New receipts are signed with the key {admin.rotate_receipt_key(db)}.")


@receipts.command("revoke")
def revoke_receipt_key(
    kid: Annotated[
        str,
        typer.Argument(metavar="KID", help="From `runwatch receipts list` or a receipt's header."),
    ],
    db: Db = DEFAULT_DB,
) -> None:
    """Delete a key that has leaked. The receipts that it signed no longer verify.

    If it is the key that signs, a new one takes its place.
    """
    from runwatch_server import admin

    kid = kid.strip().lower()
    successor = admin.revoke_receipt_key(db, kid)
    print(f"Revoked {kid}. Its receipts no longer verify once verifiers fetch the key set again.")
    if successor:
        print(f"New receipts are signed with the key {successor}.")


@tickets.command("rotate")
def rotate_ticket_key(db: Db = DEFAULT_DB) -> None:
    """End every ticket, by replacing the key. Running servers end their streams within seconds."""
    from runwatch_server import admin

    admin.rotate_ticket_key(db)
    print("Tickets have a new key, and all earlier tickets have ended.")
