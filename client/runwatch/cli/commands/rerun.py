"""`runwatch rerun`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from runwatch import Client, Operation, WrongState
from runwatch._frontend import formatting, parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, identifier, option, switch
from runwatch.cli.options import common
from runwatch.cli.views.output import remark, say, say_json_line

commands = Commands("Acting")

_FAILED = ("failed", "timed_out")


@commands.command()
def rerun(
    server: Server,
    ids: common.Ids = None,
    group: Annotated[
        str | None, identifier("GROUP", "Its finished members that have no rerun.")
    ] = None,
    failed: Annotated[bool, switch("--failed", "Only those that failed or timed out.")] = False,
    from_checkpoint: Annotated[
        bool, switch("--from-checkpoint", "Go on from the last checkpoint.")
    ] = False,
    budget: Annotated[
        str | None, option("USD", "A new budget for each rerun.", parser=parsers.money)
    ] = None,
    parent: Annotated[str | None, identifier("ID", "Make the new work a child of this.")] = None,
    as_json: common.JsonLines = False,
) -> None:
    """Create finished work again, and print the new ids.

    Examples:
      runwatch rerun train-42 --budget 50
      runwatch rerun --group sweep-7 --failed --from-checkpoint
    """
    if bool(ids) == bool(group):
        raise typer.BadParameter("give ids or --group, and not both")
    with server.connect() as rw:
        # All are chosen first, so that a mistyped id starts nothing and no rerun is itself rerun.
        if group:
            found = _members(rw, group, failed)
        else:
            found = [_ended(rw, id) for id in common.split_ids(ids) or ()]
        chosen = [old for old in found if not failed or old.state in _FAILED]
        if not chosen:
            remark("there is nothing to rerun")
        for old in chosen:
            new = rw.rerun(
                old.id, from_checkpoint=from_checkpoint, parent=parent, budget_usd=budget
            )
            for surprise in _surprises(old, new, from_checkpoint):
                remark(surprise)
            if as_json:
                say_json_line(new.proto)
            else:
                say(new.id)


def _surprises(old: Operation, new: Operation, from_checkpoint: bool) -> Iterator[str]:
    """Says where the rerun differs from what its caller is likely to expect."""
    if not new.changed:
        yield f"{old.id} had already been rerun, as {new.id}, which is {new.state}"
        return
    if old.parent_id and not new.parent_id:
        yield f"{new.id} is outside the tree of {old.parent_id}, which takes no children"
    if from_checkpoint and not new.has_checkpoint:
        unless = ", unless it saves one as it winds down" if old.winding_down_until else ""
        yield f"{old.id} has no checkpoint, so {new.id} starts from the beginning{unless}"


def _members(rw: Client, group: str, failed: bool) -> list[Operation]:
    """Returns the finished members that have no rerun, oldest first."""
    # This also refuses a mistyped group, which a list would take for an empty one.
    deleted = rw.group(group).deleted
    if gone := {state: n for state, n in deleted.items() if not failed or state in _FAILED}:
        remark(f"members that have been deleted cannot be rerun: {formatting.tally(gone)}")
    return [member for member in rw.list(group=group, done=True) if not member.rerun_as][::-1]


def _ended(rw: Client, id: str) -> Operation:
    if not (operation := rw.get(id)).done:
        raise WrongState(f"{id} is {operation.state}; only finished work can be rerun")
    return operation
