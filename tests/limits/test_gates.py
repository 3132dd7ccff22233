"""No claim is granted over max_parallel or a held lock, and blocked work delays nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import InvalidField, LimitExceeded, NotFound
from runwatch.v1 import operation_pb2 as pb
from tests.kinds.calls import ended, history, seconds, state
from tests.lifecycle import work as w
from tests.support.clock import wait_for_timers
from tests.support.servers import eventually


def cap(api, max_parallel, group="g"):
    return api.SetGroup(group_id=group, limits={"max_parallel": max_parallel}).group


def take(api, count=100, **filter):
    claims = api.BatchClaim(filter=filter, max_count=count).claims
    return {claim.operation.id: claim.claim_token for claim in claims}


def finish(api, held, id):
    api.report(id, w.CANCELLED, claim_token=held.pop(id))


def test_the_highest_priority_goes_first_and_then_the_earliest(api):
    cap(api, 9)
    for id, priority in zip("abcde", (0, -100, 5, 100, 5), strict=True):
        api.create(id, priority=priority, group_id="g" if id in "ae" else "")
    assert [api.Claim().operation.id for _ in range(5)] == list("dceab")


@pytest.mark.parametrize("limits_first", [True, False])
def test_a_group_runs_no_more_than_its_limit_and_delays_nothing_behind_it(api, limits_first):
    if limits_first:
        assert not cap(api, 2).done
    api.BatchCreate(specs=[{"id": f"m{n}", "group_id": "g"} for n in range(60)])
    api.create("outsider")
    cap(api, 2)
    held = take(api) | take(api)
    assert list(held) == ["m0", "m1", "outsider"]
    waiting = api.get("m2")
    assert waiting.queue_reason == pb.QUEUE_REASON_MAX_PARALLEL
    assert waiting.blocker == pb.Blocker(active=2, max_parallel=2)
    assert api.list(ids=["m2"]) == [waiting]

    finish(api, held, "m0")
    assert not api.get("m2").queue_reason
    assert list(take(api)) == ["m2"]
    assert len(history(api, "m3")) == 1
    assert (cap(api, 0).active, take(api)) == (2, {})
    api.SetGroup(group_id="g", clear=["max_parallel"])
    assert len(take(api)) == 57


def test_a_free_slot_goes_to_whichever_member_a_worker_can_take(api):
    cap(api, 1)
    for id, spec in {
        "a": {},
        "b": {"name": "x"},
        "c": {"tags": {"t": "1"}},
        "d": {"job": {}},
    }.items():
        api.BatchCreate(specs=[{"group_id": "g"}] * 30)
        api.create(id, group_id="g", **spec)
    wanted = {"a": {"ids": ["a"]}, "b": {"names": ["x"]}, "c": {"tags": {"t": "1"}}}
    for id, filter in (wanted | {"d": {"kinds": ["KIND_JOB"]}}).items():
        held = take(api, **filter)
        assert (list(held), take(api)) == ([id], {})
        finish(api, held, id)


def test_work_holds_all_its_locks_or_none(api):
    for id, locks in {"a": ["x"], "ab": ["y", "x", "y"], "b": ["y"], "c": ["z/ü"]}.items():
        api.create(id, locks=locks)
    held = take(api)
    assert list(held) == ["a", "c"]
    assert api.get("ab").blocker == pb.Blocker(lock="x", holder_id="a")
    api.report("b", w.START)
    finish(api, held, "a")
    assert (take(api), api.get("ab").blocker.holder_id) == ({}, "b")
    api.report("b", w.CANCELLED)
    assert list(take(api)) == ["ab"]
    assert api.get("ab").locks == ["x", "y"]


def test_reads_give_the_weightiest_reason(api):
    def reason():
        return pb.QueueReason.Name(api.get("op").queue_reason).removeprefix("QUEUE_REASON_")

    api.create("op", group_id="g", locks=["x"], job={})
    api.report("op", {"requeue": {"reason": "QUEUE_REASON_NO_CAPACITY"}})
    reasons = [reason()]
    cap(api, 0)
    reasons.append(reason())
    api.create("fact", group_id="g", locks=["x"])
    api.report("fact", {"start": {}})
    reasons.append(reason())
    assert api.GetGroup(group_id="g").group.active == 1
    api.SetGroup(group_id="g", limits={"budget_usd": "1"})
    api.report("fact", w.spend("1"))
    assert [*reasons, reason()] == ["NO_CAPACITY", "MAX_PARALLEL", "VOLUME_BUSY", "BUDGET"]


@pytest.mark.slow
def test_a_lost_worker_frees_its_slot_and_its_lock_for_a_waiting_claim(api):
    cap(api, 1)
    api.BatchCreate(specs=[{"id": id, "group_id": "g", "locks": ["x"]} for id in "ab"])
    api.Claim(lease={"duration": seconds(1)})
    assert api.Claim(wait_seconds=30).operation.id == "b"
    assert api.get("a").failure.code == "worker_lost"


@pytest.mark.slow
def test_capacity_wait_starts_again_while_a_limit_blocks(api):
    cap(api, 0)
    api.create("op", group_id="g", policy={"capacity_wait": seconds(0.2)})
    wait_for_timers(api, 0.7)
    assert (state(api.get("op")), len(history(api, "op"))) == ("queued", 1)
    cap(api, 1)
    assert ended(api, "op").failure.code == "no_capacity"


@pytest.mark.slow
def test_reserved_work_waits_for_its_creator_and_takes_its_turn_by_priority(api):
    cap(api, 1)
    lease = {"worker": "me", "duration": seconds(1)}
    first = api.Create(spec={"id": "first", "group_id": "g"}, lease={}).claim_token
    for id, priority in {"gone": 9, "low": 0, "high": 5}.items():
        made = api.Create(spec={"id": id, "group_id": "g", "priority": priority}, lease=lease)
        assert (made.claim_token, made.operation.reserved_by) == ("", "me")
    with ThreadPoolExecutor() as pool:
        low, high = (
            pool.submit(api.Claim, filter={"ids": [id]}, wait_seconds=50) for id in ("low", "high")
        )
        wait_for_timers(api, 1.5)
        assert "stopped waiting" in ended(api, "gone").cancel_detail.reason
        api.report("first", w.SUCCEED, claim_token=first)
        assert not take(api)
        api.report("high", w.SUCCEED, claim_token=high.result().claim_token)
        assert low.result().operation.id == "low"


@pytest.mark.slow
def test_a_retry_can_be_kept_for_its_worker_and_is_released_if_that_goes(api):
    spec = {"id": "op", "policy": {"max_attempts": 3, "retry_delay": seconds(0.05)}}
    lease = {"worker": "me", "duration": seconds(1)}
    token = api.Create(spec=spec, lease=lease).claim_token
    assert api.report("op", w.RETRY, claim_token=token, reserve=True).reserved_by == "me"
    token = api.Claim(filter={"ids": ["op"]}, lease=lease, wait_seconds=30).claim_token
    failed = api.report("op", w.RETRY, claim_token=token, reserve=True)
    taken = api.Claim(wait_seconds=30).operation
    assert taken.attempt == 3
    assert taken.updated_at.ToNanoseconds() - failed.updated_at.ToNanoseconds() >= 10**9


def test_a_label_keeps_a_retrys_delay(api):
    spec = {"id": "op", "policy": {"max_attempts": 2, "retry_delay": seconds(600)}}
    due = api.report("op", w.RETRY, claim_token=api.Create(spec=spec, lease={}).claim_token)
    assert api.report("op", w.REQUEUE).next_attempt_at == due.next_attempt_at
    assert not take(api)
    api.report("op", {"requeue": {}})
    assert eventually(lambda: take(api))


def test_bad_limits_are_refused_by_field(api):
    for call, fields, refusal, field in [
        (api.Create, {"spec": {"priority": 101}}, LimitExceeded, "spec.priority"),
        (api.Create, {"spec": {"locks": list("abcdefghi")}}, LimitExceeded, "spec.locks"),
        (api.Create, {"spec": {"locks": [""]}}, InvalidField, "spec.locks[0]"),
        (api.SetGroup, {"group_id": "g", "limits": {"size": -1}}, InvalidField, "limits.size"),
        (api.SetGroup, {"group_id": "g", "clear": ["colour"]}, InvalidField, "clear[0]"),
        (
            api.SetGroup,
            {"group_id": "g", "limits": {"size": 1}, "clear": ["size"]},
            InvalidField,
            "clear[0]",
        ),
        (api.CancelGroup, {"group_id": "g", "close": True}, NotFound, "group_id"),
    ]:
        with pytest.raises(refusal) as refused:
            call(**fields)
        assert refused.value.field == field


def test_reading_a_delayed_retry_that_has_a_lock_spoils_no_later_read(api):
    policy = {"max_attempts": 2, "retry_delay": seconds(600)}
    api.create("op", locks=["volume"], policy=policy)
    api.report("op", w.RETRY, claim_token=take(api)["op"])
    # The calls must meet on one of the server's several connections.
    for _ in range(3):
        assert [state(api.Get(id="op").operation) for _ in range(8)] == ["queued"] * 8
        assert [operation.id for operation in api.List().operations] == ["op"]


def test_a_pause_keeps_the_limit(api):
    cap(api, 2)
    api.BatchCreate(specs=[{"id": id, "group_id": "g"} for id in "abc"])
    paused = api.SetGroup(group_id="g", limits={"paused": True}).group
    assert (paused.limits, take(api)) == (pb.GroupLimits(max_parallel=2, paused=True), {})
    assert api.get("a").queue_reason == pb.QUEUE_REASON_MAX_PARALLEL
    resumed = api.SetGroup(group_id="g", limits={"paused": False}).group
    assert (resumed.limits, list(take(api))) == (pb.GroupLimits(max_parallel=2), ["a", "b"])
    cap(api, 0)
    api.SetGroup(group_id="g", limits={"paused": False})
    assert list(take(api)) == ["c"]
