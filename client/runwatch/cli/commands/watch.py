"""`runwatch watch`."""

import time
from contextlib import ExitStack
from typing import Annotated

import typer

from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, duration, option, switch
from runwatch._transport.caller import deadline_after
from runwatch.cli import exit_codes, groups
from runwatch.cli.options import common
from runwatch.cli.options.filters import Filters
from runwatch.cli.views import listings, live_limits, outages, terminal
from runwatch.cli.views.changes import ChangeDescriber
from runwatch.cli.views.live_table import LiveTable
from runwatch.cli.views.output import remark, say, say_json_line

commands = Commands("Looking")


@commands.command()
def watch(
    selection: Filters,
    server: Server,
    ids: common.Ids = None,
    until_done: Annotated[bool, switch("--until-done", "Stop when nothing is unfinished.")] = False,
    endings_only: Annotated[
        bool, switch("--endings-only", "Print only the event that ends each.")
    ] = False,
    after: Annotated[
        str | None, option("REVISION", "Print the events after this one; 0 is all.")
    ] = None,
    timeout: Annotated[float | None, duration("Stop after 90, 90s or 1h30m.")] = None,
    as_json: common.JsonLines = False,
) -> None:
    """A live table of work and its cost; piped, a line for each event.

    Examples:
      runwatch watch
      runwatch watch --group sweep-7 --until-done
      runwatch watch --endings-only --json >> endings.jsonl
    """
    selection["ids"], group = common.split_ids(ids), selection["group"]
    console, scopes = terminal.console(), server.many_scopes
    live = terminal.is_live(console) and not (as_json or endings_only or after)
    table = LiveTable(states=selection["states"], scopes=scopes)
    changes, matched = ChangeDescriber(), False
    deadline = deadline_after(timeout)
    with server.connect() as rw, ExitStack() as showing:

        def show_table() -> None:
            showing.enter_context(table.shown(console))
            showing.enter_context(live_limits.refreshed(table, rw, group))

        for event in outages.reported(rw).watch(
            **selection,
            after=after,
            endings_only=endings_only,
            until_done=until_done,
            timeout=timeout,
            on_synced=show_table if live else None,
        ):
            matched = matched or not event.purged
            if live:
                table.add(event.proto)
            elif as_json:
                say_json_line(event.proto)
            else:
                say(listings.event_line(event.proto, changes, scopes=scopes))
        if until_done and time.monotonic() >= deadline:
            selection["states"] = None
            unfinished = any(rw.list(**selection, done=False, limit=1))
            if unfinished or (group and not scopes and groups.awaits_members(rw, group)):
                raise typer.Exit(exit_codes.OUT_OF_TIME)
        elif until_done and not matched and not after:
            remark("no operation matches, so there is nothing to wait for")
