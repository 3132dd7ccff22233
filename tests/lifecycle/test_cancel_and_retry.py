import pytest

from runwatch.shared.errors import WrongState
from runwatch.v1 import operation_pb2 as pb
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, changes_nothing, moment, second_of


@pytest.mark.parametrize(
    "idle",
    [
        lambda: Work("job"),
        lambda: Work(max_attempts=2).claim().report(w.RETRY),
        lambda: Work("run", {"approval": {"key": "pay"}}),
        lambda: Work().report(w.ask()),
        lambda: Work().claim().report(w.ask(), w.REQUEUE),
    ],
)
def test_work_that_nobody_is_doing_is_cancelled_at_once(idle):
    work = idle().cancel("wrong data")
    assert (work.state, work.op.cancel_detail.reason) == ("cancelled", "wrong data")


@pytest.mark.parametrize(
    "busy",
    [
        lambda: Work().report(w.START),
        lambda: Work("job").claim(),
        lambda: Work().claim().report(w.ask()),
    ],
)
def test_live_a_worker_that_ignores_a_cancel_has_thirty_seconds(busy):
    work = busy()
    state = work.state
    work.cancel().wait(29.999999)
    assert (work.state, work.op.cancel_requested) == (state, True)
    work.wait(100)
    assert (work.state, work.op.ended_at) == ("cancelled", moment(30))


def test_only_the_first_cancel_counts_and_none_after_the_end():
    work = Work().claim().cancel("first").wait(10)
    assert changes_nothing(work, lambda: work.cancel("second"))
    assert work.wait(20).state == "cancelled"
    done = Work().report(w.SUCCEED)
    assert changes_nothing(done, done.cancel)


@pytest.mark.parametrize(
    ("kind", "updates", "state"),
    [
        ("run", [w.SUCCEED], "succeeded"),
        ("job", [w.exit_with(0)], "succeeded"),
        ("generation", [w.image(0), w.image(1), w.image(2)], "succeeded"),
        ("generation", [w.image(0), w.image(1), w.failed_image(2)], "cancelled"),
        ("generation", [w.failed_image(index) for index in range(3)], "cancelled"),
        ("job", [w.exit_with(143)], "cancelled"),
        ("run", [w.FAIL], "cancelled"),
        ("run", [w.RETRY], "cancelled"),
        ("run", [w.REQUEUE], "cancelled"),
        ("run", [w.spend("5")], "cancelled"),
    ],
)
def test_after_a_cancel_only_success_stands(kind, updates, state):
    work = Work(kind, max_attempts=3, budget_usd="5").claim().cancel().report(*updates)
    assert (work.state, work.op.attempt, work.op.HasField("failure")) == (state, 1, False)


@pytest.mark.parametrize(
    ("lease", "policy"), [(5, {}), (60, {"timeout": 5}), (60, {"max_runtime": 5})]
)
def test_a_timer_within_the_grace_ends_it_as_cancelled(lease, policy):
    work = Work(max_attempts=3, **policy).claim(lease).cancel().wait(20)
    assert (work.state, work.op.ended_at) == ("cancelled", moment(5))


def test_a_cancel_closes_approvals():
    with pytest.raises(WrongState):
        Work().claim().cancel().report(w.ask())
    awaiting = Work().claim().report(w.ask()).cancel()
    for decide in (awaiting.approve, awaiting.reject):
        with pytest.raises(WrongState):
            decide()
    assert awaiting.report(w.REQUEUE).state == "cancelled"


@pytest.mark.parametrize(
    ("policy", "delays"),
    [
        ({}, [1, 2, 4, 8]),
        ({"retry_delay": 100}, [100, 200, 300, 300]),
        ({"retry_delay": 600}, [600, 600, 600, 600]),
        ({"retry_delay": 0}, [0, 0, 0, 0]),
    ],
)
def test_the_retry_delay_doubles_up_to_its_cap(policy, delays):
    work = Work(max_attempts=5, **policy)
    for attempt, delay in enumerate(delays, 2):
        op = work.claim().report(w.RETRY).op
        assert (work.state, op.attempt) == ("queued", attempt)
        assert (op.queue_reason, second_of(op.next_attempt_at)) == (pb.QUEUE_REASON_RETRY, delay)
        assert not op.HasField("failure")
    op = work.claim().report(w.RETRY).op
    assert (work.state, op.failure.code) == ("failed", "flaky")
    assert [(a.number, a.failure.code) for a in op.attempts] == [(n, "flaky") for n in range(1, 6)]


def test_an_exit_code_a_timeout_and_a_plain_failure_are_never_retried():
    exited = Work("job", max_attempts=3).claim().report(w.exit_with(2)).op
    assert (exited.state, exited.failure.code) == (pb.STATE_FAILED, "exit_code")
    assert Work(max_attempts=3, max_runtime=5).claim().wait(5).state == "timed_out"
    assert Work(max_attempts=3).claim().report(w.FAIL).state == "failed"


def test_a_retry_clears_the_progress_and_keeps_the_rest():
    run = Work(max_attempts=2).claim().report(w.ask()).approve()
    run.report(w.PROGRESS, w.ARTIFACT, w.CHECKPOINT, w.RETRY)
    assert not run.op.HasField("progress")
    assert (len(run.op.artifacts), len(run.op.run.approvals)) == (1, 1)
    assert run.record.checkpoint_digest
    task = Work("generation", max_attempts=2).claim().report(w.image(0), w.RETRY)
    assert (task.state, len(task.op.generation.images)) == ("queued", 1)


def test_a_requeue_uses_no_attempt_and_the_last_worker_is_named():
    work = Work().claim(worker="a").report(w.REQUEUE).claim(worker="b")
    assert [(attempt.number, attempt.worker) for attempt in work.op.attempts] == [(1, "b")]
