"""`runwatch logs` and `metrics`."""

import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated

import typer

from runwatch import Chunk, Client, LogReplaced, NotDone, Point
from runwatch._calls import output, output_lines
from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, option, switch, trimmed
from runwatch._transport.caller import Caller, deadline_after
from runwatch._transport.threads import drive, iterate
from runwatch._values.empty import optional_texts
from runwatch.cli import exit_codes
from runwatch.cli.options import common
from runwatch.cli.views import charts, outages, spreadsheet, terminal
from runwatch.cli.views.logs import CAPTURE_HINT, Log
from runwatch.cli.views.output import remark, say_json_line
from runwatch.v1.output_service_pb2 import ReadLinesRequest, ReadOutputRequest

commands = Commands("Looking")

_LARGEST_INT32 = 2**31 - 1


@commands.command()
def logs(
    server: Server,
    id: common.Id,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until it has ended and wound down.")
    ] = False,
    tail: Annotated[
        int | None, option("N", "Begin with the last N lines that a terminal would show.", min=0)
    ] = None,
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
    request = ReadLinesRequest(id=id, streams=_names(stream or []))
    request.attempt = min(attempt or 0, _LARGEST_INT32)
    deadline = deadline_after(timeout if follow else None)
    with server.connect() as rw:
        request.scope.CopyFrom(rw._caller.scope())
        while True:
            # An attempt that is over writes no more, also if the next has not written yet.
            request.follow = follow and not (attempt and rw.get(id).attempt > attempt)
            log = Log()
            caller = outages.reported(rw, log.interrupt)._caller
            try:
                if as_json:
                    _print_json(_chunks(caller, request, deadline, tail=tail))
                    return
                _print_text(log, caller, request, deadline, tail)
                if log.is_empty and tail != 0:
                    _explain_silence(rw, id, filtered=bool(stream or attempt))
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
    return optional_texts([*map(trimmed, typed), *filter(None, parts)], "streams") or []


def _print_text(
    log: Log, caller: Caller, request: ReadLinesRequest, deadline: float, tail: int | None
) -> None:
    if sys.stdout.isatty():
        for page in iterate(output_lines.pages(caller, request, tail, deadline)):
            log.show_lines(page)
        return
    after = 0
    if tail is not None:
        log.show_lines(last := drive(output_lines.tail(caller, request, tail)))
        after = last.position
    if tail is None or request.follow:
        log.show_chunks(_chunks(caller, request, deadline, after=after))


def _chunks(
    caller: Caller,
    lines: ReadLinesRequest,
    deadline: float,
    *,
    tail: int | None = None,
    after: int = 0,
) -> Iterator[Chunk]:
    """Yields the text as it was written. ReadOutput cannot pick an attempt, so this does."""
    request = ReadOutputRequest(
        id=lines.id,
        streams=lines.streams,
        after_position=after,
        follow=lines.follow,
        scope=lines.scope,
    )
    for chunk in iterate(output.chunks(caller, request, tail, deadline, lines.attempt)):
        if 0 < lines.attempt < chunk.attempt:
            return
        if lines.attempt in (0, chunk.attempt) or not chunk.text:
            yield chunk


def _print_json(chunks: Iterator[Chunk]) -> None:
    for chunk in chunks:
        if chunk.dropped_bytes:
            remark(f"{chunk.dropped_bytes:,} bytes that came here are no longer kept")
        if chunk.text:
            say_json_line(chunk.proto)


def _explain_silence(rw: Client, id: str, *, filtered: bool) -> None:
    if filtered:
        merged = "; `exec` keeps stderr in stdout where both go to one place"
        remark(f"{id} has no such output{merged * (rw.get(id).kind == 'job')}")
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
