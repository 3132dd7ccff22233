"""What a child takes from its parent, when it is refused, and what a tree adds up to."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import InvalidField, LimitExceeded, NotFound, WrongState
from tests.lifecycle.work import FAIL, SUCCEED, add_spend
from tests.support.api import Api
from tests.trees.calls import grow, hold, ids


def test_a_tree_adds_up_all_that_is_below_and_makes_no_event_above(api):
    grow(api, "r", "r/a", "a/x", "r/b")
    api.create("g", parent_id="a", generation={"image_count": 2, "points_per_image": "1.5"})
    api.report("g", {"image": {"index": 0, "url": "u"}}, {"fail": {"code": "broken"}})
    api.report("x", add_spend("0.0000004"), SUCCEED)
    api.report("b", add_spend("1.0000004"), FAIL)
    api.report("b", add_spend("2"))
    api.Adjust(id="b", usd="50", request_id="invoice")
    root, branch, leaf = map(api.get, "rax")
    assert [(one.parent_id, one.root_id) for one in (root, branch, leaf)] == [
        ("", ""),
        ("r", "r"),
        ("a", "r"),
    ]
    assert root.tree.counts == {"queued": 2, "succeeded": 1, "failed": 2}
    assert (root.tree.cost_usd, root.tree.net_charged_points) == ("3.000001", "1.5")
    assert (branch.tree.total, branch.tree.cost_usd) == (3, "0.000000")
    assert not leaf.HasField("tree")
    assert len(api.ListEvents(id="r").events) == 1
    assert not api.report("r", SUCCEED).tree.done
    api.report("a", SUCCEED)
    assert api.list(ids=["r"])[0].tree.done


def test_each_event_of_a_parent_has_the_totals_of_its_moment(api):
    grow(api, "r")
    api.report("r", {"start": {}})
    api.report("r", {"progress": {"current": 1}})
    for step, id in enumerate("ab", 2):
        grow(api, f"r/{id}")
        api.report("r", {"progress": {"current": step}})
    assert [event.operation.tree.total for event in api.ListEvents(id="r").events] == [
        0,
        0,
        0,
        2,
        3,
    ]


def test_a_child_takes_the_account_and_the_tags_that_it_lacks(api):
    tags = {"team": "red", "step": "plan", "runwatch.scheduler": "celery"}
    api.create("r", account="acme", tags=tags, group_id="g", priority=5)
    child = api.create("a", parent_id="r", tags={"step": "fetch"})
    assert (child.account, child.group_id, child.priority) == ("acme", "", 0)
    assert child.tags == {"team": "red", "step": "fetch"}
    assert api.create("b", parent_id="a", account="other").account == "other"
    assert ids(api, account="acme", tags={"team": "red"}) == "ar"
    api.Cancel(id="r")
    assert api.create("a", parent_id="r", tags={"step": "fetch"}).done


def test_a_parent_that_takes_no_child_refuses_the_whole_batch(api, each_server):
    with Api(each_server.address, f"{api.workspace}-other") as other:
        other.create("foreign")
    grow(
        api, "1", *(f"{level}/{level + 1}" for level in range(1, 16)), "done", "held", "held/below"
    )
    api.report("done", SUCCEED)
    hold(api, "held"), hold(api, "below")
    api.Cancel(id="held")
    api.create("locked", locks=["volume"], tags={f"t{n}": "" for n in range(64)})
    api.create("between", parent_id="locked")
    before = ids(api)
    for spec, refusal, field, words in (
        ({"parent_id": "missing"}, NotFound, "parent_id", "no operation missing"),
        ({"parent_id": "foreign"}, NotFound, "parent_id", "no operation foreign"),
        ({"parent_id": "new", "id": "new"}, NotFound, "parent_id", "no operation new"),
        ({"parent_id": "a/b"}, InvalidField, "parent_id", "parent_id"),
        ({"parent_id": "done"}, WrongState, "parent_id", "has ended as succeeded"),
        ({"parent_id": "held"}, WrongState, "parent_id", "being cancelled"),
        ({"parent_id": "below"}, WrongState, "parent_id", "being cancelled"),
        ({"parent_id": "16"}, LimitExceeded, "parent_id", "at most 16 levels"),
        ({"parent_id": "between", "locks": ["volume"]}, InvalidField, "locks", "volume"),
        ({"parent_id": "between", "tags": {"more": ""}}, LimitExceeded, "tags", "at most 64"),
    ):
        with pytest.raises(refusal, match=words) as refused:
            api.BatchCreate(specs=[{"parent_id": "15"}, spec])
        assert refused.value.field == f"specs[1].{field}"
    assert (ids(api), api.get("1").tree.total) == (before, 16)


def test_a_rerun_keeps_its_parent_while_that_takes_children(api):
    api.create("r", account="acme")
    api.create("a", parent_id="r")
    api.create("b", parent_id="r", run={"approval": {"key": "pay"}})
    api.report("a", FAIL)
    again = api.Rerun(id="a").operation
    assert (again.parent_id, api.get("r").tree.total, again.run.approvals) == ("r", 4, [])
    api.Cancel(id="r")
    alone = api.Rerun(id="b").operation
    assert (alone.parent_id, alone.account, alone.run.approvals[0].key) == ("", "acme", "pay")
    api.Purge(filter={"ids": ["r"]})
    api.create("r")
    assert api.Rerun(id=again.id).operation.parent_id == ""
    api.Cancel(id=alone.id)
    with pytest.raises(WrongState, match=f"rerunning {alone.id}: a has ended") as refused:
        api.Rerun(id=alone.id, parent_id="a")
    assert refused.value.field == "parent_id"
    assert api.Rerun(id=alone.id, parent_id="r").operation.root_id == "r"


@pytest.mark.slow
def test_a_parent_and_its_totals_are_read_as_of_one_moment(api):
    parents = [f"p{number}" for number in range(100)]
    grow(api, *parents, *(f"{id}/{id}-child" for id in parents))

    def poll(id):
        reads = (api.get(id) for _ in range(1000))
        return next((found.done for found in reads if found.tree.done), True)

    with ThreadPoolExecutor() as pool:
        for id in parents:
            api.report(f"{id}-child", SUCCEED)
            readers = [pool.submit(poll, id) for _ in range(3)]
            assert api.report(id, SUCCEED).tree.done
            assert all(reader.result(20) for reader in readers)
