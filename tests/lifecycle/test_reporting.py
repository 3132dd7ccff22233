"""Who may report, and what becomes of reports that are late or repeated."""

import pytest

from runwatch.shared.errors import AlreadyDone, ClaimLost, ClaimRequired, LimitExceeded, WrongState
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, changes_nothing


@pytest.mark.parametrize("update", [w.PROGRESS, w.START, w.REQUEUE, w.FAIL, w.CANCELLED])
def test_claimed_work_takes_no_report_without_a_token(update):
    with pytest.raises(ClaimRequired):
        Work().claim().report(update, token="")


def test_work_that_was_once_claimed_can_only_be_requeued_without_a_token():
    work = Work().claim().report({"requeue": {}})
    assert work.report(w.REQUEUE, token="").op.queue_reason
    for updates in ([w.START], [w.REQUEUE, w.PROGRESS], [w.SUCCEED]):
        with pytest.raises(ClaimRequired):
            work.report(*updates, token="")


def test_a_link_is_renewed_without_a_claim_even_after_the_end():
    work = Work("generation").claim().report(w.image(0))
    assert work.report(w.renew(0, "a"), token="").op.generation.images[0].url == "a"
    work.report(w.FAIL)
    assert work.report(w.renew(0, "b"), token="").op.generation.images[0].url == "b"


def test_force_reports_on_anothers_claim_in_the_named_attempt_only():
    work = Work("job", max_attempts=3).claim().report(w.up("3600")).wait(5)
    work.report(w.DOWN, w.RETRY, force=True, attempt=1).claim()
    assert (work.op.attempt, work.op.cost_usd) == (2, "5.000000")
    with pytest.raises(WrongState) as refusal:
        work.report(w.RETRY, force=True, attempt=1)
    assert refusal.value.field == "attempt"


def test_a_report_about_another_attempt_is_refused_after_the_end_too():
    work = Work("generation", max_attempts=2).report(w.image(0), w.RETRY, w.FAIL)
    with pytest.raises(AlreadyDone):
        work.report(w.FAIL, attempt=1)
    with pytest.raises(WrongState):
        work.report(w.renew(0), attempt=1)
    assert changes_nothing(work, lambda: work.report(w.FAIL, attempt=2))


def test_a_forced_report_does_not_renew_the_lease():
    work = Work("job").claim(lease=10).report(w.up("1")).wait(9)
    assert work.report(w.DOWN, force=True, attempt=1).wait(1).op.failure.code == "worker_lost"


def test_fenced_an_earlier_claim_can_do_nothing():
    work = Work(max_attempts=2).claim(lease=1).wait(1)
    lost = work.token
    for _ in ("while queued", "under the next claim"):
        with pytest.raises(ClaimLost):
            work.report(w.SUCCEED, token=lost)
        if work.state == "queued":
            work.claim()
    with pytest.raises(WrongState):
        work.claim()


ENDINGS = [
    ("run", [w.SUCCEED]),
    ("run", [w.spend("1"), w.ARTIFACT, w.SUCCEED]),
    ("run", [w.FAIL]),
    ("run", [w.RETRY]),
    ("run", [w.CANCELLED]),
    ("job", [w.up("1"), w.exit_with(0)]),
    ("job", [w.exit_with(3)]),
    ("generation", [w.image(0), w.image(1), w.failed_image(2)]),
]


@pytest.mark.parametrize(("kind", "ending"), ENDINGS)
def test_without_a_token_a_repeated_ending_or_a_late_sign_of_work_is_harmless(kind, ending):
    work = Work(kind).report(*ending).wait(1)
    late = [ending, ending[-1:], [w.START], [w.PROGRESS], [w.PROGRESS, ending[-1]]]
    if kind == "generation":
        late += [[w.image(2)], [w.failed_image(0)]]
    for updates in late:
        assert changes_nothing(work, lambda updates=updates: work.report(*updates))


@pytest.mark.parametrize(("kind", "ending"), ENDINGS)
def test_with_a_token_any_report_after_the_end_is_already_done(kind, ending):
    work = Work(kind).claim().report(*ending)
    for updates in (ending, [w.PROGRESS]):
        with pytest.raises(AlreadyDone):
            work.report(*updates)


@pytest.mark.parametrize(
    ("kind", "ending", "late"),
    [
        ("run", w.SUCCEED, w.FAIL),
        ("run", w.SUCCEED, w.CANCELLED),
        ("run", w.SUCCEED, {"succeed": {"result": {"string_value": "other"}}}),
        ("run", w.SUCCEED, w.ARTIFACT),
        ("run", w.SUCCEED, w.CHECKPOINT),
        ("run", w.SUCCEED, w.REQUEUE),
        ("run", w.SUCCEED, w.ask()),
        ("run", w.FAIL, w.RETRY),
        ("run", w.FAIL, w.SUCCEED),
        ("job", w.FAIL, w.exit_with(0)),
        ("job", w.exit_with(0), w.exit_with(1)),
        ("job", w.exit_with(0), w.up("1")),
        ("job", w.exit_with(0), w.DOWN),
    ],
)
def test_news_after_the_end_is_already_done(kind, ending, late):
    with pytest.raises(AlreadyDone):
        Work(kind).report(ending).report(w.PROGRESS, late)


def test_a_report_is_applied_whole_or_not_at_all():
    work = Work()
    with pytest.raises(WrongState):
        work.report(w.spend("1"), w.ask(), w.SUCCEED)
    assert (work.state, work.op.cost_usd, len(work.events)) == ("queued", "0.000000", 1)


@pytest.mark.parametrize("last", [w.SUCCEED, w.REQUEUE, w.RETRY])
def test_an_update_that_would_be_lost_behind_an_ending_or_a_requeue_is_refused(last):
    with pytest.raises(WrongState, match="last"):
        Work(max_attempts=2).claim().report(last, w.ARTIFACT)


@pytest.mark.parametrize("max_attempts", [1, 2])
@pytest.mark.parametrize("ending", [w.RETRY, w.exit_with(0)])
def test_a_machine_may_go_down_after_the_ending_in_one_report(ending, max_attempts):
    work = Work("job", max_attempts=max_attempts).claim().report(w.up("3600")).wait(2)
    assert work.report(ending, w.DOWN).wait(1).op.cost_usd == "2.000000"


def test_each_list_of_an_operation_has_its_limit():
    job, run = Work("job"), Work()
    job.report(*({"artifact": {"name": str(n)}} for n in range(256)))
    job.report(*(w.up("1", str(n)) for n in range(1000)))
    for key in map(str, range(100)):
        run.report(w.ask(key)).approve(key)
    for work, update in ((job, w.ARTIFACT), (job, w.up("2")), (run, w.ask())):
        with pytest.raises(LimitExceeded, match="at most"):
            work.report(update)
    assert job.report({"artifact": {"name": "0", "url": "new"}}).op.artifacts[0].url == "new"


def test_a_full_operation_refuses_more_but_can_fail_a_hundred_times_and_end():
    work = Work(max_attempts=100).report({"artifact": {"url": "x" * (2**20 - 500)}})
    with pytest.raises(LimitExceeded, match="1 MiB"):
        work.report({"artifact": {"name": "more", "url": "x" * 1000}})
    wordy = {"code": "flaky", "retryable": True, "message": "m" * 4096, "next_action": "n" * 4096}
    work.report(*[{"fail": wordy}] * 100)
    assert (work.state, work.op.attempt) == ("failed", 100)
    assert work.op.failure.message == wordy["message"]
    assert work.op.ByteSize() < 2**20 + 50_000
