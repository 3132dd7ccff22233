"""Says what to do next about an operation, with a command that works as it stands."""

import shlex
import time

from runwatch._frontend import formatting, silence
from runwatch._frontend.shortages import Shortage
from runwatch.shared.tags import SCHEDULER_TAG
from runwatch.v1 import operation_pb2 as pb

# If no limit blocks the work, the reason is a scheduler's, and only that scheduler can lift it.
_SCHEDULERS_REMEDIES = {
    pb.QUEUE_REASON_NO_CAPACITY: "Free or add a machine for it",
    pb.QUEUE_REASON_BUDGET: "Raise or free the budget that its scheduler enforces",
    pb.QUEUE_REASON_MAX_PARALLEL: "Let other work finish, or raise its scheduler's limit",
    pb.QUEUE_REASON_VOLUME_BUSY: "Let the work that uses its volume finish",
}
_SHORTAGE_REMEDIES = {
    "absent": "Start a worker for it",
    "unmatched": "Start a worker for it, or correct it and create it anew",
    "draining": "Start another worker for it",
    "busy": "Wait for a place, or start another worker",
}


def next_action(
    operation: pb.Operation, scope_flags: str = "", shortage: Shortage | None = None
) -> str:
    """Says what to do next. Its commands carry `scope_flags`."""
    if operation.rerun_as:
        return f"It has been rerun: runwatch get {as_arguments(operation.rerun_as, scope_flags)}"
    target = as_arguments(operation.id, scope_flags)
    if operation.done:
        if operation.failure.next_action or not formatting.has_unfinished_tree(operation):
            return operation.failure.next_action
        return f"Work below it is unfinished: runwatch wait --tree {target}"
    wait = f"runwatch wait {'--tree ' * operation.HasField('tree')}{target}"
    if operation.cancel_requested:
        grace = operation.policy.cancel_grace.ToTimedelta().total_seconds()
        return f"Its worker has {formatting.length(grace)} to stop: {wait}"
    if approval := formatting.pending_approval(operation):
        return f"runwatch approve --key {shlex.quote(approval.key)} {target}  # or reject"
    if silence.is_long(operation):
        return f"If it should not be so quiet, it may hang. To stop it: runwatch cancel {target}"
    if operation.state != pb.STATE_QUEUED:
        return wait
    if formatting.is_winding_down(operation):
        return f"It is retried once its stalled attempt has stopped: {wait}"
    if formatting.is_blocked(operation):
        return _unblock(operation, scope_flags)
    due = operation.next_attempt_at
    when = f" {formatting.age(due)}" if formatting.epoch(due) > time.time() + 0.5 else ""
    if remedy := _SCHEDULERS_REMEDIES.get(operation.queue_reason):
        return f"{remedy}; it is offered again{when}: {wait}"
    if shortage:
        look = f"runwatch workers {scope_flags}".rstrip()
        return f"{_SHORTAGE_REMEDIES[shortage.cause]}. To see who is here: {look}"
    if taker := operation.reserved_by or "Its scheduler" * (SCHEDULER_TAG in operation.tags):
        return f"{taker} can take it{when}: {wait}"
    return f"It is due{when}: {wait}" if when else f"A worker can take it: {wait}"


def _unblock(operation: pb.Operation, scope_flags: str) -> str:
    blocker = operation.blocker
    group = as_arguments(blocker.group_id or operation.group_id, scope_flags)
    if operation.queue_reason == pb.QUEUE_REASON_BUDGET:
        return f"Raise the budget: runwatch group --budget USD {group}"
    wait = f"runwatch wait {as_arguments(operation.id, scope_flags)}"
    if operation.queue_reason == pb.QUEUE_REASON_WINDING_DOWN:
        return f"It can start once its original has stopped: {wait}"
    if blocker.winding_down:
        return f"The lock is free once its holder has stopped: {wait}"
    if blocker.kept:
        return f"Let {blocker.holder_id} go first, since it needs several locks: {wait}"
    if operation.queue_reason == pb.QUEUE_REASON_VOLUME_BUSY:
        awaited = as_arguments(blocker.holder_id or operation.id, scope_flags)
        return f"Let the lock's holder finish: runwatch wait {awaited}"
    slots = max(blocker.active, blocker.max_parallel) + 1
    if blocker.account:
        remedy = "Wait for a slot, or add one" if blocker.max_parallel else "Resume the account"
        account = as_arguments(blocker.account, scope_flags)
        return f"{remedy}: runwatch account --max-parallel {slots} {account}"
    if not blocker.max_parallel:
        return f"Resume the group: runwatch group --resume {group}"
    return f"Wait for a slot, or add one: runwatch group --max-parallel {slots} {group}"


def as_arguments(id: str, scope_flags: str) -> str:
    """Returns the words that give a command an id or an account, which may begin with a hyphen."""
    return f"{scope_flags} {'-- ' * id.startswith('-')}{shlex.quote(id)}".strip()
