import pytest

from runwatch.shared import money
from runwatch_server.common.times import SECOND
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, changes_nothing, moment, second_of


def uptimes(work):
    return [(second_of(m.up_at), second_of(m.down_at)) for m in work.op.job.machines]


def test_each_machine_costs_its_own_rate_over_all_attempts():
    work = Work("job", max_attempts=2).report(w.up("2.00")).wait(90 * 60).report(w.RETRY)
    op = work.wait(600).report(w.up("3.60")).wait(20 * 60).report(w.exit_with(0)).wait(99).op
    assert (op.cost_usd, op.job.cost_per_hour) == ("4.200000", "3.600000")
    assert [attempt.cost_usd for attempt in op.attempts] == ["3.000000", "1.200000"]
    assert [machine.attempt for machine in op.job.machines] == [1, 2]


@pytest.mark.parametrize(
    ("rate", "seconds", "cost"),
    [
        ("0.50", 3, "0.000417"),
        ("0.0018", 1, "0.000001"),
        ("0.001799999", 1, "0.000000"),
        ("0.009", 1, "0.000003"),
        ("999999999.999999999", 3600 * 24 * 365, "8759999999999.999991"),
    ],
)
def test_cost_is_rounded_half_up_to_six_decimals(rate, seconds, cost):
    work = Work("job").report(w.up(rate)).wait(seconds)
    assert work.op.cost_usd == work.op.attempts[0].cost_usd == cost
    assert work.report(w.exit_with(0)).wait(5).op.cost_usd == cost


def test_cost_is_rounded_once_and_not_for_each_attempt():
    work = Work(max_attempts=10).report(*[w.spend("0.0000004"), w.RETRY] * 10)
    assert {attempt.cost_usd for attempt in work.op.attempts} == {"0.000000"}
    assert work.op.cost_usd == "0.000004"


def test_spend_is_a_total_for_each_key_and_attempt_that_never_falls():
    work = Work(max_attempts=2).report(w.spend("0.1", "llm"), w.spend("0.2", "search"))
    assert work.report(w.spend("0.5", "llm")).op.cost_usd == "0.700000"
    assert changes_nothing(work, lambda: work.report(w.spend("0.4", "llm")))
    assert work.report(w.RETRY, w.spend("0.1", "llm")).op.cost_usd == "0.800000"


@pytest.mark.parametrize("stop", [w.DOWN, w.REQUEUE, w.RETRY, w.CANCELLED, w.exit_with(1)])
def test_the_clock_stops_with_the_machine(stop):
    work = Work("job", max_attempts=2).report(w.up("3600")).wait(2).report(stop).wait(50)
    assert work.op.cost_usd == "2.000000"


def test_a_lost_workers_machine_is_charged_until_its_lease_ran_out():
    work = Work("job").claim(lease=30).report(w.up("3600")).wait(7).heartbeat().wait(100)
    assert (work.op.cost_usd, work.op.ended_at) == ("37.000000", moment(37))


def test_a_read_shows_no_cost_past_a_timer_that_is_yet_to_fire():
    work = Work("job", max_runtime=10).report(w.up("3600"))
    work.now += 50 * SECOND
    assert (work.state, work.op.cost_usd) == ("starting", "10.000000")


def test_stated_times_are_kept_in_order_and_out_of_the_future():
    work = Work("job").report(w.up("1", "a", at=moment(-100))).wait(10)
    work.report(w.up("1", "b", at=moment(-500)), {"machine_down": {"at": moment(4)}})
    work.report(w.up("1", "c", at=moment(2)), {"machine_down": {"at": moment(3)}})
    work.report(w.up("1", "d", at=moment(99))).wait(1).report({"machine_down": {"at": moment(99)}})
    assert uptimes(work) == [(-100, -100), (-100, 4), (4, 4), (10, 11)]


def test_a_webhook_that_comes_twice_brings_no_machine_up_twice():
    first, second = w.up("3600", "a", at=moment(0)), w.up("7200", "b", at=moment(5))
    work = Work("job").report(first).wait(5).report(second).wait(5)
    for repeat in (first, second, w.up("7200", "b")):
        assert changes_nothing(work, lambda repeat=repeat: work.report(repeat))
    work.report(w.REQUEUE)
    assert changes_nothing(work, lambda: work.report(first, second))
    assert work.wait(50).op.cost_usd == "15.000000"


@pytest.mark.parametrize(
    ("claims", "leave"), [(True, w.RETRY), (True, w.REQUEUE), (False, w.RETRY)]
)
def test_a_machine_that_is_used_again_is_paid_for_again(claims, leave):
    work, booted = Work("job", max_attempts=2), w.up("3600", "node", at=moment(0))
    for _ in range(2):
        if claims:
            work.claim()
        work.report(booted).wait(5).report(leave)
    assert uptimes(work) == [(0, 5), (5, 10)]


def test_a_report_that_crosses_the_budget_is_recorded_in_full_and_ends_the_work():
    op = Work(budget_usd="1").report(w.spend("0.999999999")).op
    assert not op.done
    op = Work(budget_usd="1").report(w.spend("3"), w.ARTIFACT).op
    assert (op.failure.code, op.cost_usd, len(op.artifacts)) == ("budget_reached", "3.000000", 1)
    op = Work("job", budget_usd="1").report(w.up("2", at=moment(-3600))).op
    assert (op.failure.code, op.cost_usd) == ("budget_reached", "2.000000")


def test_a_report_that_crosses_the_budget_may_end_the_work_itself_but_not_retry_it():
    assert Work(budget_usd="1").report(w.spend("3"), w.SUCCEED).state == "succeeded"
    assert Work(budget_usd="1").report(w.spend("3"), w.FAIL).op.failure.code == "broken"
    retried = Work(budget_usd="1", max_attempts=2).report(w.spend("3"), w.RETRY)
    assert retried.op.failure.code == "budget_reached"


def test_the_budget_covers_earlier_attempts_and_spend():
    work = Work("job", budget_usd="10", max_attempts=2).report(w.up("3600")).wait(3).report(w.RETRY)
    op = work.wait(7).report(w.up("3600")).wait(1).report(w.spend("2")).wait(100).op
    assert (op.cost_usd, op.ended_at) == ("10.000000", moment(15))


def test_a_long_report_adds_up_its_machines_once_and_not_for_each_update(monkeypatch):
    work, amounts_read, read = Work("job"), [], money.read_dollars
    monkeypatch.setattr(money, "read_dollars", lambda text: amounts_read.append(text) or read(text))
    work.report(*(w.up("3600", str(n), at=moment(n - 100)) for n in range(100)))
    work.report(*(w.spend("1", str(n)) for n in range(100)))
    assert len(amounts_read) < 700
    assert work.op.cost_usd == "200.000000"


def test_a_budget_of_zero_allows_free_work_and_a_vast_one_sets_no_timer():
    assert not Work("job", budget_usd="0").report(w.up("0"), w.spend("0")).wait(99).op.done
    assert Work(budget_usd="0").report(w.spend("0.000000001")).op.done
    assert not Work("job", budget_usd="999999999").report(w.up("0.000000001")).wait(1e9).op.done
