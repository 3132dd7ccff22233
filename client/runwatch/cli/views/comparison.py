"""A comparison, as a table that fits the screen and as CSV."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from rich.text import Text

from runwatch._frontend import comparison, formatting
from runwatch._frontend.comparison import STATISTICS, Column, Row, Table
from runwatch.cli.views import spreadsheet, terminal
from runwatch.cli.views.output import inert, remark

_ID, _STATE, _DURATION, _COST = map(Column, ("id", "state", "duration", "cost"))
_GAP = 2
# Every row is padded to its column's widest cell, so even a pipe gets no more than this.
_LONGEST_CELL = 200


def show_comparison(table: Table) -> None:
    width, labels, measures = terminal.width(), table.labels, table.measures
    columns = [_ID, *labels, *measures, _STATE, _DURATION, _COST]
    headings = _headings(columns, table.order)
    cells = {
        column: [Text(), Text(_shortened(headings[column], width), "dim")]
        + [_cell(row, column, width) for row in table.rows]
        for column in columns
    }
    # The longest headings are folded until the table fits, and only then are columns left out.
    excess = sum(map(_room, cells.values())) - _GAP - width
    for column in sorted(columns, key=lambda column: -len(headings[column])):
        if excess > 0:
            excess -= _room(cells[column])
            cells[column][:2] = _folded(headings[column], width)
            excess += _room(cells[column])
    by_need = [_ID, table.order, *labels[:2], _STATE, _COST, _DURATION, *labels[2:], *measures]
    kept = _fitting({column: cells[column] for column in by_need if column in cells}, width)
    shown = [column for column in columns if column in kept]
    right = [place for place, column in enumerate(shown) if _is_numeric(table.rows, column)]
    rows = list(zip(*(cells[column] for column in shown), strict=True))
    terminal.show(line for line in terminal.columns(rows, right) if line.plain.strip())
    if hidden := [headings[column] for column in columns if column not in kept]:
        remark(f"there is no room for {comparison.some(hidden)}; a pipe or --csv gives all")


def _headings(columns: Sequence[Column], order: Column) -> dict[Column, str]:
    """Gives a column its bare name, unless the rows are ordered by it or another has that name."""
    uses = Counter(column.name for column in columns)
    return {
        column: column.name if uses[column.name] == 1 and column != order else str(column)
        for column in columns
    } | {_ID: "ID", _STATE: "STATE", _DURATION: "TIME", _COST: "COST"}


def _folded(text: str, width: int) -> list[Text]:
    """Breaks a heading into two lines, after the separator that is nearest to its middle."""
    breaks = [found.end() for found in re.finditer(r"[_.:/ -](?=.)", text)]
    at = min(breaks, key=lambda place: abs(2 * place - len(text)), default=0)
    return [Text(_shortened(part, width), "dim") for part in (text[:at], text[at:])]


def _room(cells: Sequence[Text]) -> int:
    return max(cell.cell_len for cell in cells) + _GAP


def _fitting(cells: dict[Column, list[Text]], width: int) -> set[Column]:
    kept, left = set(), width + _GAP
    for column in cells:
        if (room := _room(cells[column])) <= left:
            kept.add(column)
            left -= room
    return kept


def _is_numeric(rows: Sequence[Row], column: Column) -> bool:
    kinds = {type(row.values[column]) for row in rows if column in row.values}
    return column not in (_ID, _STATE) and kinds <= {int, float}


def _cell(row: Row, column: Column, width: int) -> Text:
    operation, value = row.message.operation, row.values.get(column)
    if column == _ID:
        return terminal.clipped(operation.id, width // 2)
    if column == _STATE:
        return terminal.state(formatting.state(operation), short=width < terminal.WIDE)
    if column == _COST:
        return Text(formatting.short_amounts(*formatting.tree_amounts(operation)))
    if column == _DURATION and (seconds := comparison.duration(operation)) is not None:
        return Text(formatting.length(seconds))
    if value is None:
        return Text("-", "dim")
    if column.source in STATISTICS:
        return Text(_rounded(value))
    return Text(f"{value:.6g}" if isinstance(value, float) else _shortened(_as_text(value), width))


def _rounded(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    # Trailing zeros keep the digits of a column under each other.
    is_whole = (value.is_integer() or abs(value) >= 1000) and abs(value) < 1e9
    return f"{value:.0f}" if is_whole else f"{value:#.4g}".removesuffix(".")


def _shortened(text: str, width: int) -> str:
    """Cuts out the middle, since paths and names often differ only at their ends."""
    text, half = inert(text), max(1, min(width // 4, _LONGEST_CELL) // 2)
    return text if len(text) <= 2 * half else f"{text[: half - 1]}…{text[-half:]}"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def export_comparison(table: Table) -> None:
    columns = [*table.labels, *table.measures] if table.rows else []
    rows = (
        [
            message.operation.id,
            *(_exact(values.get(column)) for column in columns),
            formatting.state(message.operation),
            _exact(comparison.duration(message.operation)),
            *formatting.tree_amounts(message.operation),
        ]
        for message, values in table.rows
    )
    last = ("state", "duration_seconds", "cost_usd", "net_charged_points")
    spreadsheet.show(["id", *map(str, columns), *last], rows)


def _exact(value: Any) -> spreadsheet.Cell:
    # `repr` has the shortest digits that give the same value.
    if type(value) in (int, float):
        return Decimal(repr(value))
    return None if value is None else _as_text(value)
