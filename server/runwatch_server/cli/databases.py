"""`runwatch db`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from runwatch_server.cli.options import Db
from runwatch_server.settings import DEFAULT_DB

database = typer.Typer(no_args_is_help=True, help="Back up, restore and copy the database.")


@database.command()
def backup(
    target: Annotated[Path, typer.Argument(help="A new file.")], db: Db = DEFAULT_DB
) -> None:
    """Copy a SQLite database, also while its server is busy.

    Example: runwatch db backup monday.db --db runwatch.db
    """
    from runwatch_server import admin

    # A Path has only one slash after a scheme's colon.
    if re.match(r"[a-z][\w+]+:/", str(target).strip(), re.IGNORECASE):
        raise typer.BadParameter(
            "this is a URL, and TARGET is the file to write; name the database with --db, and "
            "back PostgreSQL up with pg_dump"
        )
    admin.back_up(db, target)
    print(f"Wrote {target}.")


@database.command()
def restore(
    backup: Annotated[Path, typer.Argument(help="A file from `runwatch db backup`.")],
    db: Db = DEFAULT_DB,
) -> None:
    """Replace a stopped server's SQLite database with a backup. The old files are kept.

    Example: runwatch db restore monday.db --db runwatch.db
    """
    from runwatch_server import admin

    print(f"Restored {backup}. What it replaced is in {admin.restore(db, backup)}.")


@database.command()
def copy(
    source: Annotated[str, typer.Argument(help="The SQLite file of a stopped server.")],
    target: Annotated[str, typer.Argument(help="The URL of an empty PostgreSQL database.")],
) -> None:
    """Copy a SQLite database into PostgreSQL, and verify the copy. SOURCE stays as it is.

    Example: runwatch db copy runwatch.db postgresql://runwatch@db/runwatch
    """
    from rich.console import Console
    from rich.progress import Progress

    from runwatch_server import admin

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Copying and verifying", total=None)
        rows = admin.copy_database(
            source, target, lambda done, total: bar.update(task, completed=done, total=total)
        )
    print(f"Copied and verified {rows:,} rows. From now on, serve only the copy.")


@database.command()
def restored(db: Db = DEFAULT_DB) -> None:
    """Refuse all earlier cursors, after a rollback that no server could notice.

    Servers notice a restore by themselves, unless a running machine was rolled back in place.
    """
    from runwatch_server import admin

    print(f"The new log id is {admin.mark_restored(db)}.")
