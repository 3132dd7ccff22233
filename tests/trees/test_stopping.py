"""A cancel, a failure and a budget go down a tree."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.times import SECOND
from runwatch_server.drivers import connect
from runwatch_server.kernel import sweeps, transaction
from runwatch_server.kernel.write import as_write
from runwatch_server.kernel.writes.heartbeat import RenewLeases
from runwatch_server.kernel.writes.maintenance import FireTimers
from tests.kinds.calls import ended
from tests.lifecycle.clocked_store import ClockedStore, creating_write, key, reporting_write
from tests.lifecycle.work import FAIL, SUCCEED, add_spend, exit_with, up
from tests.support.api import Api
from tests.trees.calls import grow, hold, states


def test_a_cancel_reaches_all_below_with_its_reason_and_each_ones_grace(api):
    grow(api, "r", "r/a", "a/x", "a/y", "r/b", "other")
    token = hold(api, "x")
    api.report("b", SUCCEED)
    api.report("a", SUCCEED)
    root = api.Cancel(id="r", reason="wrong data", on_behalf_of="ada").operation
    assert root.tree.counts == {"cancelled": 2, "succeeded": 2, "running": 1}
    detail = api.get("x").cancel_detail
    assert (detail.reason, detail.on_behalf_of) == ("r was cancelled: wrong data", "ada")
    assert api.Heartbeat(claim_tokens=[token]).cancel_requested_tokens == [token]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, "a", wait_seconds=30, wait_for_tree=True)
        api.report("x", {"cancelled": {}}, claim_token=token)
        assert waiting.result(20).tree.done
    assert states(api, ["other"]) == ["queued"]


def test_only_an_ending_without_success_cancels_below(api):
    grow(api, "r", "r/a", "a/x", "r/b", "b/y", policy={"max_attempts": 2})
    api.report("r", {"fail": {"code": "busy", "retryable": True}})
    api.report("a", FAIL)
    api.report("b", SUCCEED)
    assert states(api, "raxby") == ["queued", "failed", "cancelled", "succeeded", "queued"]
    assert api.get("x").cancel_detail.reason == "a failed"
    finished = api.get("b")
    assert api.Cancel(id="b").operation.revision == finished.revision
    assert states(api, "rby") == ["queued", "succeeded", "cancelled"]
    timed = {"id": "t", "policy": {"timeout": {"nanos": 1000}}}
    api.BatchCreate(specs=[timed, {"id": "z", "parent_id": "t"}])
    assert ended(api, "z").cancel_detail.reason == "t timed out"


def test_a_budget_bounds_all_below_to_the_microsecond_also_after_success(api):
    api.create("r", policy={"budget_usd": "0.3"})
    grow(api, "r/a", "a/b", "r/q", job={})
    api.report("r", add_spend("0.1"), SUCCEED)
    scope = {"workspace": api.workspace}
    api.BatchReport(reports=[{"id": id, "scope": scope, "updates": [up("3600")]} for id in "ab"])
    tree = api.get("r", wait_seconds=30, wait_for_tree=True).tree
    assert (tree.cost_usd, tree.counts) == ("0.300000", {"succeeded": 1, "failed": 3})
    failed = [api.get(id) for id in "abq"]
    assert {(one.failure.code, one.ended_at.ToMicroseconds()) for one in failed} == {
        ("budget_reached", failed[0].job.machines[0].up_at.ToMicroseconds() + 100_000)
    }


def test_spend_that_reaches_a_budget_fails_a_small_tree_in_the_same_commit(api):
    api.create("r", policy={"budget_usd": "1"})
    grow(api, "r/a", "r/b")
    api.report("a", add_spend("1.5"), SUCCEED)
    assert states(api, "rab") == ["failed", "succeeded", "failed"]
    assert len({api.get(id).updated_at.ToMicroseconds() for id in "rab"}) == 1


def test_descendants_count_in_a_groups_cost_budget_and_cancel_but_take_no_slot(api):
    api.create("r", group_id="g")
    api.create("a", parent_id="r", group_id="g")
    grow(api, "a/x", "a/y", "a/z")
    api.SetGroup(group_id="g", limits={"max_parallel": 0, "budget_usd": "1"})
    api.report("r", SUCCEED)
    api.report("a", add_spend("0.25"), SUCCEED)
    claim = api.Claim()
    assert api.report("x", add_spend("0.75"), claim_token=claim.claim_token).failure.code == (
        "group_budget_reached"
    )
    group, waiting = api.GetGroup(group_id="g").group, api.get("y")
    assert (group.cost_usd, group.total, group.active) == ("1.000000", 2, 0)
    assert (waiting.queue_reason, waiting.blocker.group_id) == (pb.QUEUE_REASON_BUDGET, "g")
    assert not api.Claim().claim_token
    with ThreadPoolExecutor() as pool:
        claiming = pool.submit(api.Claim, wait_seconds=30)
        api.SetGroup(group_id="g", limits={"budget_usd": "2"})
        assert claiming.result(20).operation.id == "y"
    api.CancelGroup(group_id="g")
    assert [api.get(id).cancel_requested for id in "yz"] == [True, True]


@pytest.mark.slow
def test_a_cancel_that_is_cut_short_by_a_kill_goes_on_and_lets_nothing_be_claimed(db, start_server):
    server, count = start_server(db=db), 2000
    with Api(server.address) as api:
        grow(api, "r")
        for first in range(0, count, 1000):
            grow(api, *(f"r/c{n}" for n in range(first, first + 1000)))
        api.create("other")
        assert api.Cancel(id="r").operation.tree.counts["queued"] > count / 2
        server.kill()
    with Api(start_server(db=db).address) as api:
        assert [claim.operation.id for claim in api.BatchClaim(max_count=5).claims] == ["other"]
        tree = api.get("r", wait_seconds=60, wait_for_tree=True).tree
    assert tree.counts == {"cancelled": count + 1}


@pytest.mark.parametrize("earliest", ["timers", "report", "heartbeat"])
def test_an_outer_budget_waits_for_the_machines_that_an_inner_one_stops(db, monkeypatch, earliest):
    monkeypatch.setattr(sweeps, "SLICE", 2)
    monkeypatch.setattr(transaction, "_FULL_COMMANDS", 5)
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        store = ClockedStore(database)
        store.run(creating_write({"id": "root", "policy": {"budget_usd": "11"}}))
        store.run(creating_write({"id": "a", "parent_id": "root", "policy": {"budget_usd": "5"}}))
        for n in range(20):
            store.run(creating_write({"id": f"j{n}", "parent_id": "a", "job": {}}))
        for n in range(10, 20):
            store.run(reporting_write(f"j{n}", updates=[up("360")]))
        spec = {"id": "m", "parent_id": "root", "job": {}, "policy": {"timeout": {"seconds": 30}}}
        token = store.run(creating_write(spec, lease=600 * SECOND))[0].claim_token
        store.run(reporting_write("m", claim_token=token, updates=[up("3600")]))
        store.now += 60 * SECOND
        writes = {
            "timers": FireTimers(),
            "report": reporting_write("m", claim_token=token, updates=[exit_with(0)]),
            "heartbeat": RenewLeases([(token, key("m"))]),
        }
        first = store.run(writes[earliest])[1]
        while store.run(FireTimers())[0] == 0:
            pass
        tree = store.run(as_write()(lambda tx: tx.view(tx.get(key("root"))))())[0].tree
        store.close()
    assert first[0].operation.id == "j10"
    assert (tree.cost_usd, tree.counts) == ("11.000000", {"failed": 23})
