"""Colour and columns. Rich is only ever given `Text`, so it reads no markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from runwatch.cli import words
from runwatch.cli.output import inert

# From this many columns on, tables show all of theirs.
WIDE = 100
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


def is_live(terminal: Console) -> bool:
    """Whether a table can be redrawn there. Rich alone would trust FORCE_COLOR on a pipe."""
    return terminal.file.isatty() and terminal.is_interactive


def text(content: str, style: str = "") -> Text:
    return Text(inert(content), style)


def clipped(content: str, width: int) -> Text:
    shown = text(content)
    shown.truncate(width, overflow="ellipsis")
    return shown


def state(name: str) -> Text:
    return text(name, COLOURS.get(name, ""))


def short_state(name: str) -> Text:
    return text(name.removesuffix("_approval"), COLOURS.get(name, ""))


def counts(by_state: Mapping[str, int]) -> Text:
    parts = words.counts(by_state).items()
    return Text(", ").join(text(phrase, COLOURS[name]) for name, phrase in parts)


def show(lines: Iterable[Text], *, cut: bool = False) -> None:
    """With `cut`, a terminal gets as much of each line as fits. A pipe always gets all."""
    if not sys.stdout.isatty():
        print(*(f"{line.plain.rstrip()}\n" for line in lines), sep="", end="", flush=True)
        return
    terminal = console()
    for line in lines:
        line.rstrip()
        if cut:
            line.truncate(terminal.width, overflow="ellipsis")
        terminal.print(line, soft_wrap=True)


def columns(rows: Sequence[Sequence[Text]], right: Iterable[int] = ()) -> list[Text]:
    """Pads the cells in place, and leaves out a column that has nothing in it."""
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        for position, cell in enumerate(row[:-1]):
            pad = cell.pad_left if position in right else cell.pad_right
            pad(widths[position] - cell.cell_len)
    gap = Text("  ")
    return [
        gap.join(cell for cell, width in zip(row, widths, strict=True) if width) for row in rows
    ]
