"""What a commit takes on is bounded, however small the requests that ask for it."""

import asyncio
import threading

import pytest

from runwatch._errors import NotFound, Overloaded
from runwatch.v1.event_pb2 import CAUSE_CANCEL, CAUSE_TIMER
from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server import lifecycle
from runwatch_server.limits import MIB
from runwatch_server.selection import Key, Scope, Selection
from runwatch_server.store.repeats import RequestId
from runwatch_server.store.writer import Write, Writer
from runwatch_server.store.writes import creating, reporting, steering, upkeep

pytestmark = pytest.mark.slow

HOME = Scope("w", "e")
GROUP = Selection.of_group(HOME, "g")
LARGE = {"run": {"approval": {"key": "k", "prompt": "x" * 900_000}}}
COUNT = 16


class Step(Write):
    def __init__(self, step):
        self._step = step

    def run(self, batch):
        return self._step(batch)


class Bench:
    def __init__(self, database, max_queue=100_000):
        self.commits = []
        self.writer = Writer(database, max_queue, self.commits.append)

    def submit(self, write):
        return self.writer.submit(write, 0)

    async def create(self, count, **spec):
        specs = [OperationSpec(id=f"op{n}", group_id="g", **spec) for n in range(count)]
        orders = [creating.Order(spec, b"", "") for spec in specs]
        await self.submit(creating.BatchCreate(HOME, orders, "", None))
        self.commits.clear()

    async def together(self, writes):
        """Submits them while the writer is held up."""
        held, queued = threading.Event(), threading.Event()
        holding = self.submit(Step(lambda batch: (held.set(), queued.wait(60))))
        await asyncio.to_thread(held.wait, 60)
        futures = []
        for write in writes:
            try:
                futures.append(self.submit(write))
            except Overloaded as refusal:
                futures.append(asyncio.sleep(0, refusal))
        queued.set()
        await holding
        return await asyncio.gather(*futures, return_exceptions=True)

    def causes(self):
        """Of all events, which must have come in commits of bounded size."""
        assert max(sum(len(e.body) for e in commit.events) for commit in self.commits) < 9 * MIB
        return [logged.event.cause for commit in self.commits for logged in commit.events]


@pytest.fixture
async def bench(database, request):
    made = Bench(database, *getattr(request, "param", ()))
    yield made
    made.writer.close(60)


def progress(id, current, request_id=None):
    request = ReportRequest(updates=[{"progress": {"current": current}}])
    return reporting.Checked(Key(*HOME, id), request, request_id)


@pytest.mark.parametrize("operations", [1, COUNT])
async def test_reports_on_large_operations_keep_their_order_over_several_commits(bench, operations):
    await bench.create(operations, **LARGE)
    answers = await bench.together(
        reporting.Report(progress(f"op{n % operations}", n + 1), "") for n in range(COUNT)
    )
    assert [(answer.progress.current, answer.revision) for answer in answers] == [
        (n + 1, operations + n + 1) for n in range(COUNT)
    ]
    assert len(bench.causes()) == COUNT


async def test_a_group_of_large_operations_is_cancelled_over_several_commits(bench):
    await bench.create(COUNT, **LARGE)
    position = 0
    while position is not None:
        chunk = steering.CancelChunk(GROUP, position, COUNT, lifecycle.Cancel())
        position = await bench.submit(chunk)
    assert bench.causes() == [CAUSE_CANCEL] * COUNT


async def test_the_timers_of_large_operations_fire_over_several_commits(bench):
    await bench.create(COUNT, policy={"timeout": {"nanos": 1000}}, **LARGE)
    while await bench.submit(upkeep.FireTimers()):
        pass
    assert bench.causes() == [CAUSE_TIMER] * COUNT


async def test_a_large_operation_that_is_forgotten_is_gone_for_the_rest_of_the_commit(bench):
    await bench.create(1, **LARGE)
    cancel = steering.Steer(Key(*HOME, "op0"), lifecycle.Cancel())
    await bench.submit(cancel)
    forgot, answer = await bench.together([upkeep.ForgetOperations(0), cancel])
    assert forgot is True
    assert isinstance(answer, NotFound)


@pytest.mark.parametrize("bench", [(1,)], indirect=True)
async def test_a_call_that_has_changed_something_is_not_shed(bench):
    await bench.create(2)
    _, new, group, reports = await bench.together(
        [
            Step(lambda batch: None),
            steering.CancelChunk(GROUP, 0, 2, lifecycle.Cancel()),
            steering.CancelChunk(GROUP, 1, 2, lifecycle.Cancel()),
            reporting.BatchReport([progress("op0", 1)], "", begun=True),
        ]
    )
    assert isinstance(new, Overloaded)
    assert group is None
    assert reports.outcomes[0].revision == 4


async def test_the_rests_of_many_batches_do_not_outgrow_a_statements_parameters(bench):
    """PostgreSQL takes 65,535, and a commit looks all its request ids up at once."""
    await bench.create(1)
    reports = [progress("op0", 1, RequestId(b"%d" % n, b"")) for n in range(999)]
    await bench.submit(reporting.BatchReport(reports, "", begun=False))
    rest = [report._replace(request_id=reports[0].request_id) for report in reports]
    answers = await bench.together([reporting.BatchReport(rest, "", begun=True)] * 66)
    assert [len(answer.outcomes) for answer in answers] == [999] * 66
