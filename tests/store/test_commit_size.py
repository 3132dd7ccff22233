"""What a commit takes on is bounded, however small the requests that ask for it."""

import asyncio
import contextvars
import gc
import threading
import time
import weakref
from dataclasses import replace

import pytest

from runwatch.shared.errors import NotFound, Overloaded
from runwatch.v1.event_pb2 import CAUSE_CANCEL, CAUSE_TIMER
from runwatch.v1.operation_pb2 import STATE_QUEUED
from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER
from runwatch_server.common.bounds import MIB
from runwatch_server.common.selection import Key, Owner, Scope, Selection
from runwatch_server.features.registry import PARTS
from runwatch_server.kernel.fair_queue import current_workspace, sheddable
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.records import operations
from runwatch_server.kernel.write import Write
from runwatch_server.kernel.writer import Writer
from runwatch_server.kernel.writes.claim import ClaimNext, ClaimTerms, LeaseTerms, Outcome
from runwatch_server.kernel.writes.control import ApplyCommand, cancel_slice
from runwatch_server.kernel.writes.create import CreateMany, CreateOne, ValidatedSpec
from runwatch_server.kernel.writes.heartbeat import RenewLeases
from runwatch_server.kernel.writes.maintenance import FireTimers, ForgetOperations
from runwatch_server.kernel.writes.report import ApplyReport, ApplyReports, ValidatedReport

pytestmark = pytest.mark.slow

HOME = Scope("w", "e")
GROUP = Owner("g", *HOME)
LARGE = {"run": {"approval": {"key": "k", "prompt": "x" * 900_000}}}
COUNT = 16


class Step(Write):
    def __init__(self, step):
        self._step = step

    def run(self, tx):
        return self._step(tx)


class Bench:
    def __init__(self, database, max_queue=100_000):
        self.commits = []
        self.writer = Writer(database, PARTS, max_queue, self.commits.append)

    def submit(self, write, *, first=True):
        """Submits it as a call's first write, or as a later one."""
        current_workspace.set(current_workspace.get() or "w")
        sheddable.set(first)
        return self.writer.submit(write, 0)

    async def create(self, count, **spec):
        specs = [OperationSpec(id=f"op{n}", group_id="g", **spec) for n in range(count)]
        orders = [ValidatedSpec(spec, b"", "") for spec in specs]
        await self.submit(CreateMany(HOME, orders, SERVER, None))
        self.commits.clear()

    async def together(self, writes, later=()):
        """Submits them while the writer is held up. Those in `later` continue their calls."""
        held, queued = threading.Event(), threading.Event()
        holding = self.submit(Step(lambda tx: (held.set(), queued.wait(60))))
        await asyncio.to_thread(held.wait, 60)
        futures = []
        for write in writes:
            try:
                futures.append(self.submit(write, first=write not in later))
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
    return ValidatedReport(Key(*HOME, id), request, request_id)


@pytest.mark.parametrize("operations", [1, COUNT])
async def test_reports_on_large_operations_keep_their_order_over_several_commits(bench, operations):
    await bench.create(operations, **LARGE)
    answers = await bench.together(
        ApplyReport(progress(f"op{n % operations}", n + 1), SERVER) for n in range(COUNT)
    )
    assert [(one.operation.progress.current, one.operation.revision) for one in answers] == [
        (n + 1, operations + n + 1) for n in range(COUNT)
    ]
    assert len(bench.causes()) == COUNT


async def test_a_group_of_large_operations_is_cancelled_over_several_commits(bench):
    await bench.create(COUNT, **LARGE)
    position = 0
    while position is not None:
        chunk = cancel_slice(GROUP, position, COUNT, lifecycle.Cancel())
        position = await bench.submit(chunk)
    assert bench.causes() == [CAUSE_CANCEL] * COUNT


async def test_the_timers_of_large_operations_fire_over_several_commits(bench):
    await bench.create(COUNT, policy={"timeout": {"nanos": 1000}}, **LARGE)
    while await bench.submit(FireTimers()) == 0:
        pass
    assert bench.causes() == [CAUSE_TIMER] * COUNT


async def test_a_large_operation_that_is_forgotten_is_gone_for_the_rest_of_the_commit(bench):
    await bench.create(1, **LARGE)
    cancel = ApplyCommand(Key(*HOME, "op0"), lifecycle.Cancel())
    await bench.submit(cancel)
    forgot, answer = await bench.together([ForgetOperations(0), cancel])
    assert forgot is True
    assert isinstance(answer, NotFound)


@pytest.mark.parametrize("bench", [(1,)], indirect=True)
async def test_a_call_that_has_changed_something_is_not_shed(bench):
    await bench.create(2)
    later = [
        cancel_slice(GROUP, 1, 2, lifecycle.Cancel()),
        ApplyReports([progress("op0", 1)], SERVER, begun=True),
    ]
    first = [Step(lambda tx: None), cancel_slice(GROUP, 0, 2, lifecycle.Cancel())]
    _, new, group, reports = await bench.together([*first, *later], later)
    assert isinstance(new, Overloaded)
    assert group is None
    assert reports.outcomes[0].revision == 4


async def test_the_rests_of_many_batches_do_not_outgrow_a_statements_parameters(bench):
    """PostgreSQL takes 65,535, and a commit looks all its request ids up at once."""
    await bench.create(1)
    reports = [progress("op0", 1, RequestId(b"%d" % n, b"")) for n in range(999)]
    await bench.submit(ApplyReports(reports, SERVER, begun=False))
    rest = [report._replace(request_id=reports[0].request_id) for report in reports]
    answers = await bench.together([ApplyReports(rest, SERVER, begun=True)] * 66)
    assert [len(answer.outcomes) for answer in answers] == [999] * 66


async def test_a_heartbeat_neither_reads_nor_rewrites_the_records(bench, monkeypatch):
    tokens = []
    for number in range(COUNT):
        spec = OperationSpec(
            id=f"op{number}",
            generation={"lineage": {"parent_id": "x" * 900_000}, "points_per_image": "0"},
        )
        lease = LeaseTerms("", 3600 * 10**6)
        created = await bench.submit(
            CreateOne(HOME, ValidatedSpec(spec, b"d", ""), lease, SERVER, None)
        )
        assert created.claim_token
        tokens.append((created.claim_token, Key(*HOME, spec.id)))
    monkeypatch.setattr(operations, "parse_record", None)
    assert not (await bench.submit(RenewLeases(tokens))).lost_tokens
    monkeypatch.undo()
    shown = await bench.submit(Step(lambda tx: tx.view(tx.get(tokens[-1][1]))))
    assert shown.holder.last_heard_at.ToNanoseconds() > created.operation.created_at.ToNanoseconds()


async def test_a_heartbeat_calls_no_claim_lost_whose_loss_is_not_committed(bench):
    tokens = []
    for number in range(COUNT):
        spec = OperationSpec(id=f"op{number}", generation={"points_per_image": "0"})
        spec.generation.lineage.parent_id = "x" * 900_000
        write = CreateOne(HOME, ValidatedSpec(spec, b"d", ""), LeaseTerms("", 1), SERVER, None)
        tokens.append(((await bench.submit(write)).claim_token, Key(*HOME, spec.id)))
    bench.commits.clear()
    lost = (await bench.submit(first := RenewLeases(tokens))).lost_tokens
    assert len(lost) == len(bench.causes()) == COUNT - len(first.undecided) < COUNT
    lost.extend((await bench.submit(RenewLeases(first.undecided))).lost_tokens)
    assert lost == [token for token, _ in tokens]


async def test_a_claim_does_not_end_all_the_queued_work_whose_time_ran_out(bench):
    await bench.create(1000, policy={"timeout": {"nanos": 1000}})
    queued = replace(Selection.of_group(HOME, "g"), states=frozenset({STATE_QUEUED}))
    claimed = await bench.submit(ClaimNext(ClaimTerms(queued, LeaseTerms("", 1))))
    assert claimed.outcome is Outcome.SEARCH
    assert len(bench.causes()) < 100


async def test_a_transaction_is_freed_without_the_garbage_collector(bench):
    await bench.create(1)
    seen = []

    def crash(tx):
        seen.append(weakref.ref(tx))
        tx.get(Key(*HOME, "op0"))
        tx.session.send("SELECT * FROM missing").rows  # noqa: B018

    gc.disable()
    try:
        await bench.together([Step(lambda tx: seen.append(weakref.ref(tx))), Step(crash)])
        await bench.submit(Step(lambda tx: None))
        assert [alive() for alive in seen] == [None] * len(seen)
    finally:
        gc.enable()


@pytest.mark.parametrize("bench", [(4000,)], indirect=True)
async def test_a_quiet_workspace_is_neither_shed_nor_kept_behind_a_busy_one(bench):
    order = []

    def writes():
        for workspace in ["busy"] * 6 + ["quiet"]:
            current_workspace.set(workspace)
            step = Step(lambda tx, workspace=workspace: order.append(workspace))
            step.keys = [Key(*HOME, "none")] * 1000
            yield step

    answers = await bench.together(writes())
    assert [isinstance(answer, Overloaded) for answer in answers[3:]] == [False, True, True, False]
    assert order == ["busy", "quiet", "busy", "busy", "busy"]


@pytest.mark.parametrize("bench", [(100,)], indirect=True)
async def test_the_servers_own_writes_get_no_caller_refused(bench):
    """Each webhook's sender has one such write, and a server may have thousands."""
    own = [Step(lambda tx: None) for _ in range(500)]
    calls = [Step(lambda tx: "served") for _ in range(50)]

    def writes():
        for write in own:
            contextvars.Context().run(bench.writer.submit, write, 0)
        yield from calls

    assert await bench.together(writes()) == ["served"] * 50


async def test_retention_that_is_behind_gets_more_of_the_writer_than_callers_do(bench):
    spent = {"callers": 0.0, "retention": 0.0}

    def work(who, seconds):
        began = time.monotonic()
        time.sleep(seconds)
        spent[who] += time.monotonic() - began
        return True

    calls = [Step(lambda tx: work("callers", 0.04)) for _ in range(8)]
    for call in calls:
        call.keys = [Key(*HOME, "none")] * 1000
    retention = bench.writer.submit(Step(lambda tx: work("retention", 0.02)), 0, repeats=True)
    await asyncio.gather(*map(bench.submit, calls))
    assert not retention.done()
    retention.cancel()
    assert spent["retention"] > spent["callers"]
