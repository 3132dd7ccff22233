"""Fenced: one claim at most holds an operation. Live: the server moves abandoned work on."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from runwatch.shared.errors import ClaimLost, ClaimRequired
from runwatch.v1 import operation_pb2 as pb
from tests.support.api import Api
from tests.support.clock import wait_for_an_outage, wait_until
from tests.support.servers import eventually

SHORT = {"worker": "w", "duration": {"seconds": 1}}
RETRIED = {"max_attempts": 2, "retry_delay": {"nanos": 1_000_000}}


def test_claims_take_the_earliest_created_match_with_its_input(api):
    api.create("run", input={"string_value": "go"})
    api.create("job", job={}, name="train")
    api.create("task", generation={})
    job = api.Claim(filter={"names": ["train"]}, lease={"worker": "gpu-1"}).operation
    assert (job.id, job.state, job.holder.worker) == ("job", pb.STATE_STARTING, "gpu-1")
    run, task, nothing = (api.Claim() for _ in range(3))
    assert (run.operation.state, run.operation.input.string_value) == (pb.STATE_RUNNING, "go")
    assert task.operation.id == "task"
    assert not nothing.claim_token


def test_fenced_racing_claimers_never_share_an_operation(api):
    ids = api.BatchCreate(specs=[{}] * 60).ids

    def drain(_):
        return list(iter(lambda: api.Claim().operation.id, ""))

    with ThreadPoolExecutor(8) as pool:
        taken = [id for claimed in pool.map(drain, range(8)) for id in claimed]
    assert sorted(taken) == sorted(ids)


def test_fenced_a_lost_claim_changes_nothing(api):
    first = api.Create(spec={"id": "a", "policy": RETRIED}, lease=SHORT)
    second = api.Claim(wait_seconds=30)
    assert second.operation.attempt == 2
    assert second.operation.attempts[0].failure.code == "worker_lost"
    with pytest.raises(ClaimLost):
        api.report("a", {"succeed": {}}, claim_token=first.claim_token)
    with pytest.raises(ClaimRequired):
        api.report("a", {"succeed": {}})
    beat = api.Heartbeat(claim_tokens=[first.claim_token, second.claim_token, "nonsense"])
    assert beat.lost_tokens == [first.claim_token, "nonsense"]
    assert api.get("a").revision == second.operation.revision


def test_a_heartbeat_renews_the_lease_and_makes_no_event(api):
    claimed = api.Create(spec={"id": "a"}, lease={})
    api.Heartbeat(claim_tokens=[claimed.claim_token])
    renewed = api.get("a")
    assert renewed.revision == claimed.operation.revision
    before, after = (op.holder.expires_at.ToNanoseconds() for op in (claimed.operation, renewed))
    assert after > before


def test_waiting_claims_are_woken_one_for_each_new_operation(api, each_server):
    with ThreadPoolExecutor(5) as pool:
        claims = [pool.submit(api.Claim, wait_seconds=30) for _ in range(5)]
        eventually(lambda: each_server.metric("runwatch_watchers") >= 5)
        ids = [*api.BatchCreate(specs=[{}] * 4).ids, api.create().id]
    assert sorted(claim.result().operation.id for claim in claims) == sorted(ids)


def test_a_waiting_claim_wakes_when_requeued_work_falls_due(api):
    due = datetime.now(UTC) + timedelta(seconds=0.5)
    api.create("a")
    api.report("a", {"requeue": {"reason": "QUEUE_REASON_BUDGET", "next_attempt_at": due}})
    claimed = api.Claim(wait_seconds=30).operation
    assert claimed.state_changed_at.ToDatetime(UTC) >= due


@pytest.mark.slow
def test_a_waiting_claim_comes_back_empty_before_its_deadline(api):
    assert not api.Claim(wait_seconds=120, timeout=1.5).claim_token


@pytest.mark.slow
@pytest.mark.parametrize("update", [{"launch": {}}, {"start": {}}], ids=["starting", "running"])
def test_live_work_whose_worker_dies_fails_and_its_cost_stops(api, update):
    token = api.Create(spec={"id": "a", "job": {}}, lease=SHORT).claim_token
    machine = {"machine_up": {"cost_per_hour": "3600"}}
    holder = api.report("a", update, machine, claim_token=token).holder
    job = api.get("a", wait_seconds=30)
    assert (job.state, job.failure.code) == (pb.STATE_FAILED, "worker_lost")
    assert (job.job.machines[0].down_at, job.cost_usd) == (holder.expires_at, "1.000000")


@pytest.mark.slow
def test_live_a_cancel_that_the_worker_ignores_takes_effect_after_the_grace(api):
    policy = {"cancel_grace": {"seconds": 1}}
    token = api.Create(spec={"id": "a", "policy": policy}, lease={}).claim_token
    asked = api.Cancel(id="a", reason="wrong data").operation
    assert (asked.state, asked.cancel_requested) == (pb.STATE_RUNNING, True)
    assert api.Heartbeat(claim_tokens=[token]).cancel_requested_tokens == [token]
    assert api.get("a", wait_seconds=30).state == pb.STATE_CANCELLED
    assert api.Heartbeat(claim_tokens=[token]).lost_tokens == [token]


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["restart", "freeze"])
def test_an_outage_longer_than_the_lease_fails_only_the_worker_that_is_gone(
    start_server, db, outage
):
    server = start_server(db=db)
    lease = {"duration": {"seconds": 2}}
    with Api(server.address) as api:
        healthy, gone = (api.Create(spec={"id": id}, lease=lease) for id in ("healthy", "gone"))
        if outage == "restart":
            server.kill()
            wait_until(gone.operation.holder.expires_at)
            server.start()
        else:
            server.freeze()
            wait_for_an_outage()
            server.thaw()
        # The timers have dealt with the overdue lease, one way or the other, before any report.
        eventually(lambda: api.get("healthy").holder != healthy.operation.holder)
        assert api.report("healthy", {"succeed": {}}, claim_token=healthy.claim_token).done
        assert api.get("gone", wait_seconds=30).failure.code == "worker_lost"
