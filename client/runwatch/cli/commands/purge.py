"""`runwatch purge`."""

import sys
from collections import Counter
from typing import Annotated

import typer

from runwatch import Client, Error, PurgeResult
from runwatch._calls import pages
from runwatch._calls.filters import select
from runwatch._frontend import formatting
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands
from runwatch._transport import rpc
from runwatch._transport.threads import iterate
from runwatch.cli import exit_codes
from runwatch.cli.options import common
from runwatch.cli.options.filters import Filters
from runwatch.cli.views import listings
from runwatch.cli.views.output import inert, remark, say, say_json
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.status_service_pb2 import ListRequest

commands = Commands("Acting")

_SHOWN = 10


@commands.command()
def purge(
    selection: Filters,
    server: Server,
    ids: common.Ids = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: common.Json = False,
) -> None:
    """Erase finished operations, with all their data, for good.

    Usage and the ledger keep their amounts. There an id, name, group, tag or
    spend key becomes a pseudonym, unless work that was not erased has it too.

    It shows what it will erase, and asks first. It exits 1 if you decline, or
    if some were left because they are unfinished, winding down or above
    unfinished work.

    Examples:
      runwatch purge --account 'auth0|123'
      runwatch purge --root pipeline-7
      runwatch purge train-42 --yes
    """
    selection["ids"] = common.split_ids(ids)
    if not any(selection[name] for name in ("ids", "group", "parent", "root", "account")):
        raise typer.BadParameter("give ids, --group, --parent, --root or --account")
    if server.many_scopes:
        raise typer.BadParameter("a purge takes one workspace and environment, not '*'")
    whole_account = [name for name, value in selection.items() if value] == ["account"]
    account = selection["account"] if whole_account else ""
    filter = select(**selection)
    assert filter is not None
    with server.connect() as rw:
        previewed = None
        if not yes:
            previewed = _preview(rw, filter, account)
            _confirm()
        result = rw._purge(filter, through_revision=previewed)
        if as_json:
            say_json(result.proto)
        else:
            say(f"Erased {_operations(result.purged)}.")
        _explain(rw, result, account)
    if result.unfinished:
        raise typer.Exit(exit_codes.UNSUCCESSFUL)


def _operations(count: int) -> str:
    return f"{count:,} {'operation' if count == 1 else 'operations'}"


def _preview(rw: Client, filter: Filter, account: str) -> int:
    """Shows on standard error what would be erased, and returns the revision that it is as of."""
    lines, finished = [], Counter[str]()
    unfinished = stopping = above_unfinished = revision = 0
    request = ListRequest(filter=filter, scope=rw._caller.scope())
    responses = pages.responses(rw._caller, rpc.LIST, request, lambda page: page.operations)
    for page in iterate(responses):
        revision = page.revision
        for operation in page.operations:
            # A later page shows work that has ended since the first, which the purge will leave.
            if not operation.done or operation.ended_revision > revision:
                unfinished += 1
                continue
            # These may be over by the time of the answer, so the preview must include them.
            stopping += formatting.is_winding_down(operation)
            above_unfinished += formatting.has_unfinished_tree(operation)
            finished[formatting.state(operation)] += 1
            if finished.total() <= _SHOWN:
                lines.append(f"  {listings.operation_line(operation, scopes=False)}")
    if finished.total() > _SHOWN:
        lines.append(f"  and {finished.total() - _SHOWN:,} more")
    states = formatting.tally(finished)
    what = _operations(finished.total()) + (f" ({states})" if states else "")
    lines.insert(0, f"This erases {what}, with inputs, events and output.")
    if stopping:
        lines.append(f"Of these, it leaves any that is still winding down: {stopping:,} just now.")
    if above_unfinished:
        lines.append(
            f"Of these, it leaves any with unfinished work below it: {above_unfinished:,} just now."
        )
    if unfinished:
        lines.append(f"It leaves {unfinished:,} unfinished.")
    if finished:
        lines.append("Usage keeps the amounts; labels that no other work has become pseudonyms.")
    if account:
        lines.append(f"The statement of {account} keeps its amounts and loses its reasons.")
    print(*map(inert, lines), sep="\n", file=sys.stderr)
    return revision


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise typer.BadParameter("there is no terminal to ask; add --yes to erase without asking")
    print("It cannot be undone. Erase? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Error("nothing was erased")


def _explain(rw: Client, result: PurgeResult, account: str) -> None:
    if result.unfinished:
        left_alone = f"{result.unfinished:,} left that had not finished or wound down"
        remark(f"{left_alone}, or had unfinished work below; cancel those, and purge again")
    elif result.account_renamed_to:
        remark(f"in the ledger and in usage, {account} is called {result.account_renamed_to}")
    elif account and (left := rw.balance(account=account).remaining_points):
        remark(
            f"{account} keeps its name while it has {formatting.points(left)}; "
            "take them with `runwatch credits debit`, and purge again"
        )
