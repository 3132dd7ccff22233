"""`runwatch credits`."""

from typing import Annotated

import typer

from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, identifier, option
from runwatch.cli.options import common
from runwatch.cli.views import details, ledger
from runwatch.cli.views.output import say_json_lines

commands = Commands("Money")
_credits = commands.subcommands("credits", subcommand_metavar="[COMMAND]")

_Points = Annotated[str, argument("POINTS", "How many.", parser=parsers.points)]
_Account = Annotated[str | None, identifier("ACCOUNT", "Default: the scope's own balance.")]
_Reason = Annotated[str, option("TEXT", "Why; it is kept in the statement.")]


@_credits.default
def credits(
    context: typer.Context, server: Server, account: _Account = None, as_json: common.Json = False
) -> None:
    """Show or move credit points. With no command, it shows the balance.

    Example: runwatch credits --account 'auth0|123'
    """
    if not context.invoked_subcommand:
        balance(server, account, as_json)


@_credits.command()
def balance(server: Server, account: _Account = None, as_json: common.Json = False) -> None:
    """Show what was granted, what was charged and what remains.

    Example: runwatch credits balance --account 'auth0|123'
    """
    with server.connect() as rw:
        details.show_balance(rw.balance(account=account).proto, as_json)


@_credits.command()
def balances(server: Server, as_json: common.JsonLines = False, as_csv: common.Csv = False) -> None:
    """List the balances that have ever moved.

    Example: runwatch credits balances --csv
    """
    common.require_one_format(as_json, as_csv)
    with server.connect() as rw:
        if as_json:
            say_json_lines(rw.balances())
        elif as_csv:
            ledger.export_balances(rw.balances())
        else:
            ledger.show_balances(rw.balances())


@_credits.command()
def statement(
    server: Server,
    account: _Account = None,
    as_json: common.JsonLines = False,
    as_csv: common.Csv = False,
) -> None:
    """List a balance's entries, the newest first.

    Example: runwatch credits statement --account 'auth0|123' --csv
    """
    common.require_one_format(as_json, as_csv)
    with server.connect() as rw:
        entries = rw.statement(account=account)
        if as_json:
            say_json_lines(entries)
        elif as_csv:
            ledger.export_statement(entries)
        else:
            ledger.show_statement(entries)


@_credits.command()
def grant(
    server: Server,
    points: _Points,
    account: _Account = None,
    request_id: common.RequestId = None,
    as_json: common.Json = False,
) -> None:
    """Add points to a balance.

    Example: runwatch credits grant 500 --account 'auth0|123' --request-id payment-1042
    """
    with server.connect() as rw:
        after = rw.grant(points, account=account, request_id=request_id)
    details.show_balance(after.proto, as_json)


@_credits.command()
def debit(
    server: Server,
    points: _Points,
    account: _Account = None,
    reason: _Reason = "",
    request_id: common.RequestId = None,
    as_json: common.Json = False,
) -> None:
    """Take points from a balance. They count as charged.

    Example: runwatch credits debit 20 --account 'auth0|123' --reason chargeback
    """
    with server.connect() as rw:
        after = rw.debit(points, account=account, reason=reason, request_id=request_id)
    details.show_balance(after.proto, as_json)


@_credits.command()
def refund(
    server: Server,
    id: common.Id,
    points: Annotated[
        str | None, argument("POINTS", "Default: all that it was charged.", parser=parsers.points)
    ] = None,
    reason: _Reason = "",
    request_id: common.RequestId = None,
    as_json: common.Json = False,
) -> None:
    """Give back points that a finished task was charged.

    Example: runwatch credits refund task-7 2.5 --reason blurry --request-id ticket-77
    """
    with server.connect() as rw:
        task = rw.refund(id, points, reason=reason, request_id=request_id)
    details.show_outcome(task.proto, server.as_typed(), as_json)
