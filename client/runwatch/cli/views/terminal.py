"""Colour and columns. Rich is only ever given `Text`, so it reads no markup."""

import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import islice

from rich.console import Console
from rich.text import Text

from runwatch._frontend import formatting
from runwatch.cli.views.output import inert, remark

# From this many columns on, tables show all of theirs.
WIDE = 100
# Columns are aligned a page at a time, so that a list of any length needs little memory.
PAGE = 1000
COLOURS = {
    "queued": "dim",
    "starting": "cyan",
    "running": "blue",
    "awaiting_approval": "yellow",
    "succeeded": "green",
    "failed": "red",
    "cancelled": "magenta",
    "timed_out": "red",
}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def width() -> int:
    """Returns the room for a line of standard output, which in a pipe has no limit."""
    return console().width if sys.stdout.isatty() else sys.maxsize


def is_live(screen: Console) -> bool:
    """Whether a table can be redrawn there. Rich alone would trust FORCE_COLOR on a pipe."""
    return screen.file.isatty() and screen.is_interactive


def text(content: str, style: str = "") -> Text:
    return Text(inert(content), style)


def clipped(content: str, room: int) -> Text:
    shown = text(content)
    shown.truncate(room, overflow="ellipsis")
    return shown


def state(name: str, *, short: bool = False) -> Text:
    return text(name.removesuffix("_approval") if short else name, COLOURS.get(name, ""))


def counts(by_state: Mapping[str, int]) -> Text:
    parts = formatting.counts(by_state).items()
    return Text(", ").join(text(phrase, COLOURS[name]) for name, phrase in parts)


def show(lines: Iterable[Text], *, cut: bool = False) -> None:
    """Prints lines. With `cut`, a terminal gets as much of each as fits; a pipe gets all."""
    if not sys.stdout.isatty():
        print(*(f"{line.plain.rstrip()}\n" for line in lines), sep="", end="", flush=True)
        return
    screen = console()
    for line in lines:
        line.rstrip()
        if cut:
            line.truncate(screen.width, overflow="ellipsis")
        screen.print(line, soft_wrap=True)


def show_table(
    headings: Iterable[str],
    rows: Iterable[list[Text]],
    if_empty: str,
    right: Container[int] = (),
    cut: bool = False,
) -> None:
    """Prints rows under their headings, or else only the remark `if_empty`."""
    top, rows = [[Text(heading, "dim") for heading in headings]], iter(rows)
    while page := list(islice(rows, PAGE)):
        show(columns(top + page, right), cut=cut)
        top = []
    if top:
        remark(if_empty)


def columns(rows: Sequence[Sequence[Text]], right: Container[int] = ()) -> list[Text]:
    """Joins rows into aligned lines, leaving out any column that has nothing in it."""
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        for position, cell in enumerate(row):
            if position in right:
                cell.pad_left(widths[position] - cell.cell_len)
            elif position < len(row) - 1:
                cell.pad_right(widths[position] - cell.cell_len)
    gap = Text("  ")
    return [gap.join(cell for cell, used in zip(row, widths, strict=True) if used) for row in rows]
