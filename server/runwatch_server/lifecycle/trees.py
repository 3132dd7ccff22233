"""The rules between a parent and its children."""

from runwatch.shared.errors import InvalidField, LimitExceeded, WrongState
from runwatch.shared.tags import SCHEDULER_TAG
from runwatch.v1.operation_pb2 import STATE_CANCELLED, STATE_SUCCEEDED
from runwatch_server.common import bounds
from runwatch_server.common.formatting import quoted, state_name
from runwatch_server.common.record_pb2 import Record, TreeCancel
from runwatch_server.lifecycle.commands import Cancel, Command


def takes_children(record: Record) -> bool:
    """A cancel from above reaches a record when it is loaded, so only its own fields matter."""
    return not (record.operation.done or record.operation.cancel_requested)


def adopt(parent: Record, child: Record, field: str) -> None:
    """Puts a new record below its parent, or refuses. The ancestors' seqs are left to be set."""
    above, operation = parent.operation, child.operation
    place = f"{field}.parent_id"
    if not takes_children(parent):
        state = f"has ended as {state_name(above.state)}" if above.done else "is being cancelled"
        raise WrongState(f"{place}: {above.id} {state}, and takes no more children", field=place)
    if len(parent.ancestors) + 1 >= bounds.TREE_LEVELS:
        raise LimitExceeded(
            f"{place}: a tree has at most {bounds.TREE_LEVELS} levels, and {above.id} is at the "
            "last; choose a parent further up",
            field=place,
        )
    child.ancestors.extend(parent.ancestors)
    child.ancestors.add(group_id=above.group_id, locks=above.locks)
    if taken := {lock for one in child.ancestors for lock in one.locks} & {*operation.locks}:
        raise InvalidField(
            f"{field}.locks has {quoted(min(taken))}, which is a lock of {above.id} or of work "
            "above that, so it could not start while that runs; leave the lock out",
            field=f"{field}.locks",
        )
    operation.parent_id, operation.root_id = above.id, above.root_id or above.id
    child.root_name = parent.root_name if above.parent_id else above.name
    operation.account = operation.account or above.account
    # The parent's scheduler knows nothing of the child, and would never run it.
    for key in {*above.tags} - {*operation.tags, SCHEDULER_TAG}:
        operation.tags[key] = above.tags[key]
    if len(operation.tags) > bounds.TAGS:
        raise LimitExceeded(
            f"{field}.tags and those of its parent are {len(operation.tags)} together; "
            f"use at most {bounds.TAGS}",
            field=f"{field}.tags",
        )


def cancel_below(record: Record, command: Command) -> TreeCancel | None:
    """The cancel that an operation's descendants are owed after a command, if any."""
    operation = record.operation
    if isinstance(command, Cancel):
        reason = f"{operation.id} was cancelled" + (f": {command.reason}" if command.reason else "")
        actor = command.actor
        return TreeCancel(reason=reason, actor=actor.name, on_behalf_of=actor.on_behalf_of)
    if not operation.done or operation.state == STATE_SUCCEEDED:
        return None
    ending = state_name(operation.state).replace("_", " ")
    verb = f"was {ending}" if operation.state == STATE_CANCELLED else ending
    return TreeCancel(reason=f"{operation.id} {verb}")
