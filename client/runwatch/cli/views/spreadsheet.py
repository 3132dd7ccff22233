"""CSV that a spreadsheet opens rightly, with users' text staying text."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain, islice

from runwatch.cli.views.output import inert

Cell = str | int | Decimal | datetime | None

# A spreadsheet would run the first kind as a formula, also behind spaces or in full-width signs,
# and would drop digits of the second. Marking an apostrophe too keeps the marking reversible.
_MISREAD = re.compile(
    r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|['\t\r\n]|(0\d+|\d{16,}|\d+[eE]\d+)$",
)


def show(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    # Taking the first row first leaves the output empty if the call fails.
    rows = iter(rows)
    first = list(islice(rows, 1))
    on_screen = sys.stdout.isatty()
    if not on_screen and isinstance(sys.stdout, io.TextIOWrapper):
        # Excel reads UTF-8 only behind a byte-order mark.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
        sys.stdout.write("\ufeff")
    writer = csv.writer(sys.stdout)
    for row in chain([headings], first, rows):
        cells = map(_written, row)
        writer.writerow(map(inert, cells) if on_screen else cells)
    sys.stdout.flush()


def _written(cell: Cell) -> str:
    match cell:
        case None:
            return ""
        case str():
            return f"'{cell}" if _MISREAD.match(cell) else cell
        case datetime():
            return f"{cell.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        case Decimal():
            return f"{cell:f}"
    return str(cell)
