"""Commands that follow work as it moves. Each is one Watch."""

import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Annotated, Any

import typer

from runwatch._client import Client
from runwatch._errors import LogReplaced, NotFound, RevisionAhead, RevisionCompacted
from runwatch._transport.caller import deadline_after
from runwatch.cli import exits, flags, listings, screen, selecting, words
from runwatch.cli.board import Board
from runwatch.cli.connecting import Server
from runwatch.cli.flags import option, trimmed, with_flags
from runwatch.cli.output import remark, say, say_json_line
from runwatch.v1.operation_pb2 import STATE_SUCCEEDED, Operation

commands = typer.Typer()

_PANEL = "Looking"
_Ids = Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Operations' ids.")]


@commands.command(rich_help_panel=_PANEL)
@with_flags(filters=selecting.filters, server=Server)
def watch(
    server: Server,
    filters: dict[str, Any],
    ids: _Ids = None,
    until_done: Annotated[
        bool, typer.Option("--until-done", help="Stop when nothing is unfinished.")
    ] = False,
    endings_only: Annotated[
        bool, typer.Option("--endings-only", help="Print only the event that ends each.")
    ] = False,
    after: Annotated[
        str | None, option("--after", "REVISION", "Print the events after this one; 0 is all.")
    ] = None,
    timeout: Annotated[
        float | None, flags.duration("--timeout", "Stop after 90, 90s or 1h30m.")
    ] = None,
    as_json: flags.JsonLines = False,
) -> None:
    """A live table of work and its cost; piped, a line for each event.

    Examples:
      runwatch watch
      runwatch watch --group sweep-7 --until-done
      runwatch watch --endings-only --json >> endings.jsonl
    """
    console, scopes = screen.console(), server.many_scopes
    live = screen.is_live(console) and not (as_json or endings_only or after)
    board = Board(states=filters["states"], scopes=scopes)
    deadline = deadline_after(timeout)
    with server.connect() as rw, ExitStack() as showing:
        for event in rw.watch(
            **filters,
            ids=_ids(ids),
            after=after,
            endings_only=endings_only,
            until_done=until_done,
            timeout=timeout,
            on_synced=lambda: live and showing.enter_context(board.shown(console)),
        ):
            if live:
                board.add(event.proto)
            elif as_json:
                say_json_line(event.proto)
            else:
                say(listings.event_line(event.proto, scopes=scopes))
        if until_done and time.monotonic() >= deadline:
            unsettled = {**filters, "states": None, "ids": _ids(ids)}
            if any(rw.list(**unsettled, done=False, limit=1)):
                raise typer.Exit(exits.OUT_OF_TIME)


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def wait(
    server: Server,
    ids: _Ids = None,
    group: Annotated[
        str | None, option("--group", "GROUP", "Wait for all of this group.", callback=trimmed)
    ] = None,
    timeout: flags.Timeout = None,
    as_json: flags.JsonLines = False,
) -> None:
    """Wait for operations to end. Ctrl-C leaves the work alone.

    Exits 0 if all succeeded, 1 if any ended otherwise, 124 if the time ran out,
    and 3 if the call itself failed.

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

    waiting = _Waiting(tell)
    deadline = deadline_after(timeout)
    try:
        with server.connect() as rw:
            waiting.follow(rw, _ids(ids), group, deadline)
    except KeyboardInterrupt:
        remark("stopped waiting; the work goes on")
        raise
    operations = waiting.finish()
    if not operations:
        raise NotFound(f"no operation is in the group {group}; check its id and the workspace")
    if left := Counter(words.state(found) for found in operations if not found.done):
        remark(f"the time ran out with {', '.join(words.counts(left).values())}; the work goes on")
        raise typer.Exit(exits.OUT_OF_TIME)
    if any(operation.state != STATE_SUCCEEDED for operation in operations):
        raise typer.Exit(exits.UNSUCCESSFUL)


def _ids(typed: list[str] | None) -> list[str] | None:
    """No id has a space or a comma, so one argument may hold a whole list."""
    lists = [re.findall(r"[^\s,\ufeff]+", text) for text in typed or ()]
    if not all(lists):
        raise typer.BadParameter("it is empty", param_hint="ID")
    return list(dict.fromkeys(id for ids in lists for id in ids)) or None


class _Waiting:
    """Tells of each operation once: as it ends, or at the finish if a table is on the screen."""

    def __init__(self, tell: Callable[[Operation], None]) -> None:
        self._tell = tell
        self._latest: dict[tuple[str, str], Operation] = {}
        self._told: set[tuple[str, str]] = set()

    def follow(self, rw: Client, ids: list[str] | None, group: str | None, deadline: float) -> None:
        while True:
            # After a restore or a long outage, a new snapshot says all that a wait needs.
            with suppress(RevisionCompacted, RevisionAhead, LogReplaced):
                return self._watch(rw, ids, group, deadline)

    def finish(self) -> list[Operation]:
        for key in self._latest:
            self._tell_once(key)
        return list(self._latest.values())

    def _watch(self, rw: Client, ids: list[str] | None, group: str | None, deadline: float) -> None:
        console, board = screen.console(stderr=True), Board()
        live = screen.is_live(console)
        self._latest.clear()
        with ExitStack() as showing:
            for event in rw.watch(
                ids=ids,
                group=group,
                until_done=True,
                timeout=deadline - time.monotonic(),
                on_synced=lambda: (
                    live and showing.enter_context(board.shown(console, transient=True))
                ),
            ):
                operation = event.operation.proto
                key = (words.scope(operation), operation.id)
                self._latest[key] = operation
                if live:
                    board.add(event.proto)
                elif operation.done:
                    self._tell_once(key)

    def _tell_once(self, key: tuple[str, str]) -> None:
        if key not in self._told:
            self._told.add(key)
            self._tell(self._latest[key])
