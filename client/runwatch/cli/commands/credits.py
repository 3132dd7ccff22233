"""`runwatch credits`."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

import typer

from runwatch._frontend import parsers
from runwatch._frontend.connection import ConnectionOptions
from runwatch._frontend.options import option, option_groups, trimmed
from runwatch._models.fields import Model
from runwatch.cli.options import common
from runwatch.cli.views import details, ledger
from runwatch.cli.views.output import remark, say_json, say_json_line

T = TypeVar("T", bound=Model[Any])

commands = typer.Typer()

_PANEL = "Money"
# Each action's arguments, with the optional one in brackets, and the options that suit it.
_ACTIONS = {
    "balance": ("", {"--account"}),
    "balances": ("", {"--csv"}),
    "statement": ("", {"--account", "--csv"}),
    "grant": ("POINTS", {"--account", "--request-id"}),
    "debit": ("POINTS", {"--account", "--request-id", "--reason"}),
    "refund": ("ID [POINTS]", {"--request-id", "--reason"}),
}


@commands.command(rich_help_panel=_PANEL)
@option_groups(server=ConnectionOptions)
def credits(
    server: ConnectionOptions,
    action: Annotated[
        str, typer.Argument(metavar="ACTION", help=f"{', '.join(_ACTIONS)}.")
    ] = "balance",
    points: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID] POINTS", help="How many; for a refund, the task comes first."),
    ] = None,
    account: Annotated[
        str | None,
        option("--account", "ACCOUNT", "Default: the scope's own balance.", callback=trimmed),
    ] = None,
    reason: Annotated[str, option("--reason", "TEXT", "Why; it is kept in the statement.")] = "",
    request_id: common.RequestId = None,
    as_json: common.Json = False,
    as_csv: common.Csv = False,
) -> None:
    """Show or move credit points.

    A refund without POINTS gives back all that the task was charged.

    Examples:
      runwatch credits
      runwatch credits grant 500 --account 'auth0|123' --request-id payment-1042
      runwatch credits debit 20 --account 'auth0|123' --reason chargeback
      runwatch credits refund task-7 2.5 --reason blurry --request-id ticket-77
      runwatch credits statement --account 'auth0|123' --csv
      runwatch credits balances
    """
    action, words = action.strip().lower(), points or []
    given = {"--account": account, "--reason": reason, "--request-id": request_id, "--csv": as_csv}
    _check(action, words, [flag for flag, value in given.items() if value])
    common.require_one_format(as_json, as_csv)
    id = trimmed(words.pop(0)) if action == "refund" else ""
    amount = parsers.points(words[0]) if words else ""
    with server.connect() as rw:
        if action == "statement":
            show = ledger.export_statement if as_csv else ledger.show_statement
            return _show_all(rw.statement(account=account), show, as_json)
        if action == "balances":
            view = ledger.export_balances if as_csv else ledger.show_balances
            return _show_all(rw.balances(), view, as_json)
        if action == "refund":
            task = rw.refund(id, amount or None, reason=reason, request_id=request_id).proto
            return say_json(task) if as_json else details.show_correction(task, server.as_typed())
        if action == "grant":
            balance = rw.grant(amount, account=account, request_id=request_id)
        elif action == "debit":
            balance = rw.debit(amount, account=account, reason=reason, request_id=request_id)
        else:
            balance = rw.balance(account=account)
    return (say_json if as_json else details.show_balance)(balance.proto)


def _check(action: str, words: list[str], flags: list[str]) -> None:
    if action not in _ACTIONS:
        raise typer.BadParameter(
            f"{action!r} is not one of {', '.join(_ACTIONS)}, as in `runwatch credits grant POINTS`"
        )
    form, options = _ACTIONS[action]
    if not len(form.split()) - form.count("[") <= len(words) <= len(form.split()):
        raise typer.BadParameter(f"write `{f'runwatch credits {action} {form}'.strip()}`")
    for flag in flags:
        if flag not in options:
            raise typer.BadParameter(f"`credits {action}` does not take {flag}")


def _show_all(
    items: Iterable[T], show: Callable[[Iterable[T]], bool | None], as_json: bool
) -> None:
    if as_json:
        for item in items:
            say_json_line(item.proto)
    elif show(items) is False:
        remark("no points have moved; check the account and the workspace")
