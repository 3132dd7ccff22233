"""The screen of one operation."""

from decimal import Decimal

import pytest
from playwright.sync_api import expect

from runwatch import Policy
from runwatch.cli.demo.site import serve_site

pytestmark = pytest.mark.slow


def test_a_job_is_followed_through_a_retry_to_its_failure_and_rerun(rw, visitor, page):
    policy = Policy(max_attempts=2, retry_delay=0, budget_usd="10")
    rw.create_job("train", id="a:1", input={"epochs": 30}, policy=policy)
    visitor.open("operations/a:1")
    status = visitor.card("Status")
    expect(status).to_contain_text("No worker is here")
    expect(visitor.card("Input")).to_contain_text('"epochs": 30')

    job = rw.reporter("a:1")
    job.machine_up("spot", cost_per_hour=0)
    job.spend("2.5", key="data")
    job.metrics(step=1, loss=0.25)
    job.artifact("report", "https://example.com/r")
    job.fail("preempted", retryable=True)
    expect(status).to_contain_text("Retries after: preempted")
    expect(visitor.stat("Cost so far").get_by_role("progressbar")).to_have_attribute(
        "aria-valuenow", "25"
    )

    job.machine_up("on-demand", cost_per_hour=0)
    job.save_checkpoint(7)
    job.fail("oom", "Out of memory", next_action="Halve the batch.")
    expect(status).to_contain_text("Out of memory")
    expect(status).to_contain_text("Next: Halve the batch.")
    spans = ["Queued", "Attempt 1", "spot", "Queued", "Attempt 2", "on-demand"]
    expect(visitor.card("Timeline").locator(".span-name > span")).to_have_text(spans)
    expect(visitor.card("Metrics")).to_contain_text("0.25")
    expect(visitor.card("Metrics").locator("canvas")).to_be_visible()
    expect(visitor.card("History")).to_contain_text("Queued for a retry")
    expect(page.get_by_role("link", name="report")).to_have_attribute(
        "href", "https://example.com/r"
    )

    visitor.button("Rerun").click()
    visitor.answer("Rerun", checkpoint=True)
    expect(visitor.card("Details")).to_contain_text("Rerun of")
    with rw.claim() as again:
        assert (again.id in page.url, again.checkpoint) == (True, 7)
        visitor.button("Cancel").click()
        visitor.answer("Cancel operation")
        expect(status).to_contain_text("Its worker has 30s to stop")
        again.cancelled()
    expect(status.get_by_role("status")).to_have_text("Cancelled")


def test_an_approval_is_rejected_by_keyboard_and_erased_work_leaves_the_screen(rw, visitor, page):
    rw.create_run("pay", id="pay", approval_key="wire", approval_prompt="Wire 400 EUR?")
    visitor.open("operations/pay")
    reject = visitor.button("Reject")
    expect(reject).to_be_visible()
    for _ in range(20):
        if not reject.evaluate("(button) => button === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Comment")).to_be_focused()
    page.keyboard.press("Escape")
    expect(reject).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Comment")).to_be_focused()
    page.keyboard.type("too much\n")
    expect(visitor.card("Status")).to_contain_text("approval_rejected")
    assert rw.get("pay").run.approvals[0].comment == "too much"
    expect(visitor.card("Timeline").locator(".span-name > span")).to_have_text(["Approval"])

    rw.purge(ids="pay")
    # A purge makes no event, so the page learns of it when it next connects.
    visitor.set_hidden(True)
    visitor.set_hidden(False)
    expect(page.get_by_role("main")).to_contain_text("Check the id")
    expect(page.get_by_role("main")).not_to_contain_text("400 EUR")


def test_images_arrive_with_no_referrer_and_a_refund_is_made_once(rw, visitor, page):
    rw.grant("100", account="acme")
    rw.create_generation("flux", id="a", account="acme", image_count=2, points_per_image="2.5")
    visitor.open("operations/a")
    expect(visitor.card("Images")).to_contain_text("0 of 2 ready")
    with serve_site() as store, page.expect_response(f"{store}/0.svg") as fetched:
        rw.reporter("a").image(0, f"{store}/0.svg")
        visitor.card("Images").get_by_role("img").scroll_into_view_if_needed()
        assert "referer" not in fetched.value.request.all_headers()
    rw.reporter("a").failed_image(1, "content_filter")
    expect(visitor.card("Images")).to_contain_text("Content filter")

    visitor.button("Refund").click()
    dialog = visitor.answer("Refund", closes=False, points="3")
    expect(dialog.get_by_role("alert")).to_contain_text("2.5")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/Refund", lose_the_answer, times=1)
    visitor.answer("Refund", closes=False, points="1.1")
    expect(dialog.get_by_role("alert")).to_contain_text("did not answer")
    visitor.answer("Refund")
    assert rw.balance(account="acme").remaining_points == Decimal("98.6")
    expect(visitor.stat("Charged")).to_contain_text("1.4 points")
