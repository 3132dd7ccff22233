"""The budgets of owners: when one is reached, and the failing of the members then."""

from collections.abc import Callable, Iterable

from sqlalchemy import ColumnElement, bindparam, select

from runwatch.v1.operation_pb2 import STATE_AWAITING_APPROVAL
from runwatch_server import lifecycle
from runwatch_server.common.selection import OWNER_COLUMNS, Owner
from runwatch_server.features.webhooks.outbox import Outbox
from runwatch_server.kernel import clock_steps
from runwatch_server.kernel.gates import Gate
from runwatch_server.kernel.records import filters, members
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.signals import owner_channel
from runwatch_server.kernel.tables import leases, operations, tallies
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.lifecycle import failures, states
from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.scans import LARGEST_WINDOW
from runwatch_server.sql.session import Session

# Only an outage leaves more timers overdue than this. The budget is then judged without the rest.
_OVERDUE = 1000
_FAILED_AT_ONCE = 200
_MAYBE_ACTIVE = [*states.AT_WORK, STATE_AWAITING_APPROVAL]


def _before(time: ColumnElement[int]) -> Prepared:
    query = select(time, time.table.c.seq).where(time < bindparam("before"))
    return Prepared(query.order_by(time).limit(_OVERDUE))


_TIMERS = _before(operations.c.deadline), _before(leases.c.expires_at)
_FIRST_DEADLINES = Prepared(
    select(tallies.c.deadline, *tallies.c[OWNER_COLUMNS])
    .where(tallies.c.deadline.is_not(None))
    .order_by(tallies.c.deadline)
    .limit(8)
)


def enforce(tx: Transaction, row: Row) -> None:
    """Fails active work as of the time at which the first of its owners reached its budget."""
    if reached := [at for owner in row.owners if (at := _settle(tx, owner)) is not None]:
        at = min(reached)
        tx.fire_timers(row, at - 1)
        if states.is_active(row.record) and not row.record.operation.done:
            tx.change(row, lifecycle.EndAtBudget(at, failures.GROUP_BUDGET_REACHED))


def sweep(tx: Transaction, owner: Owner) -> bool:
    """Fails some active members of an owner that is over its budget. Says if none is left."""
    tally = tx.tallies.get(owner)
    _settle(tx, owner)
    if (control := tally.control) is None or not control.HasField("swept_through"):
        return True
    reach = None
    if tally.active:
        seqs, reach = members.unfinished(tx.session, owner, control.swept_through, LARGEST_WINDOW)
        seqs = filters.matching(tx.session, seqs, {"state": _MAYBE_ACTIVE})
        # Loading a row enforces the budgets of its owners.
        swept = [row.seq for row in tx.rows(seqs[:_FAILED_AT_ONCE])]
        reach = swept[-1] if len(swept) < len(seqs) else reach
    if reach is None:
        control.ClearField("swept_through")
    else:
        control.swept_through = reach
    tx.tallies.save(owner)
    return reach is None


def ask_for_timers(tx: Transaction) -> Callable[[], int | None]:
    asked = tx.session.ask(_FIRST_DEADLINES)

    def fire() -> int | None:
        due = [Owner(*owner) for at, *owner in asked.rows if at <= tx.now]
        for owner in due:
            if not tx.full or owner is due[0]:
                sweep(tx, owner)
        return 0 if due else asked.scalar

    return fire


def warn(tx: Transaction, owners: Iterable[Owner]) -> None:
    """Tells webhooks of those owners that have newly used 80% of their budget, or all of it."""
    for owner in owners:
        tally = tx.tallies.get(owner)
        if tally.control and (level := tally.warning_level(tx.now)) > tally.control.warned:
            tally.control.warned = level
            tx.tallies.save(owner)
            tx.part(Outbox).add_warning(tx, owner.scope, tally.to_group(owner.id, tx.clock))


def _settle(tx: Transaction, owner: Owner) -> int | None:
    """Returns when the owner reached its budget, if it has, and makes that final.

    Timers that were due before then may have stopped machines, so they fire first.
    """
    tally = tx.tallies.get(owner)
    while (control := tally.control) and tally.is_over_budget(tx.now):
        at = tally.budget_due_at()
        assert at is not None
        if control.HasField("budget_reached_at"):
            return at
        earlier = [] if tx.full else _first_timer(tx.session, owner, at)
        for key in tx.operations.keys_of(earlier):
            if (row := tx.operations.find(key)) and row.deadline is not None:
                tx.fire_timers(row, row.deadline)
        if not earlier:
            control.budget_reached_at, control.swept_through = at, 0
            control.budget_clock_offset = clock_steps.step_before(tx.session, at).offset
            tx.tallies.save(owner)
            tx.queue.touch([Gate.of_owner(owner)])
            tx.signals.add(owner_channel(owner))
    return None


def _first_timer(session: Session, owner: Owner, before: int) -> list[int]:
    """Returns the seq of the member whose timer was due first, if any was due before that time."""
    asked = [session.ask(query, before=before) for query in _TIMERS]
    seqs = [seq for _, seq in sorted(row for answer in asked for row in answer.rows)]
    return members.among(session, owner, seqs)[:1]
