"""Single options and arguments that several commands take, each declared once."""

import re
import sys
from typing import Annotated

import typer

from runwatch._frontend.options import argument, duration, identifier, option, switch, trimmed

_SCREENFUL = 50


def split_ids(typed: list[str] | None) -> list[str] | None:
    """Returns the distinct ids. No id has a space or a comma, so one argument may hold a list."""
    lists = [re.findall(r"[^\s,\ufeff]+", text) for text in typed or ()]
    if not all(lists):
        raise typer.BadParameter("it is empty", param_hint="ID")
    return list(dict.fromkeys(id for ids in lists for id in ids)) or None


def screenful(limit: int | None, *, for_people: bool) -> int | None:
    """Returns how many rows to show if a terminal would otherwise get all of a list."""
    return _SCREENFUL if limit is None and for_people and sys.stdout.isatty() else None


def require_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, and not both")


Ids = Annotated[list[str] | None, argument("ID...", "Operations' ids.")]
Id = Annotated[str, argument("ID", "The operation's id.", callback=trimmed)]
Json = Annotated[bool, switch("--json", "Print proto3 JSON.")]
JsonLines = Annotated[bool, switch("--json", "Print proto3 JSON, one object a line.")]
Limit = Annotated[
    int | None, option("N", f"Default: {_SCREENFUL} on a terminal, otherwise all.", min=1)
]
Csv = Annotated[bool, switch("--csv", "Print CSV, for a spreadsheet.")]
RequestId = Annotated[str | None, identifier("ID", "A payment's or ticket's id: it counts once.")]
Reason = Annotated[str, option("TEXT", "Why; it is kept with the operation.")]
OnBehalfOf = Annotated[str, option("WHO", "The person for whom you act.")]
Timeout = Annotated[float | None, duration("Give up, with exit code 124, after 90, 90s or 1h30m.")]
