"""`runwatch cost`."""

from typing import Annotated

import typer

from runwatch._frontend import parsers, periods, shortages
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, OptionGroup, argument, option
from runwatch._transport.threads import drive
from runwatch.cli.options import common
from runwatch.cli.options.filters import Filters
from runwatch.cli.views import details, usage
from runwatch.cli.views.output import say_json

commands = Commands("Money")
_cost = commands.subcommands("cost", subcommand_metavar="[adjust]")

_KEYS = "day, month, name, root_name, kind, group, account, workspace, spend_key or tag:KEY"


@_cost.default
def cost(
    context: typer.Context,
    period: Annotated[periods.Period, OptionGroup(periods.period_options)],
    selection: Filters,
    server: Server,
    by: Annotated[list[str] | None, option("KEY,...", f"{_KEYS}; or none. Default: name.")] = None,
    as_json: common.Json = False,
    as_csv: common.Csv = False,
) -> None:
    """Show what work has cost, by name, day, tag and more.

    Examples:
      runwatch cost
      runwatch cost --month 2026-11 --by tag:team,day --csv
      runwatch cost --by root-name
      runwatch cost --start 7d --by account --time-zone Europe/Paris
    """
    if context.invoked_subcommand:
        return
    common.require_one_format(as_json, as_csv)
    words = list(dict.fromkeys(map(_word, parsers.split(by or ["name"]))))
    words = [] if words == ["none"] else words
    with server.connect() as rw:
        report = rw.usage(
            **selection, start=period.start, end=period.end, by=words, time_zone=str(period.zone)
        )
    if as_json:
        say_json(report.proto)
    elif as_csv:
        usage.export_usage(report, words)
    else:
        usage.show_usage(report, words, period.title)


def _word(text: str) -> str:
    """Spells a key as the report's rows do."""
    word, colon, key = text.partition(":")
    return word.strip().lower().replace("-", "_") + colon + key.strip()


# A negative amount looks like an unknown option.
@_cost.command(context_settings={"ignore_unknown_options": True})
def adjust(
    server: Server,
    id: common.Id,
    usd: Annotated[
        str, argument("USD", "Added to its cost; -4.03 takes away.", parser=parsers.signed_money)
    ],
    reason: common.Reason = "",
    request_id: common.RequestId = None,
    as_json: common.Json = False,
) -> None:
    """Correct what an operation cost. It counts in today's usage.

    Example: runwatch cost adjust train-42 4.03 --reason 'a machine that never booted'
    """
    with server.connect() as rw:
        operation = rw.adjust(id, usd, reason=reason, request_id=request_id)
        shortage = drive(shortages.find(rw._caller, operation.proto))
    details.show_outcome(operation.proto, server.as_typed(), as_json, shortage)
