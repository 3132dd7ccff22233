from datetime import timedelta

import pytest

from runwatch.shared.errors import AlreadyDone, InvalidField, WrongState
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server import lifecycle
from runwatch_server.common.digests import digest
from runwatch_server.rpc.validation.specs import check_spec
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, changes_nothing, moment


@pytest.mark.parametrize(
    ("awaiting", "state"),
    [
        (lambda: Work().claim().report(w.ask()), "running"),
        (lambda: Work().report(w.ask()), "running"),
        (lambda: Work("run", {"approval": {"key": "pay"}}), "queued"),
        (lambda: Work().claim(lease=5).report(w.ask()).wait(5), "queued"),
        (lambda: Work().claim().report(w.ask(), w.REQUEUE), "queued"),
    ],
)
def test_an_approved_run_goes_on_with_its_asker_or_is_queued(awaiting, state):
    assert awaiting().state == "awaiting_approval"
    work = awaiting().approve()
    assert (work.state, work.op.attempt) == (state, 1)


def test_a_rejected_run_fails_with_no_retry():
    work = Work(max_attempts=3).claim().report(w.ask()).reject()
    assert (work.state, work.op.failure.code) == ("failed", "approval_rejected")


def test_an_undecided_approval_expires_at_its_moment():
    work = Work(max_attempts=3).wait(1).report(w.ask(timeout=timedelta(seconds=60))).wait(500)
    assert (work.state, work.op.failure.code) == ("failed", "approval_expired")
    assert work.op.ended_at == work.op.run.approvals[0].expires_at == moment(61)
    with pytest.raises(AlreadyDone):
        work.approve()


def test_a_decided_approval_does_not_expire():
    work = Work().report(w.ask(timeout=timedelta(seconds=60))).approve().wait(500)
    assert work.state == "running"


def test_a_worker_that_died_just_before_the_approval_costs_no_attempt():
    work = Work().claim(lease=10).report(w.ask()).wait(5).approve().wait(5)
    assert (work.state, work.op.attempt) == ("queued", 1)
    work.claim()
    assert changes_nothing(work, lambda: work.report(w.ask()))


def test_a_worker_that_was_heard_after_the_approval_is_lost_like_any_other():
    work = Work().claim(lease=10).report(w.ask()).approve().heartbeat().wait(10)
    assert work.op.failure.code == "worker_lost"


def test_waiting_for_an_approval_uses_no_runtime():
    work = Work(max_runtime=10).claim().wait(4).report(w.ask()).wait(1000).approve().wait(100)
    assert (work.state, work.op.ended_at) == ("timed_out", moment(1010))


@pytest.mark.parametrize(("first", "opposite"), [("approve", "reject"), ("reject", "approve")])
def test_a_decision_stands(first, opposite):
    work = getattr(Work().report(w.ask()), first)().wait(1)
    assert changes_nothing(work, getattr(work, first))
    with pytest.raises(WrongState):
        getattr(work, opposite)()


def test_an_answer_cannot_land_on_a_later_question():
    work = Work().report(w.ask("first")).approve("first").report(w.ask("second"))
    assert changes_nothing(work, lambda: work.approve("first"))
    with pytest.raises(WrongState, match="awaits 'second'"):
        work.approve("third")


@pytest.mark.parametrize("decided", [False, True])
def test_a_known_key_with_another_prompt_is_refused(decided):
    work = Work().report(w.ask(prompt="Pay $5?"))
    if decided:
        work.approve()
    with pytest.raises(InvalidField) as refusal:
        work.report(w.ask(prompt="Pay $5,000?"))
    assert refusal.value.field == "updates[0].request_approval.prompt"


def test_only_a_run_that_asked_can_be_decided():
    with pytest.raises(InvalidField, match="only runs"):
        Work("job").approve()
    with pytest.raises(WrongState, match="awaits none"):
        Work().approve()


def test_a_rejected_optional_approval_resumes_the_run_with_the_decision():
    work = Work().claim().report(w.ask(optional=True)).reject()
    (approval,) = work.op.run.approvals
    assert (work.state, approval.optional, approval.decision) == ("running", True, 2)
    assert changes_nothing(work, lambda: work.report(w.ask(optional=True)))
    assert work.report(w.SUCCEED).state == "succeeded"


def test_a_rejected_optional_approval_queues_a_run_whose_worker_has_gone():
    work = Work().claim(lease=5).report(w.ask(optional=True)).wait(5).reject()
    assert (work.state, work.op.attempt) == ("queued", 1)


@pytest.mark.parametrize("in_spec", [False, True])
def test_a_rerun_awaits_an_approval_only_if_the_originals_spec_did(in_spec):
    """The clock stands still, as it does within one commit."""
    asked = w.ask()["request_approval"]
    spec = OperationSpec(
        id="op", input={"number_value": 1}, run={"approval": asked} if in_spec else {}
    )
    check_spec(spec, "spec")
    work = w.Work()
    work.record = lifecycle.create(spec, work.op.scope, work.now).record
    work.record.spec_digest = digest(spec)
    assert work.report(w.ask()).state == "awaiting_approval"
    assert lifecycle.spec_of(work.record, spec.input) == spec
