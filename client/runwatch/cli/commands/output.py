"""`runwatch logs` and `metrics`."""

import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import takewhile
from typing import Annotated

import typer

from runwatch import Chunk, Client, LogReplaced, NotDone, Point
from runwatch._calls import output
from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, option, switch, trimmed
from runwatch._transport.caller import deadline_after
from runwatch._transport.threads import iterate
from runwatch.cli import exit_codes
from runwatch.cli.options import common
from runwatch.cli.views import charts, outages, spreadsheet, terminal
from runwatch.cli.views.logs import CAPTURE_HINT, show_text
from runwatch.cli.views.output import remark, say_json_line

commands = Commands("Looking")


@commands.command()
def logs(
    server: Server,
    id: common.Id,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until it has ended and wound down.")
    ] = False,
    tail: Annotated[int | None, option("N", "Begin with the last N lines.", min=0)] = None,
    stream: Annotated[
        list[str] | None, option("STREAM", "Such as stderr. Repeat it for more.")
    ] = None,
    attempt: Annotated[int | None, option("N", "Only this attempt's.", min=1)] = None,
    timeout: common.Timeout = None,
    as_json: common.JsonLines = False,
) -> None:
    """Print an operation's text: its logs, a streamed answer, a traceback.

    Examples:
      runwatch logs train-42 --follow --tail 20
      runwatch logs train-42 --stream stderr --attempt 1
    """
    streams, deadline = _names(stream) if stream else None, deadline_after(timeout)
    with server.connect() as rw:
        rw = outages.reported(rw)
        while True:
            read = partial(rw.output, id, streams=streams, timeout=deadline - time.monotonic())
            try:
                if attempt is None:
                    chunks: Iterator[Chunk] = read(tail=tail, follow=follow)
                else:
                    goes_on = follow and rw.get(id).attempt <= attempt
                    chunks = _of_attempt(read, attempt, tail, goes_on)
                if as_json:
                    _print_json(chunks)
                elif not show_text(chunks) and tail != 0:
                    _explain_silence(rw, id, filtered=bool(streams or attempt))
                return
            except LogReplaced:
                if not follow:
                    raise
                remark(f"the database was restored, and lost some output of {id}; starting over")
            except NotDone as error:
                remark(str(error))
                raise typer.Exit(exit_codes.OUT_OF_TIME) from None


def _names(typed: list[str]) -> list[str]:
    """Reads each value both as one name, which may hold commas, and as a list of names."""
    parts = (part.strip() for part in parsers.split(typed))
    return [*map(trimmed, typed), *filter(None, parts)]


def _of_attempt(
    read: Callable[..., Iterator[Chunk]], attempt: int, tail: int | None, follow: bool
) -> Iterator[Chunk]:
    """Picks out one attempt's text, which the server does not do. Attempts come in order."""
    position = 0

    def read_on(follow: bool) -> Iterator[Chunk]:
        nonlocal position
        chunks = read(after=position, follow=follow)
        for chunk in takewhile(lambda chunk: chunk.attempt <= attempt, chunks):
            position = chunk.position
            if chunk.attempt == attempt or (chunk.dropped_bytes and not chunk.text):
                yield chunk

    if tail is not None:
        found = list(read_on(follow=False))
        last = output.cut_to_lines(found, tail)
        yield from found if last is None else last
    if tail is None or follow:
        yield from read_on(follow)


def _print_json(chunks: Iterator[Chunk]) -> None:
    for chunk in chunks:
        if chunk.dropped_bytes:
            remark(f"{chunk.dropped_bytes:,} bytes that came here are no longer kept")
        if chunk.text:
            say_json_line(chunk.proto)


def _explain_silence(rw: Client, id: str, *, filtered: bool) -> None:
    if filtered:
        remark(f"{id} has no such output")
    else:
        remark(f"{id} has no output{f'; {CAPTURE_HINT}' * (rw.get(id).kind == 'job')}")


@commands.command()
def metrics(
    server: Server,
    id: common.Id,
    names: Annotated[list[str] | None, argument("NAME...", "Default: every series.")] = None,
    as_csv: Annotated[bool, switch("--csv", "Print every point, as CSV.")] = False,
) -> None:
    """Draw an operation's metrics as curves.

    Examples:
      runwatch metrics train-42 loss
      runwatch metrics train-42 --csv > train-42.csv
    """
    wanted = [trimmed(name) for name in names] if names else None
    with server.connect() as rw:
        found = rw.metrics(id, wanted, max_points=1 if as_csv else 1000)
        if as_csv:
            spreadsheet.show(("name", "step", "value", "attempt", "at"), _rows(rw, id, wanted))
        else:
            for number, series in enumerate(found.values()):
                print(end="\n" * bool(number))
                terminal.show(charts.chart(series, terminal.console().width))
        if missing := [name for name in wanted or () if name not in found]:
            others = ", ".join(rw.metrics(id, max_points=1)) or "none"
            remark(f"{id} has no series named {', '.join(missing)}; it has {others}")
        elif not found:
            remark(f"{id} has no metrics")


def _rows(rw: Client, id: str, names: list[str] | None) -> Iterator[tuple[spreadsheet.Cell, ...]]:
    for message in iterate(output.points(rw._caller, id, names or ())):
        point = Point(message)
        # `repr` has the shortest digits that give the same value.
        yield message.name, point.step, Decimal(repr(point.value)), point.attempt, point.at
