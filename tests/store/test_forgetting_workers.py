"""The rows of workers and sessions are deleted once they are of no use, and no sooner."""

from sqlalchemy import select

from runwatch_server.common.times import HOUR, SECOND
from runwatch_server.kernel.records.workers import Listing
from runwatch_server.kernel.tables import sessions, workers
from runwatch_server.kernel.writes.sessions import forget_workers
from runwatch_server.sql.prepared import Prepared
from tests.store.test_claim_queues import HOME
from tests.store.transactions import begin, follow

IDLE, BUSY, SESSION = 1, 2, 3


def test_an_idle_worker_is_kept_for_a_minute_and_a_settled_call_for_an_hour(session):
    def kept_after(length):
        later = follow(session, tx.counter._replace(alive_at=tx.now + length))
        forget_workers().run(later)
        numbers = (Prepared(select(table.c.number)) for table in (workers, sessions))
        return {number for query in numbers for (number,) in session.read(query)}

    tx = begin(session)
    for number in (IDLE, BUSY):
        tx.workers.add(Listing(number, "w", *HOME, 0, None), tx.now)
    tx.workers.count(BUSY, +1)
    tx.workers.settle(SESSION, 1, tx.now)

    assert kept_after(60 * SECOND) == {IDLE, BUSY, SESSION}
    assert kept_after(60 * SECOND + 1) == kept_after(HOUR) == {BUSY, SESSION}
    assert kept_after(HOUR + 1) == {BUSY}
    tx.workers.count(BUSY, -1)
    assert kept_after(HOUR + 1) == set()
    session.rollback()
