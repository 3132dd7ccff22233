"""Draws a tree, with each branch's state and cost, and a line for each part that is left out."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from rich.text import Text

from runwatch._frontend import formatting, silence, trees
from runwatch.cli.branches import Branch
from runwatch.cli.views import terminal
from runwatch.v1.operation_pb2 import Operation

_HEADINGS = ("ID", "NAME", "STATE", "COST", "DETAIL")
_ASCII = str.maketrans("├└│", "|`|")

# This is a line's indent, and either an operation or the words for what is left out.
_Line = tuple[str, Operation | str]


def show_tree(top: Branch, scope_flags: str) -> None:
    lines = [("", top.operation), *_lines_below(top, "", scope_flags)]
    if terminal.console().options.ascii_only:
        lines = [(indent.translate(_ASCII), what) for indent, what in lines]
    headings = [Text(heading, "dim") for heading in _HEADINGS]
    cells = (_cells(indent, what) for indent, what in lines if isinstance(what, Operation))
    rows = iter(terminal.columns([headings, *cells], right=(3,)))
    terminal.show([Text(), next(rows)], cut=True)
    for indent, what in lines:
        if isinstance(what, Operation):
            terminal.show([next(rows)], cut=True)
        else:
            # Its command stays in one piece, to be copied.
            terminal.show([terminal.text(indent + what, "dim")])


def _lines_below(branch: Branch, indent: str, scope_flags: str) -> Iterator[_Line]:
    rest = _rest(branch, scope_flags)
    for child in branch.children:
        last = child is branch.children[-1] and not rest
        yield indent + ("└ " if last else "├ "), child.operation
        yield from _lines_below(child, indent + ("  " if last else "│ "), scope_flags)
    if rest:
        yield f"{indent}└ ", rest


def _cells(indent: str, operation: Operation) -> list[Text]:
    width = terminal.width()
    below = formatting.tally(trees.counts_below(operation))
    status = formatting.join(silence.warning(operation), formatting.status(operation))
    return [
        Text.assemble((indent, "dim"), terminal.clipped(operation.id, width // 2)),
        terminal.clipped(operation.name or "-", width // 6),
        terminal.state(formatting.state(operation), short=width < terminal.WIDE),
        Text(formatting.short_amounts(*formatting.tree_amounts(operation))),
        terminal.text("; ".join(filter(None, (below and f"below: {below}", status)))),
    ]


def _rest(branch: Branch, scope_flags: str) -> str:
    """Describes what the branch's totals count beyond the children that are shown."""
    operation, shown = branch.operation, [child.operation for child in branch.children]
    left = trees.counts_below(operation)
    for child in shown:
        left.subtract(trees.counts(child))
    if left.total() <= 0:
        return ""
    told = f"{left.total():,} {'more' if shown else 'below'}"
    # The children were read after their parent. If any has moved on since, only the number holds.
    if min(left.values()) >= 0:
        told += f" ({_summary(left, operation, shown)})"
    if branch.complete:
        return f"{told}, deleted or below deleted work"
    # Only a root's filter reaches further down than its children.
    flag = "--parent" if operation.parent_id else "--root"
    return " ".join(filter(None, (f"{told}: runwatch list", scope_flags, flag, operation.id)))


def _summary(left: Counter[str], operation: Operation, shown: list[Operation]) -> str:
    usd, points = formatting.tree_amounts(operation)
    parts = [formatting.own_amounts(operation), *map(formatting.tree_amounts, shown)]
    usd -= sum(part[0] for part in parts)
    points -= sum(part[1] for part in parts)
    # A machine's cost has also grown between the reads.
    cost = formatting.short_amounts(max(usd, Decimal(0)), max(points, Decimal(0)))
    return f"{formatting.tally(left)}; {cost}"
