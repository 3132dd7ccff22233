"""A group's budget, its size and its closing; and reruns."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from runwatch.shared.errors import InsufficientCredits, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_RERUN
from runwatch_server.common.access import Principal
from runwatch_server.common.selection import Owner
from runwatch_server.common.times import SECOND
from runwatch_server.drivers import connect
from runwatch_server.features.limits.writes import set_limits
from tests.kinds.calls import between, ended, history, seconds, state
from tests.lifecycle import work as w
from tests.lifecycle.clocked_store import SCOPE, ClockedStore, creating_write, reporting_write


def limit(api, **limits):
    return api.SetGroup(group_id="g", limits=limits).group


def group(api, **fields):
    return api.GetGroup(group_id="g", **fields).group


def test_machines_stop_counting_at_the_moment_that_the_budget_is_reached(api):
    limit(api, budget_usd="0.3")
    api.BatchCreate(specs=[{"id": id, "group_id": "g", "job": {}} for id in "abcq"])
    api.BatchReport(
        reports=[
            {"id": id, "scope": {"workspace": api.workspace}, "updates": [w.up("3600")]}
            for id in "abc"
        ]
    )
    failed = [ended(api, id) for id in "abc"]
    found = group(api)
    assert {(job.failure.code, job.cost_usd) for job in failed} == {
        ("group_budget_reached", "0.100000")
    }
    assert [job.ended_at for job in failed] == [found.budget_reached_at] * 3
    assert (found.cost_usd, found.active, found.done) == ("0.300000", 0, False)
    assert (api.get("q").blocker.budget_usd, api.Claim().claim_token) == ("0.300000", "")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.Claim, wait_seconds=30)
        assert not limit(api, budget_usd="1").HasField("budget_reached_at")
        assert waiting.result().operation.id == "q"


def test_spend_and_backdated_time_count_in_full_and_the_budget_is_reached_when_they_are_told(api):
    limit(api, budget_usd="1")
    api.BatchCreate(
        specs=[{"id": id, "group_id": "g", "job": {}} for id in ("late", "other", "fact")]
    )
    api.report("other", {"start": {}})
    hour_ago = {"seconds": api.get("late").created_at.seconds - 3600}
    late = api.report("late", w.up("5", at=hour_ago))
    assert (late.failure.code, Decimal(late.cost_usd) >= 5) == ("group_budget_reached", True)
    assert ended(api, "other").ended_at == late.ended_at == group(api).budget_reached_at
    fact = api.report("fact", {"start": {}}, w.spend("2"))
    assert (fact.failure.code, fact.cost_usd) == ("group_budget_reached", "2.000000")


def test_a_budget_of_nothing_allows_free_work_and_a_success_that_overspends_stands(api):
    limit(api, budget_usd="0")
    api.create("op", group_id="g", policy={"max_attempts": 3})
    token = api.Claim().claim_token
    assert state(api.report("op", w.spend("9"), w.SUCCEED, claim_token=token)) == "succeeded"
    assert group(api).budget_used_usd == "9.000000"


def test_a_group_with_a_size_is_not_done_between_its_steps(api):
    limit(api, size=2)
    api.create("one", group_id="g")
    with (
        api.Watch(filter={"group_id": "g"}, until_done=True) as stream,
        ThreadPoolExecutor() as pool,
    ):
        watching, waiting = pool.submit(list, stream), pool.submit(group, api, wait_seconds=30)
        api.report("one", w.FAIL)
        api.report(api.Rerun(id="one").operation.id, w.SUCCEED)
        assert (group(api).done, group(api).superseded) == (False, 1)
        api.create("two", group_id="g")
        api.report("two", w.SUCCEED)
        assert waiting.result().total == 3
        *_, last = (event for response in watching.result() for event in response.events)
        assert (last.operation.id, last.operation.done) == ("two", True)


def test_closing_a_group_ends_its_waits_and_refuses_later_members(api):
    limit(api, size=5)
    api.create("one", group_id="g")
    api.report("one", w.FAIL)
    with api.Watch(filter={"group_id": "g"}, until_done=True) as stream:
        stream.until(lambda response: response.synced)
        closed = api.CancelGroup(group_id="g", close=True).group
        assert (closed.closed, closed.done) == (True, True)
        assert not [event for response in stream for event in response.events]
    for call in (lambda: api.create(group_id="g"), lambda: api.Rerun(id="one")):
        with pytest.raises(WrongState, match="closed"):
            call()
    api.SetGroup(group_id="g", clear=["closed"])
    assert api.create(group_id="g")


def test_a_rerun_has_the_same_spec_once_and_may_go_on_from_the_checkpoint(api):
    spec = {"name": "train", "tags": {"a": "b"}, "priority": 3, "locks": ["x"], "job": {}}
    api.create("old", input={"number_value": 7}, policy={"max_attempts": 4}, **spec)
    with pytest.raises(WrongState, match="only finished"):
        api.Rerun(id="old")
    old = api.report("old", w.CHECKPOINT, w.FAIL)
    new = api.Rerun(id="old", from_checkpoint=True).operation
    assert api.Rerun(id="old").operation == new
    assert (new.rerun_of, api.get("old").rerun_as, new.kind) == ("old", new.id, pb.KIND_JOB)
    for name in ("name", "tags", "priority", "locks", "policy"):
        assert getattr(new, name) == getattr(old, name)
    claimed = api.Claim()
    assert (claimed.operation.input.number_value, claimed.checkpoint.string_value) == (7, "step 3")
    last = history(api, "old")[-1]
    assert (last.cause, last.operation.ended_revision) == (CAUSE_RERUN, old.revision)


def test_a_rerun_is_charged_and_must_be_approved_like_the_original(api):
    api.Grant(points="3", request_id="r")
    api.create("task", generation={"points_per_image": "2"})
    api.report("task", w.image(0))
    with pytest.raises(InsufficientCredits, match="rerunning task") as refused:
        api.Rerun(id="task")
    assert (refused.value.field, api.get("task").rerun_as) == ("id", "")

    api.create("run", run={"approval": {"key": "k", "prompt": "Pay?", "timeout": seconds(60)}})
    api.Cancel(id="run")
    (asked,) = api.Rerun(id="run").operation.run.approvals
    assert (asked.prompt, between(asked.requested_at, asked.expires_at)) == ("Pay?", seconds(60))


def test_timers_that_were_due_before_the_budget_count_first_however_late_all_fire(db):
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
    store, hour = ClockedStore(database), 3600 * SECOND
    store.run(set_limits(Owner("g", *SCOPE), pb.GroupLimits(budget_usd="10"), (), Principal("")))
    for id, policy in {"short": {"max_runtime": seconds(3600)}, "long": {}}.items():
        store.run(creating_write({"id": id, "group_id": "g", "job": {}, "policy": policy}))
        store.run(reporting_write(id, updates=[w.up("2")]))
    store.now += 9 * hour
    store.run(reporting_write("long", updates=[w.exit_with(0)]))
    found = [(store.get(id).failure.code, store.get(id).cost_usd) for id in ("short", "long")]
    store.close()
    assert found == [("max_runtime", "2.000000"), ("group_budget_reached", "8.000000")]
