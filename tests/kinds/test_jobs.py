from datetime import UTC, datetime
from decimal import Decimal

import pytest

from runwatch.shared.errors import ClaimLost, ClaimRequired, WrongState
from runwatch.v1.operation_pb2 import QUEUE_REASON_RETRY, QueueReason
from tests.kinds.calls import between, claim, ended, history, seconds, state
from tests.lifecycle import work as w

TWO_ATTEMPTS = {"max_attempts": 2, "retry_delay": seconds(0)}
NOON = datetime(2020, 1, 1, 12, tzinfo=UTC)


def machine(rate, start, end):
    return w.up(rate, at=NOON + seconds(start)), {"machine_down": {"at": NOON + seconds(end)}}


def test_a_job_goes_from_queued_through_starting_and_running_to_its_exit(api):
    api.create("j", job={})
    for update in (w.LAUNCH, w.up("1"), w.START, w.exit_with(0)):
        api.report("j", update)
    states = [state(event.operation) for event in history(api, "j")]
    assert states == ["queued", "starting", "starting", "running", "succeeded"]


def test_a_queued_job_says_why_it_waits_and_cannot_be_claimed_before_its_time(api):
    api.create("j", job={})
    later = datetime(2100, 1, 1, tzinfo=UTC)
    for name in ("NO_CAPACITY", "BUDGET", "MAX_PARALLEL", "VOLUME_BUSY"):
        reason = QueueReason.Value(f"QUEUE_REASON_{name}")
        api.report("j", {"requeue": {"reason": reason, "next_attempt_at": later}})
        job = api.get("j")
        assert (job.queue_reason, job.next_attempt_at.ToDatetime(UTC)) == (reason, later)
        assert not api.Claim().claim_token
    api.report("j", w.REQUEUE)
    job = claim(api, "j").operation
    assert (state(job), job.queue_reason, job.attempt) == ("starting", 0, 1)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (w.exit_with(0), ("succeeded", 0, "")),
        (w.exit_with(137), ("failed", 137, "exit_code")),
        (w.RETRY, ("failed", None, "flaky")),
        (w.CANCELLED, ("cancelled", None, "")),
    ],
)
def test_an_exit_code_of_zero_is_distinct_from_none(api, ending, expected):
    api.create("j", job={})
    api.report("j", w.START, ending)
    job = api.get("j")
    code = job.job.exit_code if job.job.HasField("exit_code") else None
    assert (state(job), code, job.failure.code) == expected


def test_ninety_minutes_at_two_dollars_and_twenty_at_three_sixty(api):
    api.create("j", job={}, policy=TWO_ATTEMPTS)
    api.report("j", *machine("2.00", 0, 90 * 60), w.RETRY)
    api.report("j", *machine("3.60", 100 * 60, 120 * 60), w.exit_with(0))
    job = api.get("j")
    assert (job.cost_usd, job.job.cost_per_hour) == ("4.200000", "3.600000")
    assert [attempt.cost_usd for attempt in job.attempts] == ["3.000000", "1.200000"]


def test_three_seconds_at_fifty_cents(api):
    api.create("j", job={})
    assert api.report("j", *machine("0.50", 0, 3), w.exit_with(0)).cost_usd == "0.000417"


def test_cost_includes_set_up_grows_in_every_read_and_is_final_at_the_end(api):
    api.create("j", job={}, group_id="g")
    revision = api.report("j", w.up("3600")).revision
    reads = [
        lambda: api.get("j").cost_usd,
        lambda: api.list()[0].cost_usd,
        lambda: api.GetGroup(group_id="g").group.cost_usd,
    ]
    costs = [Decimal(read()) for read in reads * 2]
    assert costs == sorted(set(costs))
    assert (state(api.get("j")), api.get("j").revision) == ("starting", revision)

    job = api.report("j", w.START, w.exit_with(0))
    uptime = between(job.job.machines[0].up_at, job.ended_at)
    assert job.cost_usd == f"{uptime.seconds}.{uptime.microseconds:06}"
    assert {read() for read in reads} == {job.cost_usd}


def test_a_scheduler_reports_a_preempted_machine_with_force(api):
    api.create("j", job={}, policy=TWO_ATTEMPTS)
    token = claim(api, "j").claim_token
    api.report("j", w.up("2", at=NOON), w.START, claim_token=token)
    preempted = {"fail": {"code": "preempted", "retryable": True}}
    news = {"machine_down": {"at": NOON + seconds(1800)}}, preempted
    with pytest.raises(ClaimRequired):
        api.report("j", *news)

    job = api.report("j", *news, force=True, attempt=1)
    assert (state(job), job.attempt, job.queue_reason) == ("queued", 2, QUEUE_REASON_RETRY)
    assert job.cost_usd == "1.000000"
    with pytest.raises(ClaimLost):
        api.report("j", w.exit_with(0), claim_token=token)
    claim(api, "j")
    with pytest.raises(WrongState):
        api.report("j", *news, force=True, attempt=1)

    job = api.report("j", preempted, force=True, attempt=2)
    assert (state(job), job.failure.code) == ("failed", "preempted")
    assert not job.job.HasField("exit_code")


def test_a_retry_can_be_claimed_once_its_delay_is_over(api):
    api.create("j", job={}, policy={"max_attempts": 2, "retry_delay": seconds(0.1)})
    queued = api.report("j", w.START, w.RETRY)
    assert between(queued.state_changed_at, queued.next_attempt_at) == seconds(0.1)
    retried = claim(api, "j").operation
    assert between(queued.next_attempt_at, retried.attempts[1].started_at) >= seconds(0)


def test_a_cancelled_job_runs_until_its_worker_confirms_and_is_not_retried(api):
    api.create("j", job={}, policy=TWO_ATTEMPTS)
    token = claim(api, "j").claim_token
    assert state(api.Cancel(id="j").operation) == "starting"
    assert api.Heartbeat(claim_tokens=[token]).cancel_requested_tokens == [token]
    api.report("j", w.RETRY, claim_token=token)
    job = ended(api, "j")
    assert (state(job), job.attempt) == ("cancelled", 1)
