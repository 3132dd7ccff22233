"""Transactions for tests that run writes directly, with no writer thread."""

import time

from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server.common.access import SERVER
from runwatch_server.common.selection import Key
from runwatch_server.features.registry import PARTS
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.writes.create import CreateMany, ValidatedSpec
from runwatch_server.kernel.writes.report import ApplyReports, ValidatedReport
from runwatch_server.rpc.validation.reports import check_report

_ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
    WHERE relnamespace = 'public'::regnamespace
"""


def begin(session, *writes, cache=None):
    """Locks the counter, and reads ahead for the writes."""

    def lock(prefetch):
        stored = session.lock_counter(prefetch).counter
        return stored, stored._replace(alive_at=max(stored.alive_at, time.time_ns() // 1000))

    return Transaction(session, lock, PARTS, writes, cache=cache)


def follow(session, counter, *writes, cache=None):
    """A further Transaction inside the session's open one, which sees `counter`."""

    def lock(prefetch):
        prefetch()
        return counter, counter

    return Transaction(session, lock, PARTS, writes, cache=cache)


def run(session, write, cache=None):
    """Runs one write in a transaction of its own."""
    tx = begin(session, write, cache=cache)
    result = write.run(tx)
    tx.flush()
    session.commit()
    return result


def steps(session, work):
    """Counts SQLite's steps, or the rows and index entries that PostgreSQL reads, in `work(tx)`.

    It is rolled back, and run twice, since newer SQLite counts preparing a statement too.
    """
    for _ in range(2):
        tx, taken = begin(session), []
        if session.dialect.name == "sqlite":
            driver = session.connection.connection
            driver.set_progress_handler(lambda taken=taken: taken.append(1), 1)
            work(tx)
            driver.set_progress_handler(None, 1)
            count = len(taken)
        else:
            before = session.send(_ROWS_READ).scalar
            work(tx)
            count = session.send(_ROWS_READ).scalar - before
        session.rollback()
    return count


def create_many(session, scope, specs):
    for start in range(0, len(specs), 1000):
        validated = [
            ValidatedSpec(OperationSpec(**spec), b"digest", "")
            for spec in specs[start : start + 1000]
        ]
        run(session, CreateMany(scope, validated, SERVER, None))


def report(scope, id, *updates):
    request = ReportRequest(updates=updates)
    check_report(request)
    return ValidatedReport(Key(*scope, id), request, None)


def report_many(session, reports):
    while reports:
        outcomes = run(session, ApplyReports(reports[:1000], SERVER, begun=False)).outcomes
        assert not any(outcome.code for outcome in outcomes), outcomes
        reports = reports[len(outcomes) :]
