"""The budgets of groups and trees: when one is reached, and the failing of their work then."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, select

from runwatch.v1.failure_pb2 import Failure
from runwatch_server import lifecycle
from runwatch_server.common.record_pb2 import GroupControl
from runwatch_server.common.selection import OWNER_COLUMNS, Owner, tree_of
from runwatch_server.features.webhooks.outbox import Outbox
from runwatch_server.kernel import clock_steps, sweeps
from runwatch_server.kernel.gates import Gate
from runwatch_server.kernel.records import members
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.signals import owner_channel
from runwatch_server.kernel.tables import leases, operations, tallies
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.lifecycle import failures, states
from runwatch_server.lifecycle.tally import Tally
from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.session import Session

# Only an outage leaves more timers overdue than this. The budget is then judged without the rest.
_OVERDUE = 1000


class _Timer(NamedTuple):
    at: int
    seq: int


def _before(time: ColumnElement[int]) -> Prepared:
    query = select(time, time.table.c.seq).where(time < bindparam("before"))
    return Prepared(query.order_by(time).limit(_OVERDUE))


_TIMERS = _before(operations.c.deadline), _before(leases.c.expires_at)
_EARLIER_OWNERS = Prepared(
    select(*tallies.c[OWNER_COLUMNS])
    .where(tallies.c.deadline < bindparam("before"))
    .order_by(tallies.c.deadline)
    .limit(_OVERDUE)
)


def enforce(tx: Transaction, row: Row) -> bool:
    """Fails work as of the time at which the first of its owners reached its budget."""
    if not (limited := [owner for owner in row.owners if tx.tallies.get(owner).control]):
        return True
    undecided = [owner for owner in limited if not _settle(tx, owner)]
    _fail(tx, row, limited)
    return not undecided


def sweep(tx: Transaction, owner: Owner) -> bool:
    """Fails some of the work of an owner that is over its budget. Says if none is left."""
    if not _settle(tx, owner):
        return False
    if (control := tx.tallies.get(owner).control) and control.HasField("swept_through"):
        return sweeps.step(tx, owner, control, partial(_fail_each, tx))
    return True


def begin_sweeps(tx: Transaction) -> None:
    """Runs the first slice for each tree that is newly over budget, so a small one fails as one."""
    for owner, tally in list(tx.tallies.loaded.items()):
        control = tally.control
        if not (control and owner.is_tree and control.HasField("swept_through")):
            continue
        if not (control.swept_through or control.past_active or tx.full):
            sweep(tx, owner)


def warn(tx: Transaction, owners: Iterable[Owner]) -> None:
    """Tells webhooks of those owners that have newly used 80% of their budget, or all of it."""
    for owner in owners:
        tally = tx.tallies.get(owner)
        if tally.control and (level := tally.warning_level(tx.now)) > tally.control.warned:
            tally.control.warned = level
            tx.tallies.save(owner)
            tx.part(Outbox).add_warning(tx, owner.scope, tally.to_group(owner.id, tx.clock))


def _fail(tx: Transaction, row: Row, owners: Iterable[Owner]) -> None:
    """Goes by the budgets whose time is final. A tree's goes before a group's of the same time."""
    controls = ((owner, tx.tallies.get(owner).control) for owner in owners)
    reached = [
        (control.budget_reached_at, not owner.is_tree, owner)
        for owner, control in controls
        if control and control.HasField("budget_reached_at")
    ]
    for at, is_group, owner in sorted(reached):
        tx.fire_timers(row, at - 1)
        # A group's budget can be raised, so its queued work waits.
        if not row.record.operation.done and (not is_group or states.is_in_hand(row.record)):
            tx.change(row, lifecycle.EndAtBudget(at, _failure(row, owner)))


def _failure(row: Row, owner: Owner) -> Failure:
    if not owner.is_tree:
        return failures.GROUP_BUDGET_REACHED
    own = owner == tree_of(row.record)
    return failures.OWN_TREE_BUDGET_REACHED if own else failures.ANCESTOR_BUDGET_REACHED


def _fail_each(tx: Transaction, seqs: list[int]) -> Iterator[Row]:
    """Unlike `tx.rows`, this settles nothing, so no later budget is judged before its turn."""
    for key in tx.operations.keys_of(seqs):
        if row := tx.operations.find(key):
            tx.count(row.size)
            _fail(tx, row, row.owners)
            yield row
            if tx.full:
                return


def _settle(tx: Transaction, owner: Owner) -> bool:
    """Makes the time final at which the owner reached its budget, if it has.

    Timers and other budgets that were due before then may have stopped machines, so they go
    first. It returns False if the commit has no room for them, and the budget stays undecided.
    """
    tally = tx.tallies.get(owner)
    while (control := tally.control) and not control.HasField("budget_reached_at"):
        if (at := tally.budget_due_at()) is None or at > tx.now:
            break
        timer = _first_timer(tx.session, owner, at)
        # A budget goes before a timer of the same microsecond.
        other = _first_budget(tx, owner, timer.at + 1 if timer else at)
        # Without machines, nothing that is earlier can change the time.
        is_certain = not (timer or other) or (tx.full and not tally.rate)
        if is_certain:
            _make_final(tx, owner, control, at)
        elif tx.full:
            return False
        elif other:
            tx.count(0, 1)
            sweep(tx, other)
        elif timer:
            for row in _fail_each(tx, [timer.seq]):
                tx.fire_timers(row, timer.at)
    return True


def _make_final(tx: Transaction, owner: Owner, control: GroupControl, at: int) -> None:
    control.budget_reached_at, control.swept_through = at, 0
    control.budget_clock_offset = clock_steps.step_before(tx.session, at).offset
    tx.tallies.save(owner)
    if not owner.is_tree:
        tx.queue.touch([Gate.of_owner(owner), Gate.of_budget(owner)])
        tx.signals.add(owner_channel(owner))


def _first_timer(session: Session, owner: Owner, before: int) -> _Timer | None:
    """Returns the first of its members' timers, if that was due before a time."""
    asked = [session.ask(query, before=before) for query in _TIMERS]
    timers = [_Timer(*row) for answer in asked for row in answer.rows]
    own = members.among(session, owner, [timer.seq for timer in timers])
    return min((timer for timer in timers if timer.seq in own), default=None)


def _first_budget(tx: Transaction, owner: Owner, before: int) -> Owner | None:
    """Returns the first that was due before a time, of the owners that may share work with it."""
    rows = tx.session.read(_EARLIER_OWNERS, before=before)
    others = [one for one in map(Owner._make, rows) if one != owner and one.scope == owner.scope]
    tx.tallies.expect(others)
    root, first = tx.tallies.get(owner).root, None
    for other in others:
        tally = tx.tallies.get(other)
        in_another_tree = root and tally.root and root != tally.root
        at = tally.budget_due_at() if not in_another_tree and _matters(tally) else None
        if at is not None and at < before:
            first, before = other, at
    return first


def _matters(tally: Tally) -> bool:
    """Whether its budget has yet to be judged, or has yet to stop machines."""
    control = tally.control
    if control is None or not control.HasField("budget_reached_at"):
        return True
    return control.HasField("swept_through") and bool(tally.rate)
