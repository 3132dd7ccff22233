"""A usage report, as a table with bars and as CSV."""

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal

from rich.text import Text

from runwatch import Usage, UsageRow
from runwatch.cli.views import spreadsheet, terminal

_LONGEST_BAR = 30
_EIGHTHS = " ▏▎▍▌▋▊▉"
_CENT, _MILLIONTH = Decimal("0.01"), Decimal("0.000001")


def show_usage(usage: Usage, words: Sequence[str], period: str) -> None:
    rows, total, width = usage.rows if words else (), usage.total, terminal.width()
    has_points = any(row.net_charged_points for row in (*rows, total))
    # Cents would hide a report whose every row is the price of a few tokens.
    unit = _MILLIONTH if 0 < max(abs(row.cost_usd) for row in (*rows, total)) < 1 else _CENT

    def cells(keys: list[Text], row: UsageRow) -> list[Text]:
        points = f"{row.net_charged_points:,f}" * has_points
        figures = (_dollars(row.cost_usd, unit), points, f"{row.operations:,}")
        return [*keys, *map(Text, figures)]

    def key(value: str) -> Text:
        return terminal.clipped(value, width // (len(words) + 1)) or Text("(none)", "dim")

    names = [_heading(word) for word in words] or [""]
    table = [
        [
            terminal.text(name, "dim")
            for name in (*names, "COST", "POINTS" * has_points, "OPERATIONS")
        ],
        *(cells([key(row.keys[word]) for word in words], row) for row in rows),
        cells([Text("Total"), *(Text() for _ in names[1:])], total),
    ]
    lines = terminal.columns(table, right=range(len(names), len(names) + 3))
    lines[-1].stylize("bold")
    room = min(_LONGEST_BAR, width - lines[0].cell_len - 2)
    for line, bar in zip(lines[1:], _bars(rows, room), strict=False):
        line.append(f"  {bar}", "cyan")
    terminal.show([terminal.text(period, "bold"), *lines])


def _heading(word: str) -> str:
    # A tag's key keeps its letter case.
    return f"TAG:{word[4:]}" if word.startswith("tag:") else word.upper()


def _dollars(usd: Decimal, unit: Decimal) -> str:
    rounded = abs(usd).quantize(unit, ROUND_HALF_UP)
    amount = f"<${unit}" if usd and not rounded else f"${rounded:,f}"
    return f"-{amount}" if usd < 0 else amount


def _bars(rows: Sequence[UsageRow], room: int) -> list[str]:
    """Draws each row's cost against the largest, or its points if nothing cost dollars."""
    amounts = [row.cost_usd for row in rows]
    amounts = amounts if any(amounts) else [row.net_charged_points for row in rows]
    largest = max(amounts, default=0)
    if largest <= 0 or room <= 0:
        return []
    eighths = [max(1, int(8 * room * amount / largest)) if amount > 0 else 0 for amount in amounts]
    if terminal.console().options.ascii_only:
        return ["#" * -(-count // 8) for count in eighths]
    return [("█" * (count // 8) + _EIGHTHS[count % 8]).rstrip() for count in eighths]


def export_usage(usage: Usage, words: Sequence[str]) -> None:
    """Prints the rows without their total, which would count twice in a spreadsheet's sum."""
    amounts = ("cost_usd", "net_charged_points", "operations")
    rows = (
        [*(row.keys[word] for word in words), *(getattr(row, name) for name in amounts)]
        for row in (usage.rows if words else [usage.total])
    )
    spreadsheet.show([*words, *amounts], rows)
