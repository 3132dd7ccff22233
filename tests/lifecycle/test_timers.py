"""Policy limits, leases and outages."""

import pytest

from runwatch.shared.errors import ClaimLost
from runwatch.v1.event_pb2 import CAUSE_TIMER
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, moment


def requeue(reason):
    return {"requeue": {"reason": f"QUEUE_REASON_{reason}"}}


@pytest.mark.parametrize(
    ("policy", "started", "state", "code"),
    [
        ({"timeout": 10}, False, "timed_out", "deadline"),
        ({"timeout": 10}, True, "timed_out", "deadline"),
        ({"max_runtime": 10}, True, "timed_out", "max_runtime"),
        ({"capacity_wait": 10}, False, "failed", "no_capacity"),
        ({"budget_usd": "10"}, True, "failed", "budget_reached"),
    ],
)
@pytest.mark.parametrize("late", [0, 9999])
def test_a_limit_ends_the_work_at_its_moment(policy, started, state, code, late):
    work = Work("job", max_attempts=3, **policy)
    if started:
        work.report(w.up("3600"))
    assert not work.wait(9.999999).op.done
    op = work.wait(0.000001 + late).op
    assert (work.state, op.failure.code, op.ended_at) == (state, code, moment(10))
    assert op.cost_usd == ("10.000000" if started else "0.000000")
    assert op.failure.message
    assert op.failure.next_action
    assert not op.job.HasField("exit_code")
    assert work.events[-1] == CAUSE_TIMER


def test_runtime_adds_up_across_requeues_and_starts_anew_with_a_retry():
    work = Work("job", max_attempts=2, max_runtime=10).claim().wait(9).report(w.RETRY)
    work.wait(1).claim().wait(3).report(w.START).wait(3).report(w.REQUEUE).wait(100).claim()
    assert work.wait(50).op.ended_at == moment(120)


def test_capacity_wait_adds_up_across_requeues_and_starts_anew_with_a_retry():
    work = Work("job", max_attempts=2, capacity_wait=10, retry_delay=0)
    work.wait(9).claim().report(w.RETRY).wait(3).claim().wait(100).report(requeue("NO_CAPACITY"))
    assert work.wait(50).op.ended_at == moment(119)


@pytest.mark.parametrize("reason", ["BUDGET", "MAX_PARALLEL", "VOLUME_BUSY"])
def test_waiting_for_another_reason_uses_no_capacity_wait(reason):
    work = Work("job", capacity_wait=10).wait(4).report(requeue(reason)).wait(100)
    assert work.report(requeue("NO_CAPACITY")).wait(50).op.ended_at == moment(110)


def test_a_retry_waits_for_capacity_only_once_its_delay_is_over():
    work = Work(max_attempts=2, capacity_wait=10, retry_delay=60).claim().report(w.RETRY)
    assert work.wait(100).op.ended_at == moment(70)


def test_due_timers_fire_in_order():
    work = Work(max_attempts=2, timeout=20).claim(lease=5).wait(100)
    assert (work.op.attempt, work.op.failure.code) == (2, "deadline")
    assert (work.op.attempts[0].ended_at, work.op.ended_at) == (moment(5), moment(20))


def test_live_heartbeats_and_reports_renew_the_lease_and_silence_loses_it():
    work = Work().claim(lease=10).wait(9).heartbeat()
    assert len(work.events) == 2
    assert work.wait(9).report(w.PROGRESS).op.holder.expires_at == moment(28)
    op = work.wait(60).op
    assert (op.failure.code, op.ended_at, op.HasField("holder")) == (
        "worker_lost",
        moment(28),
        False,
    )
    with pytest.raises(ClaimLost):
        work.heartbeat()


@pytest.mark.parametrize(("length", "ends"), [(1, 105), (30, 130)])
def test_an_outage_gives_leases_and_graces_their_length_again_or_five_seconds(length, ends):
    leased = Work().claim(lease=length).outage(100)
    assert (leased.state, len(leased.events)) == ("running", 2)
    assert leased.wait(100).op.ended_at == moment(ends)
    cancelled = Work(cancel_grace=length).report(w.START).cancel().outage(100)
    assert cancelled.wait(100).op.ended_at == moment(ends)


def test_an_outage_extends_a_lease_that_had_not_yet_run_out():
    assert Work().claim(lease=30).outage(20).wait(100).op.ended_at == moment(50)


def test_an_outage_extends_nothing_that_began_after_it_and_no_limit_of_the_policy():
    assert Work().outage(100).claim(lease=1).wait(9).op.ended_at == moment(101)
    cancelled = Work(cancel_grace=1).report(w.START).outage(100).cancel()
    assert cancelled.wait(9).op.ended_at == moment(101)
    limited = Work(max_runtime=50).claim(lease=10).outage(100).op
    assert (limited.failure.code, limited.ended_at) == ("max_runtime", moment(50))


def test_a_claim_that_was_never_confirmed_uses_no_attempt():
    work = Work().claim(lease=5, confirm=True).wait(5)
    assert (work.state, work.op.attempt) == ("queued", 1)


def test_a_confirmed_claim_that_runs_out_uses_its_attempt():
    work = Work().claim(lease=5, confirm=True).heartbeat().wait(5)
    assert (work.state, work.op.failure.code) == ("failed", "worker_lost")


def test_work_whose_claims_are_never_confirmed_still_runs_out_of_attempts():
    work = Work(max_attempts=2, retry_delay=0)
    while work.state == "queued":
        work.claim(lease=5, confirm=True).wait(5)
    assert (work.op.failure.code, len(work.tokens)) == ("worker_lost", 8)
