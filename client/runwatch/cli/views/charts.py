"""Draws a series as a curve of Braille dots, two across and four down in each character."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rich.text import Text

from runwatch import Point, Series
from runwatch.cli.views import terminal

_ROWS, _WIDEST = 8, 120
_LABEL_WIDTH = 11
_BLANK = 0x2800
# The bit of each dot in a Braille character, by its row and then its column.
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
# These are the colours of the latest attempts, from the last one back. Earlier ones are dim.
_COLOURS = ("cyan", "magenta", "yellow", "green", "blue")


def chart(series: Series, width: int) -> Iterator[Text]:
    points = series.points
    values = [point.value for point in points if math.isfinite(point.value)]
    yield _heading(series, points[-1], values)
    if len(points) == 1:
        return
    columns = max(10, min(width, _WIDEST) - _LABEL_WIDTH - 2)
    first, last = min(point.step for point in points), max(point.step for point in points)
    places = [_scaled(point.step, first, last, 2 * columns) for point in points]
    attempts = [list(same) for _, same in groupby(points, lambda point: point.attempt)]
    styles = {one[0].attempt: style for one, style in zip(attempts[::-1], _COLOURS, strict=False)}
    if values:
        low, high = min(values), max(values)
        labels = {0: high, _ROWS - 1: low} if low < high else {0: low}
        for number, row in enumerate(_curve(points, places, low, high, columns, styles)):
            label = f"{labels[number]:.4g}" if number in labels else ""
            axis = f"{label:>{_LABEL_WIDTH}} {'┤' if label else '│'}"
            yield Text.assemble((axis, "dim"), row)
    gaps = {x // 2 for x, one in zip(places, points, strict=True) if not math.isfinite(one.value)}
    if gaps:
        marks = "".join("x" if column in gaps else " " for column in range(columns))
        yield Text.assemble((f"{'NaN or inf':>{_LABEL_WIDTH}} │", "dim"), (marks, "red"))
    start = f"{first:,}"
    yield Text(
        f"{'step':>{_LABEL_WIDTH}}  {start} {last:>{max(1, columns - len(start) - 1)},}", "dim"
    )
    if len(attempts) > 1:
        yield from (_legend(one, styles[one[0].attempt]) for one in attempts[-len(_COLOURS) :])


def _heading(series: Series, latest: Point, values: Sequence[float]) -> Text:
    facts = f"  {latest.value:.6g} at step {latest.step:,}"
    if values and series.total_points > 1:
        facts += f"; min {min(values):.6g}, max {max(values):.6g}, {series.total_points:,} points"
    return Text.assemble(terminal.text(series.name, "bold"), facts)


def _legend(attempt: Sequence[Point], style: str) -> Text:
    first, last = attempt[0], attempt[-1]
    name = f"attempt {last.attempt}"
    facts = f"  {last.value:.6g} at step {last.step:,}; from step {first.step:,}"
    return Text.assemble((f"{name:>{_LABEL_WIDTH}}", style), facts)


def _curve(
    points: Sequence[Point],
    places: Sequence[int],
    low: float,
    high: float,
    columns: int,
    styles: Mapping[int, str],
) -> list[Text]:
    rows = _ROWS if low < high else 1
    cells = [[0] * columns for _ in range(rows)]
    # A character has one colour, which is that of the last attempt that passes through it.
    colours = [[""] * columns for _ in range(rows)]
    before: tuple[Point, int, int] | None = None
    for x, point in zip(places, points, strict=True):
        if not math.isfinite(point.value):
            before = None
            continue
        y = 4 * rows - 1 - _scaled(point.value, low, high, 4 * rows)
        _, from_x, from_y = before if before and _goes_on(before[0], point) else (point, x, y)
        length = max(x - from_x, abs(y - from_y), 1)
        for part in range(length + 1):
            dot_x = from_x + round((x - from_x) * part / length)
            dot_y = from_y + round((y - from_y) * part / length)
            cells[dot_y // 4][dot_x // 2] |= _DOTS[dot_y % 4][dot_x % 2]
            colours[dot_y // 4][dot_x // 2] = styles.get(point.attempt, "dim")
        before = point, x, y
    drawn = ([chr(_BLANK + dots) if dots else " " for dots in row] for row in cells)
    return [Text.assemble(*zip(*row, strict=True)) for row in zip(drawn, colours, strict=True)]


def _goes_on(before: Point, point: Point) -> bool:
    """Another attempt begins another line, and so do steps that go back, as after a requeue."""
    return before.attempt == point.attempt and before.step <= point.step


def _scaled(value: float, low: float, high: float, size: int) -> int:
    """Returns the place, from 0 to `size` - 1, of a value between `low` and `high`."""
    # Halves are used because the difference of two huge values could overflow.
    span = high / 2 - low / 2
    return round((value / 2 - low / 2) / span * (size - 1)) if span else size // 2
