"""Reporters, and the joining of their reports into batches."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import runwatch
from runwatch import Policy, Spec
from runwatch._worker import report_sender
from runwatch.v1.update_pb2 import Update
from tests.client.counts import calls
from tests.support.servers import eventually

DIGEST = "ab" * 32


def test_a_run_is_reported_to_its_end(rw):
    reporter = rw.reporter(rw.create_run(id="a").id)
    outcome = reporter.start()
    assert (outcome.state, outcome.cancel_requested) == ("running", False)
    assert outcome.revision == rw.get("a").revision
    reporter.progress(3, 10, "thumbnails")
    progress = rw.get("a").progress
    assert (progress.current, progress.total, progress.message) == (3, 10, "thumbnails")
    reporter.artifact("log", "s3://b/log", mime_type="text/plain", size_bytes=2**40, sha256=DIGEST)
    reporter.spend("0.40", key="draft")
    reporter.spend(Decimal("0.40"), key="draft")
    reporter.save_checkpoint({"step": 1})
    assert reporter.request_approval("wire", "Pay?", timeout=60).state == "awaiting_approval"
    rw.approve("a", key="wire")
    assert reporter.succeed({"paid": True}).state == "succeeded"
    run = rw.get("a")
    assert (run.result, run.cost_usd) == ({"paid": True}, Decimal("0.4"))
    assert [(link.name, link.size_bytes) for link in run.artifacts] == [("log", 2**40)]


def test_a_job_is_reported_to_its_end(rw):
    reporter, now = rw.reporter(rw.create_job(id="a").id), datetime.now(UTC)
    reporter.requeue("no_capacity", after=now + timedelta(minutes=1))
    job = rw.get("a")
    assert (job.queue_reason, job.next_attempt_at) == ("no_capacity", now + timedelta(minutes=1))
    assert reporter.launch().state == "starting"
    reporter.machine_up("a100", cost_per_hour="3", at=now - timedelta(hours=2))
    reporter.machine_down(at=now - timedelta(hours=1))
    assert reporter.exit(3).state == "failed"
    job = rw.get("a")
    assert (job.job.exit_code, job.cost_usd, job.job.machines[0].name) == (3, 3, "a100")


def test_failing_retrying_and_reporting_on_an_old_attempt(rw):
    rw.create_run(id="a", policy=Policy(max_attempts=2))
    first = rw.reporter("a", attempt=1)
    assert first.fail("busy", OSError("\udcff"), retryable=True, next_action="w").state == "queued"
    with pytest.raises(runwatch.WrongState):
        first.succeed()
    assert rw.get("a").attempts[0].failure.message == r"\udcff"


def test_a_report_tells_of_a_cancel(rw):
    reporter = rw.reporter(rw.create_run(id="a").id)
    reporter.start()
    rw.cancel("a")
    assert reporter.progress(1).cancel_requested
    assert reporter.cancelled().state == "cancelled"


def test_force_reports_on_anothers_claim(rw, other):
    rw.create_job(id="a")
    other.claim().detach()
    with pytest.raises(runwatch.ClaimRequired):
        rw.reporter("a").fail("preempted")
    assert rw.reporter("a", attempt=1, force=True).fail("preempted").state == "failed"


def test_several_updates_are_one_event(rw):
    rw.reporter(rw.create_run(id="a").id).report(Update(start={}), Update(succeed={}))
    assert [event.operation.state for event in rw.events("a")] == ["queued", "succeeded"]


def test_duplicate_and_late_webhooks_are_harmless(rw):
    reporter = rw.reporter(rw.create_generation(id="a", image_count=3, points_per_image=2).id)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    for _ in range(2):
        reporter.image(2, "https://cdn.example/2", sha256=DIGEST, points=1, expires_at=tomorrow)
        reporter.failed_image(1, "nsfw")
        reporter.image(0)
        reporter.progress(1, 3)
    reporter.renew_link(2, "https://cdn.example/new", link_expires_at=tomorrow)
    task = rw.get("a").generation
    assert (task.delivery_status, task.settlement.net_charged_points) == ("partial", 3)
    image = task.images[0]
    assert (image.url, image.sha256) == ("https://cdn.example/new", DIGEST)
    assert image.expires_at == image.link_expires_at == tomorrow


@pytest.mark.slow
def test_concurrent_reports_share_calls_and_each_gets_its_own_answer(rw, server):
    made = rw.create_batch([Spec.run()] * 30 + [Spec.job()])

    def succeed(id):
        try:
            return rw.reporter(id).succeed(id).revision
        except runwatch.CallError as refusal:
            return type(refusal), refusal.field

    alone = [succeed("missing"), succeed(made[-1])]
    before = calls(server)
    with ThreadPoolExecutor(32) as threads:
        # Freezing makes the reports concurrent however slowly the threads start.
        server.freeze()
        try:
            answers = threads.map(succeed, ["missing", *made])
            eventually(lambda: sum(map(len, report_sender.reports._queues.values())) == 32)
        finally:
            server.thaw()
    missing, *revisions, job = answers
    assert 1 <= (calls(server) - before).total() < 16
    assert [missing, job] == alone
    assert (missing[0], job[0]) == (runwatch.NotFound, runwatch.InvalidField)
    assert [(run.result, run.revision) for run in map(rw.get, made[:-1])] == list(
        zip(made[:-1], revisions, strict=True)
    )


@pytest.mark.slow
async def test_batches_are_cut_by_count_and_bytes_and_a_huge_report_fails_alone(server, workspace):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        made = await rw.create_batch([Spec.run()] * 1100)
        results = [1] * 1093 + ["x" * 900_000] * 6 + ["x" * 5_000_000]
        before = calls(server)
        *outcomes, huge = await asyncio.gather(
            *(rw.reporter(id).succeed(result) for id, result in zip(made, results, strict=True)),
            return_exceptions=True,
        )
    assert {outcome.state for outcome in outcomes} == {"succeeded"}
    assert isinstance(huge, runwatch.LimitExceeded)
    assert calls(server) - before == {"BatchReport": 4}


@pytest.mark.parametrize("steps", [1, 2, 5])
async def test_a_report_outlasts_the_cancelling_of_every_other_task(server, workspace, steps):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        reporter = rw.reporter((await rw.create_run()).id)
        ours = asyncio.all_tasks()
        doomed = asyncio.create_task(reporter.progress(1))
        for _ in range(steps):
            await asyncio.sleep(0)
        for task in asyncio.all_tasks() - ours:
            task.cancel()
        async with asyncio.timeout(30):
            assert (await reporter.fail("interrupted")).state == "failed"
        assert doomed.done()
