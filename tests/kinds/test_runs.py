from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import AlreadyDone, WrongState
from runwatch.v1.event_pb2 import CAUSE_CREATE
from runwatch.v1.run_pb2 import DECISION_APPROVED
from tests.kinds.calls import balance, between, claim, decide, ended, history, seconds, state
from tests.lifecycle import work as w
from tests.support.servers import eventually

GUARDED = {"approval": {"key": "pay", "prompt": "Pay?"}}


def test_a_run_keeps_its_result_artifacts_and_spend_by_key(api):
    id = api.create().id
    api.report(id, w.spend("0.10", "llm"), w.spend("0.004", "search"), w.ARTIFACT)
    api.report(id, w.spend("0.25", "llm"), w.SUCCEED)
    run = api.get(id)
    assert (state(run), run.result.string_value, run.cost_usd) == ("succeeded", "done", "0.254000")
    assert [artifact.url for artifact in run.artifacts] == ["s3://bucket/log"]


def test_the_next_claim_gets_the_latest_checkpoint(api):
    api.create("r", policy={"max_attempts": 3, "retry_delay": seconds(0)})
    first = claim(api, "r")
    assert not first.HasField("checkpoint")
    api.report("r", {"checkpoint": {"number_value": 1}}, claim_token=first.claim_token)
    api.report("r", w.CHECKPOINT, w.RETRY, claim_token=first.claim_token)
    second = claim(api, "r")
    assert (second.operation.attempt, second.checkpoint.string_value) == (2, "step 3")


def test_a_run_created_with_an_approval_is_claimed_only_once_approved_and_keeps_its_id(api):
    id = api.create(run=GUARDED).id
    assert not api.Claim().claim_token
    (approval,) = decide(api, id, comment="Fine.", on_behalf_of="ops").run.approvals
    assert (approval.decision, approval.comment) == (DECISION_APPROVED, "Fine.")
    api.report(id, w.SUCCEED, claim_token=claim(api, id).claim_token)
    assert [(event.operation.id, state(event.operation)) for event in history(api, id)] == [
        (id, name) for name in ("awaiting_approval", "queued", "running", "succeeded")
    ]


def test_a_worker_that_asks_goes_on_under_its_claim_once_approved(api):
    api.create("r")
    token = claim(api, "r").claim_token
    assert state(api.report("r", w.ask(), claim_token=token)) == "awaiting_approval"
    with pytest.raises(WrongState):
        api.report("r", w.SUCCEED, claim_token=token)
    assert state(decide(api, "r")) == "running"
    assert state(api.report("r", w.SUCCEED, claim_token=token)) == "succeeded"


def test_a_rejection_fails_the_run_and_stands(api):
    api.create("r", run=GUARDED, policy={"max_attempts": 3})
    rejected = decide(api, "r", "REJECTED")
    assert (state(rejected), rejected.failure.code) == ("failed", "approval_rejected")
    assert decide(api, "r", "REJECTED") == rejected
    with pytest.raises(WrongState):
        decide(api, "r")


def test_an_undecided_approval_expires(api):
    api.create("r", run={"approval": {"key": "pay", "timeout": seconds(0.05)}})
    run = ended(api, "r")
    assert (state(run), run.failure.code) == ("failed", "approval_expired")
    assert between(run.created_at, run.ended_at) == seconds(0.05)
    with pytest.raises(AlreadyDone):
        decide(api, "r")


def test_stop_at_approval_ends_a_wait_that_otherwise_goes_on(api, each_server):
    api.create("r")
    with ThreadPoolExecutor() as pool:
        to_the_end = pool.submit(api.get, "r", wait_seconds=45)
        to_the_question = pool.submit(api.get, "r", wait_seconds=45, stop_at_approval=True)
        eventually(lambda: each_server.metric("runwatch_watchers") >= 2)
        api.report("r", w.ask())
        assert state(to_the_question.result()) == "awaiting_approval"
        decide(api, "r")
        api.report("r", w.SUCCEED)
        assert state(to_the_end.result()) == "succeeded"


@pytest.mark.slow
def test_an_approval_outlasts_its_worker_and_uses_no_attempt_and_no_runtime(api):
    api.create("r", policy={"max_runtime": seconds(2)})
    token = claim(api, "r", lease=2, worker="old").claim_token
    api.report("r", w.CHECKPOINT, w.ask(), claim_token=token)
    eventually(lambda: not api.get("r").HasField("holder"))
    assert state(api.get("r")) == "awaiting_approval"
    assert state(decide(api, "r")) == "queued"

    successor = claim(api, "r", worker="new")
    assert successor.checkpoint.string_value == "step 3"
    run = ended(api, "r")
    assert (run.attempt, run.attempts[0].worker, run.failure.code) == (1, "new", "max_runtime")
    before = between(run.started_at, run.run.approvals[0].requested_at)
    assert before + between(successor.operation.state_changed_at, run.ended_at) == seconds(2)


def test_a_read_never_starts_retries_approves_or_charges_anything(api):
    api.Grant(points="10", request_id="payment")
    api.create("asking", group_id="g", run=GUARDED)
    api.create("task", group_id="g", generation={"points_per_image": "3"})
    api.create("retry", group_id="g", job={}, policy={"max_attempts": 2, "retry_delay": seconds(0)})
    api.report("retry", w.RETRY)
    before = api.List()

    for id in ("asking", "task", "retry"):
        api.get(id)
        assert history(api, id)[0].cause == CAUSE_CREATE
    api.get("asking", wait_seconds=30, stop_at_approval=True)
    api.WaitImages(id="task")
    api.GetGroup(group_id="g")
    with api.Watch() as stream:
        stream.until(lambda response: response.synced)

    assert api.List().operations == before.operations
    assert balance(api) == ("10", "3", "7")
