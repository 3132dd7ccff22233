"""Commands that look at work."""

import sys
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any

import typer

from runwatch.cli import details, flags, inputs, listings, selecting
from runwatch.cli.connecting import Server
from runwatch.cli.flags import option, with_flags
from runwatch.cli.output import remark, say_json, say_json_line

commands = typer.Typer()

_PANEL = "Looking"
_SCREENFUL = 50


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def get(server: Server, id: flags.Id, as_json: flags.Json = False) -> None:
    """Show an operation: its state, why, its cost and what to do next.

    Examples:
      runwatch get train-42
      runwatch get train-42 --json | jq -r .costUsd
    """
    with server.connect() as rw:
        operation = rw.get(id).proto
    if as_json:
        say_json(operation)
    else:
        details.show_operation(operation, server.as_typed())


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def events(server: Server, id: flags.Id, as_json: flags.JsonLines = False) -> None:
    """Show an operation's history, oldest first.

    Example: runwatch events train-42
    """
    with server.connect() as rw:
        history = rw.events(id)
        first = list(islice(history, 1))
        if not first or first[0].cause != "create":
            remark(f"the earliest events of {id} are past the server's retention")
        found = (event.proto for event in chain(first, history))
        if as_json:
            for event in found:
                say_json_line(event)
        else:
            listings.show_history(found)


def _time(name: str, help: str) -> Any:
    return option(name, "TIME", help, selecting.PANEL, parser=inputs.moment)


@commands.command("list", rich_help_panel=_PANEL)
@with_flags(filters=selecting.filters, server=Server)
def list_operations(
    server: Server,
    filters: dict[str, Any],
    limit: Annotated[
        int | None,
        option("--limit", "N", f"Default: {_SCREENFUL} on a terminal, otherwise all.", min=1),
    ] = None,
    as_json: flags.JsonLines = False,
    ended_after: Annotated[
        datetime | None, _time("--ended-after", "2026-03-01, '2026-03-01 14:30', or an age: 2h.")
    ] = None,
    ended_before: Annotated[datetime | None, _time("--ended-before", "Likewise.")] = None,
) -> None:
    """List operations, the latest created first.

    Examples:
      runwatch list --state failed,timed-out --ended-after 2h
      runwatch list --kind job --tag team=vision --workspace '*' --json
    """
    shown = _SCREENFUL if limit is None and sys.stdout.isatty() and not as_json else None
    with server.connect() as rw:
        fetched = shown + 1 if shown else limit
        found = rw.list(
            **filters, ended_after=ended_after, ended_before=ended_before, limit=fetched
        )
        operations = (operation.proto for operation in islice(found, shown))
        if as_json:
            for operation in operations:
                say_json_line(operation)
        elif not listings.show_operations(operations, scopes=server.many_scopes):
            remark("no operation matches")
        if next(found, None):
            remark(f"these are the latest {shown}; --limit N or a pipe gives more")


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def group(
    server: Server,
    id: Annotated[
        str, typer.Argument(metavar="GROUP", help="The group's id.", callback=flags.trimmed)
    ],
    as_json: flags.Json = False,
) -> None:
    """Count a group's operations and add up their cost.

    list, watch, wait and cancel take --group too.

    Example: runwatch group sweep-7
    """
    with server.connect() as rw:
        found = rw.group(id).proto
    if as_json:
        say_json(found)
    else:
        details.show_group(found)
