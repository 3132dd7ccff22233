"""Commands that create work, stop it, decide on it and pay for it."""

import shlex
from typing import Annotated, Any

import typer

from runwatch._client import Client
from runwatch._errors import WrongState
from runwatch._snapshots.operation import Operation
from runwatch._snapshots.parts import Policy
from runwatch.cli import describing, details, flags, inputs, words
from runwatch.cli.connecting import Server
from runwatch.cli.flags import option, trimmed, with_flags
from runwatch.cli.output import remark, say, say_json

commands = typer.Typer()

_PANEL = "Acting"
_OF_ONE_KIND = "For one kind"

_Key = Annotated[
    str | None, option("--key", "KEY", "Which question; needed once the run has asked several.")
]
_Comment = Annotated[str, option("--comment", "TEXT", "It is kept with the decision.")]


@commands.command(rich_help_panel=_PANEL)
@with_flags(
    work=describing.work, limits=describing.limits, more=describing.other_limits, server=Server
)
def create(
    server: Server,
    work: dict[str, Any],
    limits: dict[str, Any],
    more: dict[str, Any],
    kind: Annotated[str, typer.Argument(metavar="KIND", help="run, job or generation.")] = "run",
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="What is to be done. Workers claim by it."),
    ] = None,
    approval: Annotated[
        str | None, option("--approval", "QUESTION", "A run: wait for a yes first.", _OF_ONE_KIND)
    ] = None,
    images: Annotated[
        int | None,
        option("--images", "N", "A generation: how many.", _OF_ONE_KIND, min=1, max=100),
    ] = None,
    points_per_image: Annotated[
        str | None,
        option("--points-per-image", "POINTS", "Their price.", _OF_ONE_KIND, parser=inputs.money),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Create a run, a job or a generation task, and print its id.

    Examples:
      runwatch create job train --id train-42 --budget 20 --max-runtime 1h30m
      runwatch create run pay --input-file invoice.json --approval 'Pay 400 EUR?'
      runwatch create generation sdxl --images 4 --points-per-image 2.5
    """
    if name is None and kind.strip().lower() not in inputs.KINDS:
        kind, name = "run", kind
    kind, name = inputs.kind(kind, "KIND"), name or ""
    if approval is not None and kind != "run":
        raise typer.BadParameter(f"it is for a run, and this is a {kind}", param_hint="--approval")
    if (images or points_per_image) and kind != "generation":
        raise typer.BadParameter("--images and --points-per-image need `create generation`")
    work["policy"] = Policy(**limits, **more)
    with server.connect() as rw:
        if kind == "job":
            created = rw.create_job(name, **work)
        elif kind == "generation":
            created = rw.create_generation(
                name, **work, image_count=images or 1, points_per_image=points_per_image
            )
        else:
            key = "" if approval is None else "start"
            created = rw.create_run(name, **work, approval_key=key, approval_prompt=approval or "")
    if as_json:
        say_json(created.proto)
    else:
        say(created.id)


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def cancel(
    server: Server,
    id: Annotated[
        str | None, typer.Argument(metavar="ID", help="The operation's id.", callback=trimmed)
    ] = None,
    group: Annotated[
        str | None, option("--group", "GROUP", "Cancel all of this group.", callback=trimmed)
    ] = None,
    reason: flags.Reason = "",
    on_behalf_of: flags.OnBehalfOf = "",
    as_json: flags.Json = False,
) -> None:
    """Cancel an operation or a group. What has ended stays as it is.

    Examples:
      runwatch cancel train-42 --reason 'wrong data'
      runwatch cancel --group sweep-7
    """
    if bool(id) == bool(group):
        raise typer.BadParameter("give an ID or --group, and not both")
    with server.connect() as rw:
        if group:
            members = rw.cancel_group(group, reason=reason, on_behalf_of=on_behalf_of)
            (say_json if as_json else details.show_group)(members.proto)
            return
        operation = rw.cancel(id or "", reason=reason, on_behalf_of=on_behalf_of)
    if operation.done and operation.state != "cancelled":
        remark(f"{id} had already ended, as {operation.state}")
    _show(operation, server, as_json)


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def approve(
    server: Server,
    id: flags.Id,
    key: _Key = None,
    comment: _Comment = "",
    on_behalf_of: flags.OnBehalfOf = "",
    as_json: flags.Json = False,
) -> None:
    """Let a run that awaits approval go on.

    Example: runwatch approve pay-7 --key wire --on-behalf-of finance
    """
    with server.connect() as rw:
        key = key or _only_question(rw, id)
        _show(rw.approve(id, key=key, comment=comment, on_behalf_of=on_behalf_of), server, as_json)


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def reject(
    server: Server,
    id: flags.Id,
    key: _Key = None,
    comment: _Comment = "",
    on_behalf_of: flags.OnBehalfOf = "",
    as_json: flags.Json = False,
) -> None:
    """Fail a run that awaits approval.

    Example: runwatch reject pay-7 --comment 'unknown supplier'
    """
    with server.connect() as rw:
        key = key or _only_question(rw, id)
        _show(rw.reject(id, key=key, comment=comment, on_behalf_of=on_behalf_of), server, as_json)


def _only_question(rw: Client, id: str) -> str:
    """With several, the answer to one that the user has read might land on a later one."""
    operation = rw.get(id)
    asked = operation.run.approvals if operation.run else ()
    if len(asked) == 1:
        return asked[0].key
    if pending := words.pending_approval(operation.proto):
        raise typer.BadParameter(
            f"{id} has asked several questions; to answer {pending.prompt or pending.key!r}, "
            f"add --key {shlex.quote(pending.key)}"
        )
    raise WrongState(f"{id} awaits no approval; its state is {operation.state}")


def _show(operation: Operation, server: Server, as_json: bool) -> None:
    if as_json:
        say_json(operation.proto)
    else:
        details.show_outcome(operation.proto, server.as_typed())


@commands.command(rich_help_panel=_PANEL)
@with_flags(server=Server)
def credits(
    server: Server,
    action: Annotated[str, typer.Argument(metavar="ACTION", help="balance or grant.")] = "balance",
    points: Annotated[
        str | None,
        typer.Argument(metavar="POINTS", help="How many to grant.", parser=inputs.money),
    ] = None,
    request_id: Annotated[
        str | None,
        option("--request-id", "ID", "A payment's id: it is credited once.", callback=trimmed),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Show the balance of credit points, or add to it.

    Examples:
      runwatch credits
      runwatch credits grant 500 --request-id payment-1042
    """
    action = action.strip().lower()
    if action != ("grant" if points else "balance") or (request_id and not points):
        raise typer.BadParameter("write `runwatch credits` or `runwatch credits grant POINTS`")
    with server.connect() as rw:
        balance = rw.grant(points, request_id=request_id) if points else rw.balance()
    (say_json if as_json else details.show_balance)(balance.proto)
