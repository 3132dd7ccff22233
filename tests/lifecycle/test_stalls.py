"""What counts as activity, and what becomes of an attempt that has none."""

import pytest

from runwatch.shared.errors import ClaimLost, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch_server import lifecycle
from runwatch_server.lifecycle import activity, states
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, moment


def stalled(kind="run", **policy):
    """Its first attempt stalled just now, at the second 10, and winds down until the second 40."""
    return Work(kind, stall_timeout=10, max_attempts=3, **policy).claim().wait(10)


@pytest.mark.parametrize(
    ("act", "second"),
    [
        (lambda work: work.report(w.PROGRESS), 4),
        (lambda work: work.report(w.START), 4),
        (lambda work: work.apply(lifecycle.NoteOutput()), 4),
        (lambda work: work.heartbeat(), 0),
        (lambda work: work.report(w.DOWN, force=True, attempt=1), 0),
        (lambda work: work.report(w.spend("1"), token=work.tokens[0]), 0),
    ],
)
def test_only_the_holders_reports_and_output_count(act, second):
    work = Work("job", stall_timeout=10).claim().report(w.REQUEUE).claim().report(w.START)
    assert act(work.wait(4)).op.last_active_at == moment(second)
    op = work.wait(60).op
    assert (work.state, op.failure.code, op.failure.retryable) == ("failed", "stalled", True)
    assert (op.ended_at, op.HasField("last_active_at")) == (moment(second + 10), False)


def test_a_relays_repeated_report_counts_and_makes_no_event():
    work = Work(stall_timeout=10, max_attempts=2).report(w.PROGRESS).wait(9).report(w.PROGRESS)
    assert len(work.events) == 2
    assert work.wait(10).op.attempts[0].ended_at == moment(19)
    assert (work.state, states.is_active(work.record)) == ("queued", False)


def test_an_attempt_of_an_earlier_release_gets_no_such_time():
    work = Work().claim()
    work.record.operation.ClearField("last_active_at")
    assert not activity.is_worth_noting(work.record, work.wait(5).now)
    assert not work.report(w.PROGRESS).op.HasField("last_active_at")


def test_output_rewrites_the_record_once_a_second_unless_a_stall_depends_on_it():
    plain, timed = Work().claim().wait(0.9), Work(stall_timeout=10).claim().wait(0.001)
    assert not activity.is_worth_noting(plain.record, plain.now)
    assert activity.is_worth_noting(plain.record, plain.wait(0.1).now)
    assert activity.is_worth_noting(timed.record, timed.now)


def test_a_job_whose_machine_never_comes_up_stalls_and_is_told_so():
    op = Work("job", stall_timeout=90.5).claim().report(w.up("3600")).wait(600).op
    assert op.failure.message == (
        "The attempt had no report and no output for 90.5 s, while it was still starting."
    )
    assert op.cost_usd == "90.500000"
    at_work = Work("job", stall_timeout=90).claim().report(w.PROGRESS).wait(600).op
    assert at_work.failure.message == "The attempt had no report and no output for 90 s."


def test_the_queue_an_approval_and_a_cancels_grace_are_no_stall():
    work = Work(stall_timeout=10).wait(100).claim().report(w.ask()).wait(100).approve().heartbeat()
    assert work.wait(9).cancel().wait(29).report(w.SUCCEED).state == "succeeded"


def test_a_claim_that_never_reached_its_worker_costs_no_attempt():
    work = Work(stall_timeout=1).claim(lease=30, confirm=True).wait(30)
    assert (work.state, work.op.attempt, states.is_active(work.record)) == ("queued", 1, False)
    assert work.claim(confirm=True).wait(5).heartbeat().wait(1).op.failure.code == "stalled"


def test_a_lease_of_the_same_length_goes_first_since_nobody_is_left_to_wind_down():
    assert Work(stall_timeout=5).claim(lease=5).wait(5).op.failure.code == "worker_lost"


def test_an_outage_starts_the_count_and_the_winding_down_again():
    work = Work(stall_timeout=10, max_attempts=2).claim().wait(9).outage(100).wait(20)
    assert work.op.attempts[0].ended_at == moment(119)
    assert work.outage(100).op.winding_down_until == moment(259)


def test_the_retry_is_queued_at_once_and_waits_for_the_release():
    work = stalled()
    assert (work.state, work.op.attempt, work.op.winding_down_until) == ("queued", 2, moment(40))
    assert states.is_active(work.record)
    with pytest.raises(WrongState, match="winding down"):
        work.claim()
    with pytest.raises(ClaimLost):
        work.report(w.PROGRESS)
    assert not states.is_active(work.report(w.RELEASE).record)
    assert work.claim().state == "running"


def test_what_the_stalled_attempt_saves_is_its_own_and_starts_nothing():
    work = stalled().report(w.CHECKPOINT, w.ARTIFACT, w.add_spend("1"))
    assert (work.state, len(work.op.artifacts), work.op.cost_usd) == ("queued", 1, "1.000000")
    assert [attempt.cost_usd for attempt in work.op.attempts] == ["1.000000"]


@pytest.mark.parametrize(
    ("policy", "act", "state"),
    [
        ({}, lambda work: work.cancel(), "cancelled"),
        ({"budget_usd": "1"}, lambda work: work.report(w.spend("1")), "failed"),
        ({"timeout": 15}, lambda work: work, "timed_out"),
        ({}, lambda work: work.report(w.FAIL, force=True, attempt=2), "failed"),
    ],
)
def test_work_that_ends_meanwhile_goes_on_winding_down_for_what_is_left(policy, act, state):
    work = act(stalled(**policy).wait(5))
    assert (work.state, work.op.ended_at) == (state, moment(15))
    work.report(w.CHECKPOINT, w.add_spend("2"))
    assert (work.op.winding_down_until, work.op.late_spend_usd) == (moment(40), "2.000000")
    assert not states.is_active(work.wait(25).record)


def test_waiting_for_the_stalled_attempt_is_no_lack_of_capacity():
    reason = {"requeue": {"reason": pb.QUEUE_REASON_NO_CAPACITY}}
    work = stalled(capacity_wait=5).wait(20).report(reason, token="").wait(60)
    assert (work.op.failure.code, work.op.ended_at) == ("no_capacity", moment(45))
