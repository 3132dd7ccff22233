"""Statements, and lists of balances, accounts and prices, as tables and as CSV."""

from collections.abc import Iterable

from rich.text import Text

from runwatch import Account, Balance, Entry, Price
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
            terminal.text(formatting.join(entry.operation_id, entry.reason, _by(entry))),
        ]
        for entry in entries
    )
    terminal.show_table(
        ("TIME", "KIND", "POINTS", "BALANCE", "DETAIL"), rows, _NO_MOVES, right=(2, 3)
    )


def _by(entry: Entry) -> str:
    who = formatting.person(entry.actor, entry.on_behalf_of)
    return who and f"by {who}"


def export_statement(entries: Iterable[Entry]) -> None:
    names = (
        "at",
        "kind",
        "points",
        "remaining_points",
        "operation_id",
        "reason",
        "actor",
        "on_behalf_of",
    )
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


def show_accounts(accounts: Iterable[Account]) -> None:
    rows = (
        [
            terminal.text(account.name),
            Text("-" if account.name == "*" else f"{account.active:,}"),
            Text(formatting.account_limit(account.proto)),
        ]
        for account in accounts
    )
    if_empty = (
        "no account has a limit or active work; `runwatch account --help` says how to set one"
    )
    terminal.show_table(("ACCOUNT", "ACTIVE", "LIMIT"), rows, if_empty, right=(1,))


def show_prices(prices: Iterable[Price]) -> None:
    rows = ([terminal.text(price.name), Text(f"{price.points_per_image:,f}")] for price in prices)
    if_empty = "no name has a price; set one with `runwatch price NAME POINTS`"
    terminal.show_table(("NAME", "POINTS PER IMAGE"), rows, if_empty, right=(1,))


def export_balances(balances: Iterable[Balance]) -> None:
    names = ("account", "granted_points", "net_charged_points", "remaining_points")
    spreadsheet.show(names, ([getattr(balance, name) for name in names] for balance in balances))
