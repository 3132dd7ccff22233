"""`runwatch wait`."""

import copy
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Annotated

import typer

from runwatch._calls.filters import select
from runwatch._client import Client
from runwatch._errors import NotFound
from runwatch._transport.caller import deadline_after
from runwatch._transport.threads import iterate
from runwatch._transport.watch_stream import DeadlineReached, follow
from runwatch.cli import exit_codes, groups
from runwatch.cli.options import common
from runwatch.cli.options.common import option, option_groups, trimmed
from runwatch.cli.options.connection import ConnectionOptions
from runwatch.cli.views import formatting, listings, live_limits, outages, terminal
from runwatch.cli.views.live_table import LiveTable
from runwatch.cli.views.output import remark, say, say_json_line
from runwatch.v1.operation_pb2 import STATE_SUCCEEDED, Filter, Operation
from runwatch.v1.status_service_pb2 import WatchRequest

commands = typer.Typer()

_PANEL = "Looking"


@commands.command(rich_help_panel=_PANEL)
@option_groups(server=ConnectionOptions)
def wait(
    server: ConnectionOptions,
    ids: common.Ids = None,
    group: Annotated[
        str | None, option("--group", "GROUP", "Wait for all of this group.", callback=trimmed)
    ] = None,
    timeout: common.Timeout = None,
    as_json: common.JsonLines = False,
) -> None:
    """Wait for operations to end. Ctrl-C leaves the work alone.

    Exits 0 if all succeeded, 1 if any ended otherwise, 124 if the time ran out,
    and 3 if the call itself failed. In a group, a rerun stands in for the
    member that it repeats.

    Examples:
      runwatch wait train-42 eval-42 --timeout 1h30m && ./deploy
      runwatch wait --group sweep-7
    """
    if bool(ids) == bool(group):
        raise typer.BadParameter("give ids or --group, and not both")

    def tell(operation: Operation) -> None:
        if as_json:
            say_json_line(operation)
        else:
            say(listings.operation_line(operation, scopes=server.many_scopes))

    filter = select(common.split_ids(ids), None, None, group, None)
    waiting = _Wait(tell)
    deadline = deadline_after(timeout)
    try:
        with server.connect() as rw:
            waiting.follow(outages.reported(rw), filter, deadline)
            operations = waiting.finish()
            if all(operation.done for operation in operations) and not server.many_scopes:
                _require_size(rw, group)
    except KeyboardInterrupt:
        remark("stopped waiting; the work goes on")
        raise
    if not operations:
        raise NotFound(f"no operation is in the group {group}; check its id and the workspace")
    if left := Counter(formatting.state(found) for found in operations if not found.done):
        remark(
            f"the time ran out with {', '.join(formatting.counts(left).values())}; the work goes on"
        )
        raise typer.Exit(exit_codes.OUT_OF_TIME)
    superseded = {found.rerun_of for found in operations if group}
    counted = (found for found in operations if not (found.rerun_as and found.id in superseded))
    if any(operation.state != STATE_SUCCEEDED for operation in counted):
        raise typer.Exit(exit_codes.UNSUCCESSFUL)


def _require_size(rw: Client, id: str | None) -> None:
    """Exits if the group lacks members, since those that it has are only a part of the work."""
    if group := groups.short_of_size(rw, id):
        members = formatting.group_limits(group.proto)["Size"]
        remark(f"{f'{id} was closed' if group.closed else 'the time ran out'} with {members}")
        raise typer.Exit(exit_codes.UNSUCCESSFUL if group.closed else exit_codes.OUT_OF_TIME)


class _Wait:
    """Tells of each operation once: as it ends, or at the finish if a table is on the screen."""

    def __init__(self, tell: Callable[[Operation], None]) -> None:
        self._tell = tell
        self._latest: dict[tuple[str, str], Operation] = {}
        self._told: set[tuple[tuple[str, str], int]] = set()
        self._table = LiveTable()

    def follow(self, rw: Client, filter: Filter | None, deadline: float) -> None:
        console = terminal.console(stderr=True)
        live, shown = terminal.is_live(console), False
        request = WatchRequest(filter=filter, until_done=True, scope=rw._caller.scope())
        stream = follow(rw._caller, request, deadline, start_over=True, on_snapshot=self._forget)
        with suppress(DeadlineReached), closing(iterate(stream)) as responses, ExitStack() as stack:
            for response in responses:
                for event in sorted(response.events, key=lambda event: event.revision):
                    operation = copy.deepcopy(event.operation)
                    key = (formatting.scope(operation), operation.id)
                    if event.purged and key not in self._latest:
                        continue  # A tombstone does not say which group it was in.
                    self._latest[key] = operation
                    if live:
                        self._table.add(event)
                    elif operation.done:
                        self._tell_once(key)
                if live and response.synced and not shown:
                    stack.enter_context(self._table.shown(console, transient=True))
                    group = request.filter.group_id
                    stack.enter_context(live_limits.refreshed(self._table, rw, group))
                    shown = True

    def finish(self) -> list[Operation]:
        for key in self._latest:
            self._tell_once(key)
        return list(self._latest.values())

    def _forget(self) -> None:
        """Starts afresh for a new snapshot, since a failover may have undone what was known."""
        self._latest.clear()
        self._table.clear()

    def _tell_once(self, key: tuple[str, str]) -> None:
        operation = self._latest[key]
        if (key, operation.state) not in self._told:
            self._told.add((key, operation.state))
            self._tell(operation)
