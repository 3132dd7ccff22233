"""`runwatch get`, `events` and `list`."""

from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any

import typer

from runwatch._frontend import parsers
from runwatch._frontend.connection import ConnectionOptions
from runwatch._frontend.options import option, option_groups
from runwatch.cli.options import common, filters
from runwatch.cli.views import details, listings, logs
from runwatch.cli.views.output import remark, say_json, say_json_line

commands = typer.Typer()

_PANEL = "Looking"


@commands.command(rich_help_panel=_PANEL)
@option_groups(server=ConnectionOptions)
def get(server: ConnectionOptions, id: common.Id, as_json: common.Json = False) -> None:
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
            logs.show_last_lines(rw, operation, server.as_typed())


@commands.command(rich_help_panel=_PANEL)
@option_groups(server=ConnectionOptions)
def events(server: ConnectionOptions, id: common.Id, as_json: common.JsonLines = False) -> None:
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
    return option(name, "TIME", help, filters.PANEL, parser=parsers.moment)


@commands.command("list", rich_help_panel=_PANEL)
@option_groups(selection=filters.filter_options, server=ConnectionOptions)
def list_operations(
    server: ConnectionOptions,
    selection: dict[str, Any],
    limit: common.Limit = None,
    as_json: common.JsonLines = False,
    as_csv: common.Csv = False,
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
    common.require_one_format(as_json, as_csv)
    shown = common.screenful(limit, for_people=not (as_json or as_csv))
    with server.connect() as rw:
        fetched = shown + 1 if shown else limit
        found = rw.list(
            **selection, ended_after=ended_after, ended_before=ended_before, limit=fetched
        )
        operations = (operation.proto for operation in islice(found, shown))
        if as_json:
            for operation in operations:
                say_json_line(operation)
        elif as_csv:
            listings.export_operations(found)
        elif not listings.show_operations(operations, scopes=server.many_scopes):
            remark("no operation matches")
        if next(found, None):
            remark(f"these are the latest {shown}; --limit N or a pipe gives more")
