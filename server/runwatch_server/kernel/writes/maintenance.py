"""The server's own writes. Each is one small step, so live traffic is never held up for long."""

from collections.abc import Set

from sqlalchemy import ColumnElement, bindparam, select

from runwatch_server.common.selection import Owner
from runwatch_server.kernel.queue import entries
from runwatch_server.kernel.records.loading import IS_OVER
from runwatch_server.kernel.tables import leases, operations, requests
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write, as_write
from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.scans import BatchDeletion

STEP = 200
_EVENTS_AT_ONCE = 1000


def _due(time: ColumnElement[int], size: int, *, latest: bool = False) -> Prepared:
    query = select(time, time.table.c.seq).where(time <= bindparam("now"))
    return Prepared(query.order_by(time.desc() if latest else time).limit(size))


def _next(time: ColumnElement[int]) -> Prepared:
    return Prepared(select(time).where(time > bindparam("now")).order_by(time).limit(1))


_DUE = _due(operations.c.deadline, STEP // 2), _due(leases.c.expires_at, STEP // 2)
_LATELY_DUE = _due(operations.c.deadline, STEP // 4, latest=True)
_NEXT = _next(operations.c.deadline), _next(leases.c.expires_at)
_forget_at = requests.c.forget_at
_OLD_REQUESTS = BatchDeletion(requests, _forget_at < bindparam("now"), _forget_at)
_ENDED = Prepared(
    select(operations.c.seq)
    .where(operations.c.ended_at < bindparam("before"), IS_OVER)
    .order_by(operations.c.ended_at)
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
        features = [part.ask_for_timers(tx) for part in tx.parts]
        due = sorted(deadlines.rows + expiries.rows)
        if len(deadlines.rows) == STEP // 2:
            # A backlog of old deadlines, such as an outage leaves, does not hold up new ones.
            due = session.read(_LATELY_DUE, now=tx.now)[::-1] + due
        due = [(at, seq) for at, seq in due if seq not in self._skipped]
        self._fire(tx, [seq for _, seq in due])
        if released := next_delay.scalar is not None and next_delay.scalar <= tx.now:
            tx.count(0, tx.queue.release_due() // 10)
        times = [at for fire in features if (at := fire()) is not None]
        if due or released:
            return 0
        times += [row[0] for answer in (*upcoming, next_delay) for row in answer.rows]
        return min(times, default=None)

    def _fire(self, tx: Transaction, seqs: list[int]) -> None:
        tx.operations.keys_of(seqs)
        for self.firing in seqs:
            if next(tx.rows([self.firing]), None) and tx.full:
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


@as_write(deletes=True)
def forget_operations(tx: Transaction, age: int) -> bool:
    seqs = [seq for (seq,) in tx.session.read(_ENDED, before=tx.now - age)]
    for row in tx.rows(tx.operations.deletable(seqs, tx.room)):
        tx.delete(row)
        tally = tx.tallies.get(scope := Owner("", *row.key.scope))
        tally.expired_through = max(tally.expired_through, row.record.operation.revision)
        tx.tallies.save(scope)
    return bool(seqs)


@as_write(deletes=True)
def forget_requests(tx: Transaction) -> bool:
    return _OLD_REQUESTS.run(tx.session, 5 * STEP, now=tx.now)
