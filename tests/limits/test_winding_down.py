"""Work that the server has ended keeps what it uses, until its holder has stopped."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from runwatch.shared.errors import AlreadyDone, NotFound, WrongState
from runwatch.v1 import operation_pb2 as pb
from tests.kinds.calls import ended, history, seconds
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.servers import eventually


def stop_by_budget(api, id="op", grace=600, **spec):
    """Returns the token of the claim that is now winding down."""
    policy = {"budget_usd": "1", "cancel_grace": seconds(grace)}
    token = api.Create(spec={"id": id, "policy": policy, **spec}, lease={}).claim_token
    assert api.report(id, w.spend("1"), claim_token=token).done
    return token


def test_calls_in_flight_at_a_groups_budget_all_count(api):
    api.SetGroup(group_id="g", limits={"budget_usd": "1"})
    api.BatchCreate(specs=[{"id": f"m{n}", "group_id": "g"} for n in range(6)])
    for claim in api.BatchClaim(max_count=6).claims:
        api.report(claim.operation.id, w.add_spend("0.50", "llm"), claim_token=claim.claim_token)
    members = api.list(group_id="g")
    assert sum(Decimal(one.cost_usd) for one in members) == 1
    assert sum(Decimal(one.late_spend_usd or 0) for one in members) == 2
    assert api.GetGroup(group_id="g").group.cost_usd == "3.000000"
    (row,) = api.GetUsage(group_by=["spend_key"]).rows
    assert (row.keys, row.cost_usd) == ({"spend_key": "llm"}, "3.000000")


def test_late_spend_reaches_the_budget_of_the_group(api):
    api.SetGroup(group_id="g", limits={"budget_usd": "5"})
    token = stop_by_budget(api, group_id="g")
    api.Create(spec={"id": "other", "group_id": "g"}, lease={})
    for _ in range(2):
        api.report("op", w.add_spend("4"), claim_token=token, request_id="payment")
    assert ended(api, "other").failure.code == "group_budget_reached"
    assert history(api, "op")[-1].operation.late_spend_usd == "4.000000"


@pytest.mark.slow
def test_machines_that_never_get_an_agent_are_charged_until_the_budget_stops_them(api):
    policy = {"budget_usd": "6", "max_attempts": 4, "retry_delay": seconds(0)}
    api.create("op", job={}, policy=policy)
    shown = []
    while not (job := api.get("op")).done:
        shown.append(Decimal(job.cost_usd))
        if token := api.Claim(lease={"duration": seconds(1)}).claim_token:
            api.report("op", w.up("14400"), claim_token=token)
    assert (job.failure.code, round(Decimal(job.cost_usd), 4)) == ("budget_reached", 6)
    assert shown == sorted(shown)


def test_it_keeps_its_slot_and_its_lock_until_the_release(api):
    api.SetGroup(group_id="g", limits={"max_parallel": 1})
    token = stop_by_budget(api, group_id="g", locks=["x"])
    api.BatchCreate(specs=[{"id": "slot", "group_id": "g"}, {"id": "lock", "locks": ["x"]}])
    assert api.Heartbeat(claim_tokens=[token]).lost_tokens == [token]
    assert not api.Claim().claim_token
    assert api.get("lock").blocker == pb.Blocker(lock="x", holder_id="op", winding_down=True)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.BatchClaim, max_count=2, wait_seconds=30)
        api.report("op", w.RELEASE, claim_token=token)
    assert [claim.operation.id for claim in waiting.result().claims] == ["slot", "lock"]
    api.create("next", locks=["x"])
    assert api.get("next").blocker == pb.Blocker(lock="x", holder_id="lock")


@pytest.mark.slow
def test_nothing_leaks_when_the_holder_and_the_server_both_die(start_server, db):
    server = start_server(db=db)
    with Api(server.address) as api:
        stop_by_budget(api, grace=1, locks=["x"])
        api.create("next", locks=["x"])
    server.kill()
    with Api(start_server(db=db).address) as api:
        assert api.Claim(wait_seconds=30).operation.id == "next"


def test_a_follower_gets_the_last_words_and_a_wait_ends_before_them(api):
    first = api.Create(spec={"id": "op", "policy": {"budget_usd": "1"}}, lease={}).claim_token
    api.Append(id="op", claim_token=first, chunks=[{"text": "one"}])
    api.report("op", {"requeue": {}}, claim_token=first)
    token = api.Claim().claim_token
    api.report("op", w.spend("1"), claim_token=token)
    assert ended(api, "op").HasField("winding_down_until")
    with pytest.raises(AlreadyDone):
        api.Append(id="op", claim_token=first, chunks=[{"text": "stale"}])
    with api.ReadOutput(id="op", follow=True) as follower:
        pages = [next(follower)]
        api.Append(id="op", claim_token=token, chunks=[{"text": "two"}])
        pages.append(next(follower))
        assert not any(page.done for page in pages)
        api.report("op", w.RELEASE, claim_token=token)
        assert next(follower).done
    chunks = [chunk for page in pages for chunk in page.chunks]
    assert [(one.text, one.attempt, one.claim) for one in chunks] == [("one", 1, 1), ("two", 1, 2)]
    with pytest.raises(AlreadyDone):
        api.Append(id="op", claim_token=token, chunks=[{"text": "late"}])


@pytest.mark.parametrize("from_checkpoint", [True, False])
def test_a_rerun_waits_for_its_original_and_takes_the_last_checkpoint(api, from_checkpoint):
    token = stop_by_budget(api)
    rerun = api.Rerun(id="op", from_checkpoint=from_checkpoint).operation
    assert (rerun.queue_reason, rerun.blocker.holder_id) == (pb.QUEUE_REASON_WINDING_DOWN, "op")
    assert not api.Claim().claim_token
    assert not api.Claim(filter={"ids": [rerun.id]}).claim_token
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.Claim, wait_seconds=30)
        api.report("op", w.CHECKPOINT, w.RELEASE, claim_token=token)
    claim = waiting.result()
    assert claim.operation.id == rerun.id
    assert claim.checkpoint.string_value == ("step 3" if from_checkpoint else "")
    assert (rerun.has_checkpoint, claim.operation.has_checkpoint) == (False, from_checkpoint)


def test_a_rerun_of_a_rerun_cannot_get_ahead_of_the_original(api):
    token = stop_by_budget(api)
    id = api.Cancel(id=api.Rerun(id="op", from_checkpoint=True).operation.id).operation.id
    with pytest.raises(WrongState, match="winding down"):
        api.Rerun(id=id)
    api.report("op", w.CHECKPOINT, w.RELEASE, claim_token=token)
    api.Rerun(id=id, from_checkpoint=True)
    assert api.Claim().checkpoint.string_value == "step 3"


def test_a_purge_leaves_it_alone_and_spend_for_erased_work_is_not_found(api):
    token = stop_by_budget(api)
    answer = api.Purge(filter={"ids": ["op"]})
    assert (answer.purged, answer.unfinished) == (0, 1)
    api.report("op", w.RELEASE, claim_token=token)
    assert api.Purge(filter={"ids": ["op"]}).purged == 1
    with pytest.raises(NotFound):
        api.report("op", w.spend("2"), claim_token=token)


@pytest.mark.slow
def test_retention_leaves_it_alone(start_server, db):
    with Api(start_server("--keep-operations", "1s", db=db).address) as api:
        token = stop_by_budget(api)
        api.Cancel(id=api.create("later").id)
        eventually(lambda: [one.id for one in api.list()] == ["op"])
        api.report("op", w.RELEASE, claim_token=token)
        eventually(lambda: not api.list())
