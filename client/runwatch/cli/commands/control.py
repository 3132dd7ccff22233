"""`runwatch cancel`, `approve` and `reject`."""

import shlex
from typing import Annotated

import typer

from runwatch import Client, Operation, WrongState
from runwatch._frontend import formatting, shortages, trees
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, identifier, option, switch, trimmed
from runwatch._transport.threads import drive
from runwatch.cli.options import common
from runwatch.cli.views import details
from runwatch.cli.views.output import remark

commands = Commands("Acting")


_Key = Annotated[
    str | None, identifier("KEY", "Which question; needed once the run has asked several.")
]
_Comment = Annotated[str, option("TEXT", "It is kept with the decision.")]


@commands.command()
def cancel(
    server: Server,
    id: Annotated[str | None, argument("ID", "The operation's id.", callback=trimmed)] = None,
    group: Annotated[str | None, identifier("GROUP", "Cancel all of this group.")] = None,
    close: Annotated[bool, switch("--close", "With --group: refuse later members too.")] = False,
    reason: common.Reason = "",
    on_behalf_of: common.OnBehalfOf = "",
    as_json: common.Json = False,
) -> None:
    """Cancel an operation or a group, with all below. What has ended stays as it is.

    Examples:
      runwatch cancel train-42 --reason 'wrong data'
      runwatch cancel --group sweep-7 --close
    """
    if bool(id) == bool(group):
        raise typer.BadParameter("give an ID or --group, and not both")
    if close and not group:
        raise typer.BadParameter("only a group can be closed; give --group", param_hint="--close")
    with server.connect() as rw:
        if group:
            members = rw.cancel_group(group, reason=reason, on_behalf_of=on_behalf_of, close=close)
            details.show_group(members.proto, as_json)
            return
        # The cancel's own answer no longer counts the queued work that it has ended.
        below = trees.unfinished_below(rw.get(id or "").proto)
        operation = rw.cancel(id or "", reason=reason, on_behalf_of=on_behalf_of)
    if not operation.changed:
        remark(formatting.nothing_to_cancel(operation.proto))
    elif operation.done and operation.state != "cancelled":
        remark(f"{id} had already ended, as {operation.state}")
    if below and operation.changed:
        remark(f"this stops {below.total():,} below {id}: {formatting.tally(below)}")
    details.show_outcome(operation.proto, server.as_typed(), as_json)


@commands.command()
def approve(
    server: Server,
    id: common.Id,
    key: _Key = None,
    comment: _Comment = "",
    on_behalf_of: common.OnBehalfOf = "",
    as_json: common.Json = False,
) -> None:
    """Let a run that awaits approval go on.

    Example: runwatch approve pay-7 --key wire --on-behalf-of finance
    """
    with server.connect() as rw:
        key = key or _only_question(rw, id)
        run = rw.approve(id, key=key, comment=comment, on_behalf_of=on_behalf_of)
        _show_decided(rw, run, key, server, as_json)


@commands.command()
def reject(
    server: Server,
    id: common.Id,
    key: _Key = None,
    comment: _Comment = "",
    on_behalf_of: common.OnBehalfOf = "",
    as_json: common.Json = False,
) -> None:
    """Refuse a run's approval, which fails it unless that was optional.

    Example: runwatch reject pay-7 --comment 'unknown supplier'
    """
    with server.connect() as rw:
        key = key or _only_question(rw, id)
        run = rw.reject(id, key=key, comment=comment, on_behalf_of=on_behalf_of)
        _show_decided(rw, run, key, server, as_json)


def _show_decided(rw: Client, run: Operation, key: str, server: Server, as_json: bool) -> None:
    if not run.changed:
        remark(formatting.earlier_decision(run.proto, key))
    shortage = drive(shortages.find(rw._caller, run.proto))
    details.show_outcome(run.proto, server.as_typed(), as_json, shortage)


def _only_question(rw: Client, id: str) -> str:
    """Returns the key of a run's one question. With several, an answer might hit the wrong one."""
    operation = rw.get(id)
    asked = operation.run.approvals if operation.run else ()
    if len(asked) == 1:
        return asked[0].key
    if pending := formatting.pending_approval(operation.proto):
        raise typer.BadParameter(
            f"{id} has asked several questions; to answer {pending.prompt or pending.key!r}, "
            f"add --key {shlex.quote(pending.key)}"
        )
    raise WrongState(f"{id} awaits no approval; its state is {operation.state}")
