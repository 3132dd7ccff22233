"""Filters by parent and root, usage by root, and what deleting leaves of a tree."""

import pytest

from runwatch.shared.errors import InvalidField, NotFound
from runwatch_server.common.selection import Key, Scope
from runwatch_server.drivers import connect
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.writes.maintenance import STEP, ForgetOperations
from tests.lifecycle.work import SUCCEED, add_spend
from tests.store.transactions import create_many, report, report_many, run
from tests.support.api import events_of
from tests.trees.calls import grow, ids


def usage(api, word="root_name", **filter):
    rows = api.GetUsage(group_by=[word], filter=filter).rows
    return {row.keys[word]: float(row.cost_usd) for row in rows}


def test_lists_and_claims_filter_by_parent_and_root(api):
    grow(api, "r", "s", "r/a", "a/x", "s/c", "r/b", "t")
    api.report("b", SUCCEED)
    assert [ids(api, root_id=id) for id in ("r", "t", "none")] == ["abrx", "t", ""]
    assert [ids(api, parent_id="r", done=done) for done in (None, False)] == ["ab", "a"]
    assert (ids(api, root_id="r", done=False), ids(api, roots_only=True)) == ("arx", "rst")
    pages, token = [], ""
    while not pages or token:
        page = api.List(filter={"root_id": "r"}, page_size=1, page_token=token)
        pages, token = pages + [one.id for one in page.operations], page.next_page_token
    assert pages == list("bxar")
    assert api.Claim(filter={"parent_id": "a"}).operation.id == "x"
    claims = api.BatchClaim(filter={"root_id": "s"}, max_count=9).claims
    assert [claim.operation.id for claim in claims] == ["s", "c"]
    for call in (api.List, api.Claim, api.GetUsage, api.Purge, lambda **f: next(api.Watch(**f))):
        with pytest.raises(InvalidField, match="a, which has a parent"):
            call(filter={"root_id": "a"})
    with pytest.raises(NotFound, match="no operation none"):
        next(api.Watch(filter={"parent_id": "none"}))


def test_a_watch_of_a_root_has_its_later_descendants_and_ends_with_the_last(api):
    grow(api, "r", "r/old", "other")
    api.report("old", SUCCEED)
    with api.Watch(filter={"root_id": "r"}, until_done=True) as watch:
        snapshot = events_of(watch.until(lambda response: response.synced))
        grow(api, "r/a", "a/x", "other/y")
        for id in "rax":
            api.report(id, SUCCEED)
        live = events_of(watch)
    assert [event.operation.id for event in snapshot + live] == ["r", "old", *"axrax"]
    again = api.Watch(filter={"parent_id": "a"}, after_revision=live[0].revision, until_done=True)
    assert events_of(again) == [live[1], live[4]]


def test_usage_goes_by_the_name_at_the_top_until_the_tree_is_purged(api):
    api.create("r", name="research")
    api.create("alone", name="fetch")
    grow(api, "r/a", "a/x", name="fetch")
    for id, usd in {"r": "1", "a": "2", "x": "4", "alone": "8"}.items():
        api.report(id, add_spend(usd), SUCCEED)
    assert usage(api) == {"research": 7, "fetch": 8}
    assert usage(api, "name", root_id="r") == {"research": 1, "fetch": 6}
    assert usage(api, parent_id="a") == {"research": 4}
    assert usage(api, roots_only=True) == {"research": 1, "fetch": 8}
    assert api.Purge(filter={"root_id": "r"}).purged == 3
    assert {name.partition(":")[0]: usd for name, usd in usage(api).items()} == {
        "purged": 7,
        "fetch": 8,
    }
    assert usage(api, root_id="r") == usage(api, parent_id="a") == {}


def test_a_purge_spares_what_is_above_unfinished_work_and_lowers_no_total(api):
    grow(api, "r", "r/a", "a/x", "r/b")
    for id in "rab":
        api.report(id, add_spend("1"), SUCCEED)
    purge = api.Purge(filter={"root_id": "r"})
    assert (purge.purged, purge.unfinished, ids(api)) == (1, 3, "arx")
    api.report("x", SUCCEED)
    api.Purge(filter={"ids": ["a"]})
    api.report("x", add_spend("4"))
    tree = api.get("r").tree
    assert (tree.counts, tree.cost_usd, tree.done) == ({"succeeded": 4}, "7.000000", True)


def test_ids_that_are_used_again_get_nothing_of_the_old_tree(api):
    api.create("r", group_id="g")
    grow(api, "r/x")
    api.Cancel(id="r")
    assert api.Purge(filter={"group_id": "g"}).purged == 1
    api.create("r", group_id="g")
    grow(api, "r/y")
    api.report("x", add_spend("7"))
    assert (ids(api, root_id="r"), ids(api, parent_id="r")) == ("ry", "y")
    assert api.get("r").tree.cost_usd == api.GetGroup(group_id="g").group.cost_usd == "0.000000"


@pytest.mark.slow
def test_retention_gets_past_the_parents_that_it_spares(db):
    scope, parents = Scope("w", "e"), [f"p{n}" for n in range(STEP + 1)]
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        session = database.session(database.engine.connect())
        children = [{"id": f"{id}c", "parent_id": id} for id in parents]
        create_many(session, scope, [*({"id": id} for id in [*parents, "alone"]), *children])
        report_many(session, [report(scope, id, SUCCEED) for id in [*parents, "alone", "p0c"]])
        retention = ForgetOperations(0)
        while run(session, retention):
            pass
        left = [id for id in [*parents, "alone"] if queries.find_record(session, Key(*scope, id))]
        trees = session.send("SELECT count(*) FROM tallies WHERE substr(group_id, 1, 1) = '/'")
        assert (left, trees.scalar) == (parents[1:], STEP)
        session.close()
