"""The real write path on a real database, with a clock that the test moves."""

from runwatch.shared.errors import CallError
from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER
from runwatch_server.common.digests import digest
from runwatch_server.common.selection import Key, Scope
from runwatch_server.common.times import Now
from runwatch_server.features.credits import balances
from runwatch_server.features.credits.balances import AccountKey
from runwatch_server.features.limits.part import Limits
from runwatch_server.features.registry import PARTS
from runwatch_server.kernel import clock_steps
from runwatch_server.kernel.queue.candidates import QueueSearch
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.cache import Cache
from runwatch_server.kernel.write import Postponed
from runwatch_server.kernel.writes.claim import ClaimNext, LeaseTerms, Outcome
from runwatch_server.kernel.writes.create import CreateOne, ValidatedSpec
from runwatch_server.kernel.writes.report import ApplyReport, ValidatedReport
from runwatch_server.rpc.validation.reports import check_report
from runwatch_server.rpc.validation.specs import check_spec
from tests.lifecycle.work import BEGINNING
from tests.store.transactions import follow

SCOPE = Scope("w", "e")


def key(id):
    return Key(*SCOPE, id)


def creating_write(fields, lease=None):
    spec = OperationSpec(**fields)
    check_spec(spec, "spec")
    order = ValidatedSpec(spec, digest(spec), "spec")
    return CreateOne(SCOPE, order, lease and LeaseTerms("worker", lease), SERVER, None)


def reporting_write(id, **fields):
    request = ReportRequest(**fields)
    check_report(request)
    return ApplyReport(ValidatedReport(key(id), request, None), SERVER)


def claim_next(store, terms, run):
    """Claims as the server does, with a reader's search if need be. `run` answers each write."""
    candidates = None
    while (result := run(ClaimNext(terms, candidates))).outcome in (Outcome.SEARCH, Outcome.REPEAT):
        if terms.selection.ids is None:
            search = QueueSearch(terms.selection, Limits, store.now, terms.count)
            while not store.read(search.step):
                pass
            if not (candidates := search.candidates) and result.outcome is Outcome.SEARCH:
                break
    return result.claims


class ClockedStore:
    """Its batches share one transaction, which `close` rolls back."""

    def __init__(self, database):
        self.now = BEGINNING
        self.log = []
        self._session = database.session(database.engine.connect())
        self._counter = self._session.lock_counter().counter
        self._cache, self._writes = Cache(), 0

    def run(self, write, *, after_outage=False):
        """Gives the answer or the refusal, and the events."""
        if after_outage:
            self._counter = self._counter._replace(outage_ended_at=self.now)
        # Some writes find their rows in the cache, and others have to read them.
        self._writes += 1
        if self._writes % 5 == 0:
            self._cache = Cache()
        counter = self._counter._replace(alive_at=self.now)
        tx = follow(self._session, counter, write, cache=self._cache)
        try:
            answer = write.run(tx)
        except CallError as refusal:
            answer = refusal
        except Postponed:
            answer = Postponed
        commit = tx.flush()
        self._counter = self._counter._replace(
            revision=commit.head.revision,
            compacted=commit.head.floor,
            webhooks=tx.counter.webhooks,
            outbox=tx.counter.outbox,
            stamp=tx.counter.stamp,
        )
        self.log += commit.events
        events = [logged.event for logged in commit.events]
        if answer is Postponed:
            answer, later = self.run(write)
            events += later
        return answer, events

    def step_clock(self, length):
        """Steps the wall clock forward, a microsecond from now."""
        self.now += 1
        offset = self._counter.clock_offset - length
        self._counter = self._counter._replace(stepped_at=self.now, clock_offset=offset)
        clock_steps.add_step(self._session, self._counter.step)

    @property
    def clock(self):
        return Now(self.now, self._counter.step)

    @property
    def floor(self):
        return self._counter.compacted

    def read(self, query, *arguments):
        return query(self._session, *arguments)

    def get(self, id):
        record, _ = queries.read_operation(self._session, key(id))
        return lifecycle.view(record, *self.clock)

    def get_whole(self, id):
        """With what only other rows know: its tree's totals, and what blocks it."""
        record, _ = queries.read_operation(self._session, key(id))
        return PARTS.gatekeeper.view_all(self._session, [record], self.clock)[0]

    def balance(self, account=""):
        return balances.read_balance(self._session, AccountKey(*SCOPE, account)).to_message()

    def close(self):
        self._session.close()
