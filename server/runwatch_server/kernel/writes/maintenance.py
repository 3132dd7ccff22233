"""The server's own writes. Each is one small step, so live traffic is never held up for long."""

from collections.abc import Set

from sqlalchemy import ColumnElement, and_, bindparam, select, tuple_

from runwatch_server.common.selection import OWNER_COLUMNS, Owner, tree_of
from runwatch_server.common.times import EARLIEST
from runwatch_server.kernel import trees
from runwatch_server.kernel.queue import entries
from runwatch_server.kernel.records.loading import IS_OVER
from runwatch_server.kernel.records.members import NOTHING_UNFINISHED_BELOW
from runwatch_server.kernel.tables import leases, operations, plain_turns, requests, tallies
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write, as_write
from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.scans import BatchDeletion

STEP = 200
_EVENTS_AT_ONCE = 1000
_BEFORE_ALL_ENDINGS = (EARLIEST, 0)


def _due(time: ColumnElement[int], size: int, *, latest: bool = False) -> Prepared:
    query = select(time, time.table.c.seq).where(time <= bindparam("now"))
    return Prepared(query.order_by(time.desc() if latest else time).limit(size))


def _next(time: ColumnElement[int]) -> Prepared:
    return Prepared(select(time).where(time > bindparam("now")).order_by(time).limit(1))


_DUE = _due(operations.c.deadline, STEP // 2), _due(leases.c.expires_at, STEP // 2)
_LATELY_DUE = _due(operations.c.deadline, STEP // 4, latest=True)
_NEXT = _next(operations.c.deadline), _next(leases.c.expires_at)
_FIRST_OWNERS = Prepared(
    select(tallies.c.deadline, *tallies.c[OWNER_COLUMNS])
    .where(tallies.c.deadline.is_not(None))
    .order_by(tallies.c.deadline)
    .limit(8)
)
_forget_at = requests.c.forget_at
_OLD_REQUESTS = BatchDeletion(requests, _forget_at < bindparam("now"), _forget_at)
_served_at = plain_turns.c.revision
_OLD_TURNS = BatchDeletion(plain_turns, _served_at <= bindparam("floor"), _served_at)
_ending = operations.c["ended_at", "seq"]
_ENDED = Prepared(
    select(*_ending, and_(IS_OVER, NOTHING_UNFINISHED_BELOW))
    .where(operations.c.ended_at >= bindparam("at"), operations.c.ended_at < bindparam("before"))
    .where(tuple_(*_ending) > tuple_(bindparam("at"), bindparam("seq")))
    .order_by(*_ending)
    .limit(STEP)
)


class FireTimers(Write[int | None]):
    """Fires some due timers, and records that a server is alive.

    It returns when the next is due, which is 0 if more may be due already.
    """

    urgent = True

    def __init__(self, skipped: Set[int] = frozenset()) -> None:
        # The seq of the operation in hand, which is to blame if this write fails.
        self.firing: int | None = None
        self._skipped = skipped

    def run(self, tx: Transaction) -> int | None:
        tx.pulse()
        session = tx.session
        deadlines, expiries = (session.ask(query, now=tx.now) for query in _DUE)
        upcoming = [session.ask(query, now=tx.now) for query in _NEXT]
        next_delay = session.ask(entries.NEXT_DUE)
        owners = session.ask(_FIRST_OWNERS)
        for part in tx.parts:
            part.fire_timers(tx)
        due = sorted(deadlines.rows + expiries.rows)
        if len(deadlines.rows) == STEP // 2:
            # A backlog of old deadlines, such as an outage leaves, does not hold up new ones.
            due = session.read(_LATELY_DUE, now=tx.now)[::-1] + due
        due = [(at, seq) for at, seq in due if seq not in self._skipped]
        self._fire(tx, [seq for _, seq in due])
        if released := next_delay.scalar is not None and next_delay.scalar <= tx.now:
            tx.count(0, tx.queue.release_due() // 10)
        due_owners = [Owner(*owner) for at, *owner in owners.rows if at <= tx.now]
        for owner in due_owners:
            if not tx.full or owner is due_owners[0]:
                tx.gatekeeper.sweep(tx, owner)
                trees.sweep(tx, owner)
        if due or released or due_owners:
            return 0
        times = [row[0] for answer in (*upcoming, next_delay, owners) for row in answer.rows]
        return min(times, default=None)

    def _fire(self, tx: Transaction, seqs: list[int]) -> None:
        tx.operations.keys_of(seqs)
        for self.firing in seqs:
            next(tx.rows([self.firing], can_wait=True), None)
            if tx.full:
                break
        self.firing = None


@as_write(urgent=True)
def pulse(tx: Transaction) -> None:
    """Commits the counter, with any jump of revisions or step of the clock that is due."""
    tx.pulse()


@as_write(urgent=True)
def end_outage(tx: Transaction) -> None:
    tx.end_outage()


@as_write()
def advance_clock(tx: Transaction, length: int) -> None:
    """Moves both clocks forward for a test. It counts as an outage, so no live claim is lost."""
    tx.end_outage(length)


@as_write(deletes=True)
def forget_events(tx: Transaction, age: int) -> bool:
    """Deletes some old events. Like the other steps of retention, it says if more may be left."""
    return tx.events.trim(tx.now - age, _EVENTS_AT_ONCE, tx.room)


class ForgetOperations(Write[bool]):
    """It keeps its place between steps, to get past any amount of work that must be spared."""

    deletes = True

    def __init__(self, age: int) -> None:
        self._age, self._position = age, _BEFORE_ALL_ENDINGS

    def run(self, tx: Transaction) -> bool:
        at, seq = self._position
        before = tx.now - self._age
        ended = tx.session.read(_ENDED, before=before, at=at, seq=seq)
        left = {seq: at for at, seq, may_go in ended if may_go}
        more = bool(left) or len(ended) == STEP
        for row in tx.rows(tx.operations.deletable(list(left), tx.room)):
            self._position = left.pop(row.seq), row.seq
            # A parent has its tree's totals, so it is as old as the last ending below it.
            if (tree := tree_of(row.record)) and tx.tallies.get(tree).last_ended_at >= before:
                continue
            tx.delete(row)
            tally = tx.tallies.get(scope := Owner("", *row.key.scope))
            tally.expired_through = max(tally.expired_through, row.record.operation.revision)
            tx.tallies.save(scope)
        if not left:
            self._position = ended[-1][:2] if more else _BEFORE_ALL_ENDINGS
        return more


@as_write(deletes=True)
def forget_requests(tx: Transaction) -> bool:
    return _OLD_REQUESTS.run(tx.session, 5 * STEP, now=tx.now)


@as_write(deletes=True)
def forget_turns(tx: Transaction) -> bool:
    """A turn that is older than the whole log would come first in any case."""
    return _OLD_TURNS.run(tx.session, 5 * STEP, floor=tx.events.floor)
