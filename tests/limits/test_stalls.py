"""A stalled attempt keeps what it uses, and holds back its own retry, until it has stopped."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import AlreadyDone, ClaimLost
from runwatch.v1 import operation_pb2 as pb
from tests.kinds.calls import between, ended, history, seconds
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.clock import wait_until
from tests.support.servers import eventually


def spec_of(timeout=0.05, grace=600, **spec):
    policy = {"stall_timeout": seconds(timeout), "cancel_grace": seconds(grace)}
    return {"id": "op", "policy": policy | {"max_attempts": 2, "retry_delay": seconds(0)}, **spec}


def stall(api, **spec):
    """Returns the token of the claim that is now winding down."""
    token = api.Create(spec=spec_of(**spec), lease={}).claim_token
    eventually(lambda: api.get("op").attempt == 2)
    return token


def test_output_moves_the_time_without_an_event_and_a_heartbeat_does_not(api):
    created = api.Create(spec=spec_of(600), lease={})
    token, claimed = created.claim_token, created.operation
    assert claimed.last_active_at == claimed.started_at
    api.Heartbeat(claim_tokens=[token])
    assert api.get("op").last_active_at == claimed.last_active_at
    api.Append(id="op", claim_token=token, chunks=[{"text": "a"}])
    shown = api.get("op")
    assert between(claimed.last_active_at, shown.last_active_at) > seconds(0)
    assert shown.revision == claimed.revision
    reported = api.report("op", w.PROGRESS, claim_token=token)
    assert history(api, "op")[-1].operation.last_active_at == reported.updated_at


def test_no_claim_takes_the_retry_its_slot_or_its_lock_before_the_release(api):
    api.SetGroup(group_id="g", limits={"max_parallel": 1})
    token = stall(api, group_id="g", locks=["x"])
    api.BatchCreate(specs=[{"id": "slot", "group_id": "g"}, {"id": "lock", "locks": ["x"]}])
    shown = api.get("op")
    assert (shown.queue_reason, shown.blocker.holder_id) == (pb.QUEUE_REASON_WINDING_DOWN, "op")
    assert api.get("lock").blocker == pb.Blocker(lock="x", holder_id="op", winding_down=True)
    assert api.Heartbeat(claim_tokens=[token]).lost_tokens == [token]
    assert not api.Claim().claim_token
    assert not api.Claim(filter={"ids": ["op"]}).claim_token
    api.report("op", w.CHECKPOINT, claim_token=token)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.Claim, wait_seconds=30)
        api.report("op", w.RELEASE, claim_token=token)
    retry = waiting.result()
    assert (retry.operation.id, retry.checkpoint.string_value) == ("op", "step 3")
    assert api.get("lock").blocker.holder_id == "op"
    # The retry is silent too, so it may have stalled by now.
    with pytest.raises((ClaimLost, AlreadyDone)):
        api.report("op", w.CHECKPOINT, claim_token=token)


def test_a_create_with_a_lease_waits_too_and_a_release_can_reserve_the_retry(api):
    token = stall(api)
    waiting = api.Create(spec=spec_of(), lease={"worker": "other"})
    assert (waiting.claim_token, waiting.operation.reserved_by) == ("", "other")
    assert api.report("op", w.RELEASE, claim_token=token, reserve=True).reserved_by == "its creator"
    assert not api.Claim().claim_token
    assert api.Claim(filter={"ids": ["op"]}).operation.attempt == 2


def test_last_words_belong_to_the_stalled_attempt(api):
    token = stall(api)
    api.Append(id="op", claim_token=token, chunks=[{"text": "bye"}])
    with api.ReadOutput(id="op") as output:
        (chunk,) = next(output).chunks
    assert (chunk.attempt, chunk.claim, api.get("op").HasField("last_active_at")) == (1, 1, False)


def test_a_groups_budget_leaves_the_retry_waiting(api):
    api.SetGroup(group_id="g", limits={"budget_usd": "1"})
    api.report("op", w.spend("1"), w.RELEASE, claim_token=stall(api, group_id="g"))
    assert api.get("op").queue_reason == pb.QUEUE_REASON_BUDGET


def test_a_cancel_meanwhile_keeps_a_purge_and_a_rerun_waiting(api):
    token = stall(api)
    assert api.Cancel(id="op").operation.state == pb.STATE_CANCELLED
    assert api.Purge(filter={"ids": ["op"]}).unfinished == 1
    rerun = api.Rerun(id="op", from_checkpoint=True).operation
    assert (rerun.queue_reason, rerun.blocker.holder_id) == (pb.QUEUE_REASON_WINDING_DOWN, "op")
    api.report("op", w.CHECKPOINT, w.RELEASE, claim_token=token)
    assert api.Claim().checkpoint.string_value == "step 3"


@pytest.mark.slow
def test_a_parent_counts_from_the_last_ending_below_it(api):
    child, leaf = {"id": "child", "parent_id": "op"}, {"id": "leaf", "parent_id": "child"}
    api.BatchCreate(specs=[spec_of(1), child, leaf])
    claimed = api.Claim(filter={"ids": ["op"]}).operation
    api.report("child", w.SUCCEED)
    wait_until(claimed.last_active_at, 1.5)
    last = api.report("leaf", w.SUCCEED)
    eventually(lambda: api.get("op").attempt == 2)
    first = api.get("op").attempts[0]
    assert (first.failure.code, between(last.ended_at, first.ended_at)) == ("stalled", seconds(1))


@pytest.mark.slow
def test_the_timer_and_the_winding_down_survive_kill_9(start_server, db):
    server = start_server(db=db)
    with Api(server.address) as api:
        token = stall(api, locks=["x"])
        policy = {"stall_timeout": seconds(2)}
        silent = api.Create(spec={"id": "silent", "policy": policy}, lease={}).operation
        server.kill()
        wait_until(silent.last_active_at, 2)
        server.start()
        assert not api.get("silent").done
        assert not api.Claim().claim_token
        api.report("op", w.RELEASE, claim_token=token)
        assert api.Claim().operation.attempt == 2
        failed = ended(api, "silent")
        assert failed.failure.code == "stalled"
        assert between(silent.last_active_at, failed.ended_at) > seconds(7)
