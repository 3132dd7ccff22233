"""The real write path on a real database, with a clock that the test moves."""

from runwatch._errors import CallError
from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server import lifecycle
from runwatch_server.digests import digest
from runwatch_server.rpc.checks.reports import check_report
from runwatch_server.rpc.checks.specs import check_spec
from runwatch_server.selection import Key, Scope
from runwatch_server.store import ledger, queries
from runwatch_server.store.batch import Batch
from runwatch_server.store.writes import claiming, creating, reporting
from tests.lifecycle.work import BEGINNING

SCOPE = Scope("w", "e")


def key(id):
    return Key(*SCOPE, id)


def creating_write(fields, lease=None):
    spec = OperationSpec(**fields)
    check_spec(spec, "spec")
    order = creating.Order(spec, digest(spec), "spec")
    return creating.Create(SCOPE, order, lease and claiming.Lease("worker", lease), "", None)


def reporting_write(id, **fields):
    request = ReportRequest(**fields)
    check_report(request)
    return reporting.Report(reporting.Checked(key(id), request, None), "")


class ClockedStore:
    """Its batches share one transaction, which `close` rolls back."""

    def __init__(self, database):
        self.now = BEGINNING
        self._connection = database.engine.connect()
        self._counter, _ = database.lock_counter(self._connection)

    def run(self, write, *, after_outage=False):
        """Gives the answer or the refusal, and the events."""
        counter = self._counter._replace(alive_at=0 if after_outage else self.now)
        batch = Batch(self._connection, counter, self.now, write.request_ids)
        try:
            answer = write.run(batch)
        except CallError as refusal:
            answer = refusal
        commit = batch.flush()
        self._counter = counter._replace(
            revision=commit.head, outage_ended_at=batch.outage_ended_at
        )
        return answer, [logged.event for logged in commit.events]

    def get(self, id):
        _, record, _ = queries.read_operation(self._connection, key(id))
        return lifecycle.view(record, self.now)

    def balance(self):
        return ledger.read_balance(self._connection, SCOPE).to_message()

    def close(self):
        self._connection.rollback()
        self._connection.close()
