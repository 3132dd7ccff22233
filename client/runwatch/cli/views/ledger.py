"""Statements and lists of balances, as tables and as CSV."""

from collections.abc import Iterable

from rich.text import Text

from runwatch import Balance, Entry
from runwatch._frontend import formatting
from runwatch.cli.views import spreadsheet, terminal

_NO_MOVES = "no points have moved; check the account and the workspace"


def show_statement(entries: Iterable[Entry]) -> None:
    rows = (
        [
            Text(formatting.local_time(entry.proto.at), "dim"),
            Text(entry.kind),
            Text(f"{entry.points:+,f}", "green" if entry.points > 0 else ""),
            Text(f"{entry.remaining_points:,f}"),
            terminal.text(formatting.join(entry.operation_id, entry.reason, _by(entry.actor))),
        ]
        for entry in entries
    )
    terminal.show_table(
        ("TIME", "KIND", "POINTS", "BALANCE", "DETAIL"), rows, _NO_MOVES, right=(2, 3)
    )


def _by(actor: str) -> str:
    return f"by {actor}" if actor else ""


def export_statement(entries: Iterable[Entry]) -> None:
    names = ("at", "kind", "points", "remaining_points", "operation_id", "reason", "actor")
    spreadsheet.show(names, ([getattr(entry, name) for name in names] for entry in entries))


def show_balances(balances: Iterable[Balance]) -> None:
    rows = (
        [
            terminal.text(balance.account) or Text("(the scope's own)", "dim"),
            Text(f"{balance.granted_points:,f}"),
            Text(f"{balance.net_charged_points:,f}"),
            Text(f"{balance.remaining_points:,f}"),
        ]
        for balance in balances
    )
    headings = ("ACCOUNT", "GRANTED", "CHARGED", "BALANCE")
    terminal.show_table(headings, rows, _NO_MOVES, right=(1, 2, 3))


def export_balances(balances: Iterable[Balance]) -> None:
    names = ("account", "granted_points", "net_charged_points", "remaining_points")
    spreadsheet.show(names, ([getattr(balance, name) for name in names] for balance in balances))
