"""`runwatch get`, `events` and `list`."""

from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any

from runwatch._frontend import parsers, shortages
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, option
from runwatch._transport.threads import drive
from runwatch.cli import branches
from runwatch.cli.options import common, filters
from runwatch.cli.options.filters import Filters
from runwatch.cli.views import details, listings, logs, tree
from runwatch.cli.views.output import remark, say_json, say_json_lines

commands = Commands("Looking")


@commands.command()
def get(server: Server, id: common.Id, as_json: common.Json = False) -> None:
    """Show an operation: its state, why, its cost, what to do next and its tree.

    Examples:
      runwatch get train-42
      runwatch get train-42 --json | jq -r .costUsd
    """
    with server.connect() as rw:
        found = rw.get(id)
        operation = found.proto
        if as_json:
            say_json(operation)
            return
        above = rw.list(ids=[operation.parent_id, operation.root_id]) if operation.parent_id else ()
        # The id of an ancestor that has been deleted may now be that of newer work.
        older = {one.id: one.proto for one in above if one.created_at <= found.created_at}
        shortage = drive(shortages.find(rw._caller, operation))
        details.show_operation(operation, older, server.as_typed(), shortage)
        if operation.HasField("tree"):
            tree.show_tree(branches.read(rw, operation), server.as_typed())
        logs.show_last_lines(rw, operation, server.as_typed())


@commands.command()
def events(server: Server, id: common.Id, as_json: common.JsonLines = False) -> None:
    """Show an operation's history, oldest first.

    Example: runwatch events train-42
    """
    with server.connect() as rw:
        history = rw.events(id)
        first = list(islice(history, 1))
        if not first or first[0].cause != "create":
            remark(f"the earliest events of {id} are past the server's retention")
        (say_json_lines if as_json else listings.show_history)(chain(first, history))


def _time(help: str) -> Any:
    return option("TIME", help, filters.PANEL, parser=parsers.moment)


@commands.command("list")
def list_operations(
    selection: Filters,
    server: Server,
    limit: common.Limit = None,
    as_json: common.JsonLines = False,
    as_csv: common.Csv = False,
    ended_after: Annotated[
        datetime | None, _time("2026-03-01, '2026-03-01 14:30', or an age: 2h.")
    ] = None,
    ended_before: Annotated[datetime | None, _time("Likewise.")] = None,
    order: Annotated[
        str, option("ORDER", "created, or ended for finished work only.", parser=parsers.order)
    ] = "created",
) -> None:
    """List operations, the latest first.

    Examples:
      runwatch list --state failed,timed-out --ended-after 2h --order ended
      runwatch list --root pipeline-7 --state failed
      runwatch list --kind job --tag team=vision --workspace '*' --json
    """
    common.require_one_format(as_json, as_csv)
    shown = common.screenful(limit, for_people=not (as_json or as_csv))
    with server.connect() as rw:
        fetched = shown + 1 if shown else limit
        found = rw.list(
            **selection,
            ended_after=ended_after,
            ended_before=ended_before,
            order=order,
            limit=fetched,
        )
        operations = (operation.proto for operation in islice(found, shown))
        if as_json:
            say_json_lines(found)
        elif as_csv:
            listings.export_operations(found)
        else:
            listings.show_operations(
                operations, scopes=server.many_scopes, by_ending=order == "ended"
            )
        if next(found, None):
            remark(f"these are the latest {shown}; --limit N or a pipe gives more")
