"""Trees of work: the waterfall, the lists, and what a cancel says."""

import pytest
from playwright.sync_api import expect

from runwatch import Policy, Spec
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def create(rw, *paths, **options):
    """Creates a run for each "parent/id" or "id", with its id as its name."""
    links = (path.rpartition("/") for path in paths)
    rw.create_batch(
        Spec.run(id, id=id, parent=parent or None, **options) for parent, _, id in links
    )


def spend(rw, id, usd):
    run = rw.reporter(id)
    run.spend(usd)
    run.flush()


def expect_waterfall(visitor, *ids):
    expect(visitor.card("Tree").locator("li .id")).to_have_text(list(ids))


def expect_reach(visitor, button, text):
    visitor.button(button).click()
    expect(visitor.page.get_by_role("dialog").get_by_role("status")).to_have_text(
        f"As of now, this stops {text}."
    )


def test_a_waterfall_follows_its_tree_from_the_first_child_until_part_of_it_is_erased(
    rw, visitor, page
):
    create(rw, "top", policy=Policy(budget_usd="2"))
    visitor.open("operations/top")
    expect(visitor.stat("Cost so far")).to_be_visible()
    create(rw, "top/mid", "mid/leaf", "top/other")
    spend(rw, "leaf", "1.5")
    rw.reporter("mid").succeed()
    expect_waterfall(visitor, "top", "mid", "leaf", "other")
    tree = visitor.card("Tree")
    expect(tree.locator("li .money")).to_have_text(["$1.50"] * 3)
    expect(visitor.stat("Tree's progress")).to_contain_text("1 of 4 ended")
    for label in ("Tree's cost", "Cost with all below"):
        expect(visitor.stat(label).get_by_role("progressbar")).to_have_attribute(
            "aria-valuenow", "75"
        )
    visitor.button("Work below mid").click()
    expect_waterfall(visitor, "top", "mid", "other")
    expect(tree).to_contain_text("1 below · 1 unfinished")

    tree.get_by_role("link", name="mid").click()
    expect(tree.locator("[aria-current] .id")).to_have_text("mid")
    expect_reach(
        visitor, "Cancel work below", "1 unfinished operation below this one, which has ended"
    )
    visitor.answer("Cancel operation")
    assert [op.id for op in rw.list() if op.cancel_requested] == ["leaf"]

    rw.reporter("leaf").succeed()
    rw.purge(ids=["mid"])
    visitor.open("operations/leaf")
    crumbs = page.get_by_role("navigation", name="Breadcrumb")
    expect(crumbs.locator("> *")).to_have_text(["Operations", "top", "…", "Deleted: mid"])
    crumbs.get_by_role("link", name="top").click()
    expect(tree).to_contain_text("2 more in this branch, deleted, or below deleted work")
    tree.get_by_role("link", name="List what remains").click()
    visitor.expect_rows("other", "leaf", "top")


def test_a_running_machine_is_never_ahead_of_its_parents_total(rw, visitor):
    create(rw, "top")
    rw.create_job("train", id="train", parent="top")
    rw.reporter("train").machine_up("gpu", cost_per_hour="3600")
    visitor.open("operations/top")
    costs, seen = visitor.card("Tree").locator("li .money"), set()
    expect(costs).to_have_count(2)

    def has_risen():
        top, train = costs.all_text_contents()
        assert top == train
        seen.add(top)
        return len(seen) > 1

    eventually(has_risen)


def test_a_waterfall_holds_still_under_the_pointer(rw, visitor, page):
    create(rw, "top", "top/a", "top/b", "a/a1")
    visitor.open("operations/top")
    tree = visitor.card("Tree")
    visitor.mouse.rest(tree.get_by_role("link", name="b b"))
    create(rw, "a/a2", "b/b1")
    expect(visitor.stat("Tree's progress")).to_contain_text("0 of 6 ended")
    expect(tree.locator("li")).to_have_count(4)
    expect(tree).to_contain_text("2 new, held")
    visitor.mouse.leave()
    expect_waterfall(visitor, "top", "a", "a1", "a2", "b", "b1")


def test_points_show_beside_dollars_and_a_rerun_warns_that_it_may_leave_its_tree(rw, visitor, page):
    rw.grant("10")
    create(rw, "top")
    rw.create_generation("sdxl", id="art", parent="top", image_count=1, points_per_image="10")
    create(rw, "art/check")
    spend(rw, "check", "0.01")
    rw.reporter("check").succeed()
    visitor.open("operations/art")
    expect(visitor.stat("Charged")).to_contain_text("10")
    visitor.open("operations/top")
    expect(visitor.stat("Cost with all below")).to_contain_text("10 points in all")
    visitor.open("operations/check")
    visitor.button("Rerun").click()
    expect(page.get_by_role("dialog")).to_contain_text("outside that tree and its budget")


def test_a_large_tree_shows_its_path_and_what_runs_and_counts_the_rest(rw, visitor, page):
    children = [f"c{number}" for number in range(210)]
    create(rw, "top", *(f"top/{id}" for id in children), "c0/here", "c209/folded")
    spend(rw, "c5", "1")
    visitor.open("operations/here")
    expect_waterfall(visitor, "top", "c0", "here", "c5", *children[-20:])
    tree = visitor.card("Tree")
    expect(tree).to_contain_text("Showing 24 of 213")
    expect(tree).to_contain_text("188 more in this branch, not shown")
    visitor.button("Work below c209").click()
    expect_waterfall(visitor, "top", "c0", "here", "c5", *children[-20:], "folded")
    tree.get_by_role("link", name="List the children").click()
    visitor.expect_rows(*children[:-51:-1])


def test_lists_show_trees_and_a_cancel_counts_nothing_twice(rw, visitor, page):
    create(rw, "top", group="g")
    create(rw, "top/mid")
    create(rw, "mid/low", group="g")
    create(rw, "low/leaf", "alone")
    visitor.open("operations", root="top")
    visitor.expect_rows("leaf", "low", "mid", "top")
    expect(page.get_by_role("img", name="Child of low")).to_be_visible()
    for id in ("top", "low"):
        page.get_by_label(f"Select {id}", exact=True).check()
    expect_reach(
        visitor, "Cancel 2", "4 unfinished operations: 2 of the selection and 2 more below them"
    )

    visitor.open("operations", parent="top")
    page.get_by_label("Levels").select_option("Tops only")
    visitor.expect_rows("alone", "top")
    spend(rw, "mid", "1.5")
    expect(visitor.row("top").locator(".col-cost")).to_have_text("tree $1.50own $0.00")
    visitor.open("cost", by="root_name")
    page.get_by_role("link", name="top", exact=True).click()
    visitor.expect_rows("top")

    for id in ("top", "low", "mid"):
        rw.reporter(id).succeed()
    rw.set_group("g", budget_usd="1")
    visitor.open("operations/leaf")
    expect(visitor.card("Status")).to_contain_text("used up in g, the group of work above it")
    page.get_by_role("link", name="Open the group").click()
    expect(visitor.button("Cancel group")).to_be_visible()
    visitor.open("groups/g", state="failed")
    expect(page.get_by_text("No member is in that state")).to_be_visible()
    expect_reach(visitor, "Cancel group", "1 unfinished operation below the members")
    visitor.answer("Cancel group")
    assert rw.get("leaf").state == "cancelled"
    expect(visitor.button("Cancel group")).to_have_count(0)
