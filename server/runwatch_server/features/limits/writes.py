"""Setting the limits of a group or an account, and closing a group."""

from collections.abc import Collection

from runwatch.shared.errors import NotAllowed
from runwatch.shared.money import read_dollars
from runwatch.v1.credit_service_pb2 import Account
from runwatch.v1.operation_pb2 import GroupLimits
from runwatch_server.common.access import SERVER, Actor, Permission, Principal
from runwatch_server.common.record_pb2 import GroupControl
from runwatch_server.common.selection import Owner, Scope
from runwatch_server.common.times import HOUR
from runwatch_server.features.limits import budgets
from runwatch_server.features.limits.part import Limits
from runwatch_server.kernel.gates import Gate
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.signals import ANY_GROUP, ANY_QUEUE, owner_channel, queue_channel
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import as_write
from runwatch_server.lifecycle.tally import Tally


@as_write()
def set_limits(
    tx: Transaction,
    group: Owner,
    limits: GroupLimits,
    clear: Collection[str],
    caller: Principal,
    actor: Actor = SERVER,
) -> bool:
    """Returns False, and has changed no limit, if it must be run again."""
    # Those that the old budget has stopped must not be revived by a new one.
    if not budgets.sweep(tx, group):
        return False
    # By the commit, a new budget would hide that the old one was reached.
    budgets.warn(tx, [group])
    tally = tx.tallies.get(group)
    old, control = tally.control or GroupControl(), GroupControl()
    control.CopyFrom(old)
    control.limits.MergeFrom(limits)
    for name in clear:
        (control if name == "closed" else control.limits).ClearField(name)  # type: ignore[arg-type]
    if limits.HasField("paused") and not limits.paused:
        _resume(control.limits, limits)
    if change := _forceful_change(tally, old, control, tx.now):
        try:
            caller.require(Permission.CANCEL)
        except NotAllowed as refusal:
            raise NotAllowed(f"{change}; {refusal.message}", metadata=refusal.metadata) from None
    if (control.limits, control.closed) != (old.limits, old.closed):
        _note_change(tx, control, actor)
    tally.control = control
    if control.limits.budget_usd != old.limits.budget_usd:
        control.known_since = tx.now
        control.ClearField("budget_reached_at")
        if old.HasField("budget_reached_at") and tally.is_over_budget(tx.now):
            control.budget_reached_at = old.budget_reached_at
        control.warned = min(control.warned, tally.warning_level(tx.now))
    control.gated |= tally.max_parallel is not None or bool(control.limits.budget_usd)
    _announce(tx, group)
    tx.queue.touch([Gate.of_owner(group), Gate.of_budget(group)], freed=True)
    budgets.sweep(tx, group)
    return True


@as_write(commands=200)
def park_members(tx: Transaction, group: Owner) -> bool:
    """Takes some members of a group with limits out of claims' way. Says if more may be left."""
    control = tx.tallies.get(group).control
    return bool(control and control.gated) and tx.queue.park_members(group)


@as_write(commands=200)
def park_descendants(tx: Transaction, group: Owner, after: int) -> int | None:
    """Does the same for what only the group's budget blocks, and returns where to go on."""
    return tx.queue.park_descendants(group, after)


@as_write()
def close_group(tx: Transaction, group: Owner, actor: Actor) -> None:
    tally = tx.tallies.get(group)
    if not tally.exists:
        raise queries.unknown_group(group)
    control = tally.control = tally.control or GroupControl()
    if not control.closed:
        control.closed = True
        _note_change(tx, control, actor)
    _announce(tx, group)


@as_write()
def set_account(tx: Transaction, gate: Gate, max_parallel: int | None) -> Account:
    accounts = tx.part(Limits).accounts
    accounts.set_limit(gate, max_parallel)
    if not gate.name:
        # Any account may have a free slot now, and so claims must look again.
        tx.signals |= {ANY_QUEUE, queue_channel(Scope(*gate[1:3])), gate.channel}
    return accounts.describe(gate)


def _note_change(tx: Transaction, control: GroupControl, actor: Actor) -> None:
    control.changed_by, control.changed_on_behalf_of = actor
    control.changed_at = tx.clock.wall


def _resume(limits: GroupLimits, given: GroupLimits) -> None:
    limits.ClearField("paused")
    # An earlier limit of 0 is a pause too, and would leave the group as it was.
    if not limits.max_parallel and not given.HasField("max_parallel"):
        limits.ClearField("max_parallel")


def _forceful_change(tally: Tally, old: GroupControl, new: GroupControl, now: int) -> str:
    """Describes what would undo another caller's limit or stop work, if anything would."""
    if old.limits.paused and not new.limits.paused:
        return "the group is paused"
    if new.limits.paused and not old.limits.paused and old.limits.max_parallel:
        return f"the group's max_parallel is set to {old.limits.max_parallel}"
    kept = dict(new.limits.ListFields())
    for field, value in old.limits.ListFields():
        if kept.get(field) != value:
            return f"the group's {field.name} is set to {value}"
    if old.closed and not new.closed:
        return "the group is closed"
    if tally.any_active and new.limits.budget_usd != old.limits.budget_usd:
        used = tally.cost_at(now) + tally.deleted_cost
        if used >= read_dollars(new.limits.budget_usd) * HOUR:
            return "that budget would stop the group's active members"
    return ""


def _announce(tx: Transaction, group: Owner) -> None:
    tx.tallies.save(group)
    tx.signals |= {ANY_GROUP, owner_channel(group)}
