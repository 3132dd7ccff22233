"""The queries of workers and sessions pass over none of the rows that are not theirs."""

import pytest
from sqlalchemy import text

from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.worker_service_pb2 import RenewSessionRequest
from runwatch_server.background import sessions as keeping
from runwatch_server.common.access import SERVER
from runwatch_server.common.record_pb2 import Demand
from runwatch_server.common.selection import Key, Scope, Selection
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.supply import PageOfWorkers, note_missing_workers
from runwatch_server.kernel.records.workers import Listing
from runwatch_server.kernel.writes.claim import ClaimNext, ClaimTerms, LeaseTerms
from runwatch_server.kernel.writes.sessions import RenewSession, extend_leases, forget_workers
from runwatch_server.sql.scans import LARGEST_WINDOW
from tests.store.test_claim_queues import HOME, selecting
from tests.store.transactions import create_many, run, steps

pytestmark = pytest.mark.slow

OTHERS = 100_000
SESSION, FAR = 7, 2**61
CROWDED = Scope("crowded", "e")

# Most of the other leases are the session's own, received or of calls that are still open. Half
# of the other workers are silent but hold claims, and all have one name.
_OTHER_ROWS = {
    "leases": {
        "seq": "n + 1000000",
        "token": "'t'",
        **dict.fromkeys(("length", "heard_at", "worker"), 0),
        "expires_at": FAR,
        **dict.fromkeys(("unconfirmed", "cancel_requested"), "false"),
        "session": f"CASE WHEN n % 3 = 0 THEN n + 100 ELSE {SESSION} END",
        "call": "CASE n % 3 WHEN 0 THEN 1 WHEN 1 THEN 0 ELSE 100 END",
    },
    "workers": {
        "number": "n + 100",
        "name": "'many'",
        "workspace": f"'{CROWDED.workspace}'",
        "environment": f"'{CROWDED.environment}'",
        **dict.fromkeys(("places", "waiting", "stopping", "started_at"), 0),
        "active": "n % 2",
        "heard_at": f"CASE WHEN n % 2 = 1 THEN 0 ELSE {FAR} END",
        "draining": "false",
        "demand": "(SELECT demand FROM workers WHERE number = 7)",
    },
    "sessions": {"number": "n + 100", "settled_call": 1, "settled_at": FAR},
}


def claiming(call):
    demand = Demand(filter={"names": ["taken"]}).SerializeToString()
    listing = Listing(SESSION, "ours", *HOME, 4, demand)
    lease = LeaseTerms("ours", 3600 * SECOND, False, listing, SESSION, call)
    return ClaimNext(ClaimTerms(selecting("taken"), lease, SERVER, None, 1))


def execute(session, *statements):
    for statement in statements:
        session.connection.execute(text(statement))
    session.connection.commit()


def is_postgres(session):
    return session.dialect.name == "postgresql"


@pytest.fixture(scope="module")
def session(lasting_session):
    session = lasting_session
    if is_postgres(session):
        execute(session, "ANALYZE")
    create_many(session, HOME, [{"id": id, "name": "taken"} for id in ("lost", "next")])
    for scope in (HOME, CROWDED):
        create_many(session, scope, [{"id": "mistyped", "name": "tkaen"}])
    assert run(session, claiming(1)).claims
    numbers = (
        f"WITH RECURSIVE ns(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ns WHERE n < {OTHERS})"
    )
    for table, row in _OTHER_ROWS.items():
        values = ", ".join(map(str, row.values()))
        execute(
            session, f"INSERT INTO {table} ({', '.join(row)}) {numbers} SELECT {values} FROM ns"
        )
    if is_postgres(session):
        execute(session, "DISCARD PLANS")
    return session


def hand_back(tx):
    RenewSession(SESSION, RenewSessionRequest(settled_call=2), [], []).run(tx)
    assert len(tx.flush().events) == 1


def claim(tx):
    assert claiming(5).run(tx).claims
    tx.flush()


def lacks_a_worker(tx, scope):
    record = queries.find_record(tx.session, Key(*scope, "mistyped"))
    shown = Operation()
    shown.CopyFrom(record.operation)
    note_missing_workers(tx.session, [record], [shown], tx.clock)
    return shown.blocker.no_worker


def no_worker(tx):
    assert lacks_a_worker(tx, HOME)


def no_worker_among_too_many_to_tell(tx):
    assert not lacks_a_worker(tx, CROWDED)


def slice_of_workers(tx):
    page = PageOfWorkers(Selection.of_scope(HOME), 100, tx.clock, ("many", OTHERS // 2))
    assert not page.step(tx.session)
    assert page.position[1] > OTHERS // 2


def last_slice_of_workers(tx):
    page = PageOfWorkers(Selection.of_scope(HOME), 100, tx.clock, ("many", OTHERS))
    assert page.step(tx.session)
    assert [worker.name for worker in page.workers] == ["ours"]


def leases_ending_soon(tx):
    (lease,) = keeping._read(tx.session, 0, tx.now + 3600 * SECOND)
    extend_leases([lease.seq], SECOND).run(tx)
    tx.flush()


def forgetting(tx):
    tx.workers.add(Listing(8, "silent", *HOME, 0, None), 1)
    tx.workers.settle(8, 1, 1)
    assert forget_workers().run(tx)
    assert not forget_workers().run(tx)


def test_no_query_passes_over_the_other_rows_with_or_without_statistics(session):
    def costly(most):
        counts = {one.__name__: steps(session, one) for one in work}
        return {name: count for name, count in counts.items() if count > most}

    work = [hand_back, claim, no_worker, no_worker_among_too_many_to_tell]
    work += [slice_of_workers, last_slice_of_workers, leases_ending_soon, forgetting]
    if not is_postgres(session):
        # SQLite takes several steps for each row.
        assert costly(OTHERS) == {}
        return
    assert costly(2 * LARGEST_WINDOW) == {}
    execute(session, "ANALYZE", "DISCARD PLANS")
    # PostgreSQL settles on a plan during a statement's first runs.
    for _ in range(4):
        assert costly(2 * LARGEST_WINDOW) == {}
