"""The overview, and the list of operations."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from runwatch import Spec
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_the_overview_says_what_runs_waits_and_failed_and_takes_an_answer(rw, visitor, page):
    rw.create_job("train", id="first", locks="disk")
    job = rw.reporter("first")
    job.machine_up("h100", cost_per_hour="3600")
    job.start()
    rw.create_job("train", id="second", locks="disk")
    rw.create_run("pay", id="pay", approval_key="wire", approval_prompt="Wire 400 EUR?")
    visitor.open()
    expect(visitor.stat("Burn rate")).to_contain_text("$3,600.00")
    expect(visitor.card("Waiting")).to_contain_text("Lock disk is held by first")

    job.progress(3, 4, "epochs")
    running = visitor.card("Running")
    expect(running.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "75")
    # The cost moves with no event.
    expect(running.locator(".money")).not_to_have_text(running.locator(".money").text_content())

    job.fail("oom", "Out of memory")
    expect(visitor.card("Failed lately")).to_contain_text("Out of memory")
    expect(running).to_contain_text("Nothing is running")

    visitor.button("Approve").click()
    assert rw.get("pay").state == "awaiting_approval"
    visitor.answer("Approve", comment="checked")
    (approval,) = rw.get("pay").run.approvals
    assert (approval.decision, approval.comment) == ("approved", "checked")
    page.mouse.move(0, 0)
    expect(visitor.card("Needs approval")).to_be_hidden()
    expect(visitor.card("Waiting")).not_to_contain_text("is held by")
    expect(visitor.stat("Spent today")).to_contain_text(f"${rw.get('first').cost_usd:.2f}")


def test_filters_are_in_the_url_and_survive_a_reload_and_going_back(rw, visitor, page):
    rw.create_job("train", id="a", group="g", tags={"team": "x", "url": "s3://b,c"})
    rw.create_job("train", id="b", account="auth0|1", tags={"team": "x"})
    rw.create_run("crawl", id="c")
    rw.cancel("c")
    visitor.open("operations")
    visitor.expect_rows("c", "b", "a")
    for label, text, ids in (
        ("Name", " train ", "ba"),
        ("Group", "g", "a"),
        ("Account", "auth0|1", "b"),
        ("Tags", "team = x, url:s3://b,c", "a"),
    ):
        visitor.enter(label, text)
        visitor.expect_rows(*ids)
        page.go_back()
        visitor.expect_rows("c", "b", "a")
        expect(page.get_by_label(label, exact=True)).to_have_value("")

    page.get_by_role("button", name="Cancelled").click()
    page.get_by_label("Kind").select_option("Run")
    page.reload()
    visitor.expect_rows("c")
    expect(page.get_by_role("button", name="Cancelled")).to_have_attribute("aria-pressed", "true")

    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    expect(visitor.row("c")).to_be_in_viewport()
    expect(page.get_by_label("Kind")).to_be_hidden()
    visitor.mouse.click(page.get_by_text("Filters: in use"))
    expect(page.get_by_label("Kind")).to_have_value("run")

    for text, heading in (("b", "train"), ("g", "g"), ("crawl", "Operations")):
        page.locator("main").press("/")
        page.keyboard.type(f"{text}\n")
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)


def test_rows_hold_still_under_the_pointer_and_a_selection_is_cancelled_and_rerun(
    rw, visitor, page
):
    for id in "abc":
        rw.create_run("crawl", id=id)
    visitor.open("operations", state="queued")
    visitor.row("b").hover()
    place = visitor.row("b").bounding_box()
    rw.create_run("crawl", id="d")
    rw.reporter("c").progress(1, 2)
    expect(visitor.row("c")).to_contain_text("50%")
    expect(visitor.button("Show 1 new")).to_be_visible()
    assert visitor.row("b").bounding_box() == place
    page.mouse.move(0, 0)
    visitor.expect_rows("d", "b", "a")

    for id in "ab":
        page.get_by_label(f"Select {id}", exact=True).check()
    visitor.button("Cancel 2").click()
    visitor.answer("Cancel 2 operations", reason="wrong site")
    assert [op.id for op in rw.list(states="cancelled")] == ["b", "a"]
    assert rw.get("a").cancel_detail.reason == "wrong site"

    visitor.open("operations")
    visitor.expect_rows("d", "c", "b", "a")
    page.get_by_label("Select all").check()
    visitor.button("Rerun 2").click()
    visitor.answer("Rerun 2 operations")
    assert {op.rerun_of for op in rw.list() if op.rerun_of} == {"a", "b"}


def test_pages_miss_nothing_and_a_page_fills_up_when_rows_leave(rw, visitor, page):
    ids = rw.create_batch(Spec.run("x", id=f"r{number:02}") for number in range(75))[::-1]
    visitor.open("operations", state="queued")
    visitor.expect_rows(*ids[:50])
    # News of a row beyond the page does not bring it in.
    rw.reporter("r01").requeue("no_capacity")
    rw.create_run("x", id="new")
    visitor.expect_rows("new", *ids[:49])
    visitor.button("Next page").click()
    visitor.expect_rows(*ids[49:])
    rw.cancel("r00")
    expect(visitor.row("r00")).to_contain_text("Cancelled")

    page.get_by_role("link", name="First page").click()
    visitor.expect_rows("new", *ids[:49])
    page.mouse.move(0, 0)
    # More leave than the page keeps in reserve.
    for id in ("new", *ids[:22]):
        rw.cancel(id)
    visitor.expect_rows(*ids[22:72])


def test_lists_by_ending_are_whole_and_live_and_going_back_keeps_the_place(rw, visitor, page):
    rw.create_run("x", id="old", tags={"team": "a"})
    ids = rw.create_batch(Spec.run("x", id=f"r{number:02}") for number in range(55))
    for id in (*ids, "old"):
        rw.reporter(id).fail("oom", "Out of memory")
    visitor.open()
    expect(visitor.card("Failed lately").get_by_role("listitem").first).to_contain_text("old")

    see_all = visitor.card("Failed lately").get_by_role("link", name="See all")
    visitor.mouse.click(see_all)
    expect(page.locator("tbody .operation-link .id").first).to_have_text("old")

    visitor.open("operations", state="Failed")
    link = visitor.row("r10").get_by_role("link")
    visitor.mouse.rest(link)
    place = page.evaluate("scrollY")
    visitor.mouse.click(link)
    expect(visitor.card("Status")).to_contain_text("Out of memory")
    assert (place > 1000, page.evaluate("scrollY")) == (True, 0)
    page.go_back()
    eventually(lambda: page.evaluate("scrollY") == place)

    visitor.mouse.leave()
    after = rw.get("r54").ended_at + timedelta(milliseconds=1)
    visitor.open("operations", ended_after=after.isoformat(), state="canceled,failed", tag="team:a")
    visitor.expect_rows("old")
    for id, team in (("goes-on", "a"), ("theirs", "b"), ("new", "a")):
        rw.create_run("x", id=id, tags={"team": team})
    rw.cancel("theirs")
    rw.cancel("new")
    visitor.expect_rows("new", "old")

    visitor.open("operations", ended_before=rw.get("r01").ended_at.isoformat())
    visitor.expect_rows("r00")
    rw.cancel("goes-on")
    rw.rerun("r00")
    expect(visitor.row("r00")).to_contain_text(re.compile("rerun", re.IGNORECASE))
    visitor.expect_rows("r00")

    visitor.open("operations/old")
    expect(visitor.card("Status")).to_contain_text("Out of memory")
    rw.purge("old")
    expect(page.get_by_role("main")).to_contain_text("has been erased")
