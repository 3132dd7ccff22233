"""What a holder may still do after the server has ended its work, and spend that comes late."""

import pytest

from runwatch.shared.errors import AlreadyDone, ClaimLost, ClaimRequired, WrongState
from runwatch_server.lifecycle import states
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, changes_nothing, moment

DAY = 24 * 3600


def stopped():
    return Work(max_runtime=10).claim().wait(10)


@pytest.mark.parametrize(
    "work",
    [
        lambda: Work(timeout=10).claim().wait(11),
        lambda: Work(max_runtime=10).claim().wait(11),
        lambda: Work(max_runtime=10).claim().wait(5).cancel().wait(6),
        lambda: Work("job", budget_usd="10").claim().report(w.up("3600")).wait(11),
        lambda: Work(budget_usd="1").claim().wait(10).report(w.spend("1")),
        lambda: Work().claim().report(w.ask()).wait(10).reject(),
        lambda: Work().claim().report(w.ask(timeout={"seconds": 10})).wait(11),
    ],
)
def test_work_that_is_taken_from_its_holder_ends_at_once_and_stays_active_for_the_grace(work):
    work = work()
    assert (work.op.ended_at, work.op.winding_down_until) == (moment(10), moment(40))
    assert not work.op.HasField("holder")
    assert states.is_active(work.record)
    assert not states.is_active(work.wait(30).record)
    assert not work.op.HasField("winding_down_until")


@pytest.mark.parametrize(
    "work",
    [
        lambda: Work().claim().report(w.FAIL),
        lambda: Work(budget_usd="1").claim().report(w.spend("2"), w.SUCCEED),
        lambda: Work(budget_usd="1", max_attempts=2).claim().report(w.spend("2"), w.RETRY),
        lambda: Work().claim().report(w.FAIL, force=True, attempt=1),
        lambda: Work().claim(lease=1).wait(1),
        lambda: Work().claim().cancel().wait(30),
        lambda: Work(max_runtime=1).report(w.START).wait(1),
        lambda: Work(max_runtime=1, cancel_grace=0).claim().wait(1),
    ],
)
def test_nothing_winds_down_without_a_live_holder_that_does_not_know(work):
    work = work()
    assert work.op.done
    assert not states.is_active(work.record)


def test_an_outage_gives_the_holder_its_grace_again():
    assert stopped().wait(5).outage(100).op.winding_down_until == moment(145)


def test_the_holder_saves_what_it_has_and_releases():
    work = stopped().report(w.CHECKPOINT, w.ARTIFACT, w.add_spend("1"), w.RELEASE)
    assert (len(work.op.artifacts), work.op.late_spend_usd) == (1, "1.000000")
    assert work.record.checkpoint_digest
    assert not states.is_active(work.record)
    assert changes_nothing(work, lambda: work.report(w.RELEASE))
    with pytest.raises(AlreadyDone):
        work.report(w.CHECKPOINT)
    with pytest.raises(WrongState, match="follows the release"):
        stopped().report(w.RELEASE, w.CHECKPOINT)


@pytest.mark.parametrize("update", [w.PROGRESS, w.SUCCEED, w.CANCELLED, w.REQUEUE, w.ask()])
def test_it_can_change_nothing_else_and_spend_beside_that_is_refused_too(update):
    with pytest.raises(AlreadyDone):
        stopped().report(w.spend("1"), update)


def test_only_the_claim_that_winds_down_can_release():
    work = Work(max_runtime=10).claim().report(w.REQUEUE).claim()
    with pytest.raises(WrongState, match="still holds"):
        work.report(w.RELEASE)
    assert changes_nothing(work.wait(10), lambda: work.report(w.RELEASE, token=work.tokens[0]))
    with pytest.raises(AlreadyDone):
        work.report(w.CHECKPOINT, token=work.tokens[0])
    with pytest.raises(ClaimRequired):
        work.report(w.RELEASE, token="")


def test_a_lost_claims_spend_counts_in_its_own_attempt_and_renews_nothing():
    work = Work(max_attempts=2).claim(lease=5).report(w.spend("1", "llm")).wait(6).claim(lease=30)
    first = work.tokens[0]
    work.report(w.spend("5", "llm")).wait(9)
    work.report(w.spend("1.5", "llm"), w.add_spend("0.25", "llm"), token=first)
    assert [attempt.cost_usd for attempt in work.op.attempts] == ["1.750000", "5.000000"]
    assert (work.op.cost_usd, work.op.spend_usd) == ("6.750000", {"llm": "6.750000"})
    assert (work.op.holder.expires_at, work.op.late_spend_usd) == (moment(36), "")
    with pytest.raises(ClaimLost):
        work.report(w.spend("9"), w.PROGRESS, token=first)


def test_it_leaves_queued_work_queued_and_can_reach_the_budget():
    work = Work(max_attempts=3, budget_usd="2").claim(lease=5).wait(6).report(w.add_spend("1"))
    assert (work.state, work.op.cost_usd) == ("queued", "1.000000")
    work.claim().report(w.add_spend("1"), token=work.tokens[0])
    assert (work.op.failure.code, work.op.cost_usd) == ("budget_reached", "2.000000")
    assert work.record.winding_down_token == work.token


def test_spend_after_the_ending_stands_beside_the_final_cost_for_a_day():
    work = Work("job").claim().report(w.up("3600"), w.spend("1")).wait(2)
    work.report(w.exit_with(0), w.spend("1.5")).wait(DAY).report(w.spend("1.5"), w.add_spend("1"))
    assert (work.op.cost_usd, work.op.attempts[0].cost_usd) == ("3.000000", "3.000000")
    assert (work.op.late_spend_usd, work.op.spend_usd) == ("1.500000", {"": "2.500000"})
    with pytest.raises(AlreadyDone, match="adjustment"):
        work.wait(1).report(w.add_spend("1"))


def test_a_token_that_was_never_this_operations_adds_nothing():
    work = Work(max_attempts=2).claim().report(w.RETRY).wait(1).claim().report(w.SUCCEED)
    nonce, _, signature = work.token.split(".")
    for token in (work.token[:-1], f"{nonce}.1.{signature}", "made-up", "ü.1.ü", ".."):
        with pytest.raises(ClaimLost):
            work.report(w.spend("1"), token=token)
    with pytest.raises(ClaimRequired):
        work.report(w.spend("1"), token="")


def test_a_relays_payments_of_one_amount_all_count_though_the_first_reached_the_budget():
    work = Work(budget_usd="0.5")
    for updates in ([w.add_spend("0.5")],) * 2 + ([w.PROGRESS, w.add_spend("0.5")],):
        work.report(*updates)
    assert (work.op.cost_usd, work.op.late_spend_usd) == ("0.500000", "1.000000")


def test_a_relay_may_pay_for_an_earlier_attempt_and_not_for_a_later_one():
    work = Work(max_attempts=3).report(w.spend("1"), w.RETRY).report(w.spend("3"), attempt=1)
    assert (work.state, work.op.attempts[0].cost_usd) == ("queued", "3.000000")
    with pytest.raises(WrongState):
        work.report(w.spend("1"), attempt=3)


@pytest.mark.parametrize("code", [137, -9])
def test_a_death_by_sigkill_is_named_with_its_usual_cause(code):
    message = Work("job").report(w.exit_with(code)).op.failure.message
    assert "SIGKILL" in message
    assert "memory" in message
