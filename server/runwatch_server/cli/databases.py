"""`runwatch db`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from runwatch_server.cli.options import Db
from runwatch_server.settings import DEFAULT_DB

database = typer.Typer(no_args_is_help=True, help="Back up, copy and maintain the database.")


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
    print(f"Wrote {target}. After restoring it, run `runwatch db restored`.")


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
    """Give a restored database a new log id, so that older cursors are refused."""
    from runwatch_server import admin

    print(f"The new log id is {admin.mark_restored(db)}.")


@database.command("sync-clock")
def sync_clock(db: Db = DEFAULT_DB) -> None:
    """Set stored time to the wall clock, after a step of that clock has parted the two.

    No server may be running, and no operation unfinished.
    """
    from runwatch_server import admin

    skew = admin.sync_clock(db)
    side = "ahead of" if skew > 0 else "behind"
    print(f"Stored time was {abs(skew):.1f} s {side} the wall clock." if skew else "They agree.")
