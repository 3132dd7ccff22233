"""A message says what really happened, and an action that would be refused is not offered."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

import runwatch
from runwatch import Policy
from runwatch.cli.demo.site import serve_site
from tests.support.receivers import Receiver

pytestmark = pytest.mark.slow


@pytest.fixture
def toast(page):
    return page.locator(".toast")


@pytest.fixture
def colleague(site, workspace):
    token = site.issue(workspace, name=f"colleague-{workspace}")
    with runwatch.Client(site.address, token=token) as client:
        yield client


def test_an_answer_or_a_cancel_that_comes_second_says_so(rw, colleague, visitor, page, toast):
    for id in ("same", "opposite", "first"):
        rw.create_run("pay", id=id, approval_key="wire", approval_prompt="Wire 400 EUR?")
    visitor.open("operations", state="awaiting")
    for id, decide, verdict in (
        ("same", colleague.approve, "approved"),
        ("opposite", colleague.reject, "rejected"),
    ):
        visitor.mouse.click(visitor.button("Approve", visitor.row(id)))
        decide(id, key="wire", on_behalf_of="ana")
        dialog = visitor.answer("Approve", closes=False, comment="checked")
        expect(dialog.get_by_role("alert")).to_contain_text(
            f"Your answer and comment were not recorded, because {id} had already been {verdict} "
            "by ana (through colleague-"
        )
        visitor.mouse.click(visitor.button("Go back", dialog))

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    # A person's own second try is not taken for someone else's answer.
    page.route("**/Decide", lose_the_answer, times=1)
    visitor.mouse.click(visitor.button("Approve", visitor.row("first")))
    expect(visitor.answer("Approve", closes=False)).to_contain_text("did not answer")
    visitor.answer("Approve")
    expect(toast).to_have_text("Approved first.")

    rw.reporter(rw.create_job("train", id="runs").id).start()
    rw.create_job("train", id="ends")
    visitor.open("operations")
    visitor.expect_rows("ends", "runs", "first", "opposite", "same")
    visitor.mouse.click(page.get_by_label("Select all"))
    visitor.mouse.click(visitor.button("Cancel 4"))
    colleague.cancel("same", on_behalf_of="ana")
    rw.reporter("ends").exit(0)
    visitor.answer("Cancel 4 operations")
    expect(toast).to_have_text(
        "Cancelled first. Told runs to stop. 2 had already ended or been told to stop."
    )

    rw.create_job("train", id="late")
    visitor.open("operations/late")
    visitor.mouse.click(visitor.button("Cancel"))
    colleague.cancel("late", on_behalf_of="ana")
    visitor.answer("Cancel operation")
    expect(toast).to_contain_text("Nothing was cancelled. late had already been cancelled by ana")
    expect(visitor.card("History")).to_contain_text("by ana (through colleague-")


def test_a_rerun_says_where_it_starts_and_takes_a_higher_budget(rw, visitor, page, toast):
    for id in ("saved", "bare", "taken"):
        rw.create_job("train", id=id, group="sweep", policy=Policy(budget_usd="2"))
        job = rw.reporter(id)
        if id == "saved":
            job.save_checkpoint(7)
        job.spend("2") if id == "saved" else job.exit(1)

    visitor.open("operations/taken")
    expect(visitor.card("Details")).to_contain_text("CheckpointNone")
    visitor.mouse.click(visitor.button("Rerun"))
    expect(page.get_by_role("dialog")).to_contain_text("There is no checkpoint")
    expect(page.get_by_role("dialog").get_by_role("checkbox")).to_have_count(0)
    theirs = rw.rerun("taken").id
    visitor.answer("Rerun", budget="9")
    expect(toast).to_have_text(f"Nothing was queued. taken had already been rerun, as {theirs}.")

    visitor.open("operations/saved")
    expect(visitor.card("Status")).to_contain_text(
        "The cost reached the budget.Next: Rerun it with a higher budget."
    )
    expect(visitor.card("Details")).to_contain_text("CheckpointSaved")

    visitor.open("operations", state="failed")
    expect(visitor.row("taken")).to_contain_text("Has been rerun")
    visitor.mouse.click(page.get_by_label("Select all"))
    visitor.mouse.click(visitor.button("Rerun 2"))
    dialog = visitor.answer("Rerun 2 operations", closes=False, checkpoint=True, budget="five")
    expect(dialog.get_by_role("alert")).to_contain_text("The budget must be an amount")
    visitor.answer("Rerun 2 operations", budget="$5")
    expect(toast).to_have_text(
        "Queued 2 operations again. 1 had no checkpoint, and starts from the beginning."
    )
    reruns = {
        op.rerun_of: (op.policy.budget_usd, op.has_checkpoint) for op in rw.list(states="queued")
    }
    assert reruns == {"saved": (5, True), "bare": (2, False), "taken": (2, False)}

    rw.cancel_group("sweep", close=True)
    visitor.open(f"operations/{theirs}")
    expect(visitor.card("Status")).to_contain_text("Its group is closed")
    expect(visitor.button("Rerun")).to_be_disabled()


def test_a_budget_below_what_is_spent_is_asked_about_again(rw, visitor, page, toast):
    rw.set_group("sweep", budget_usd="100")
    job = rw.reporter(rw.create_job("train", id="a", group="sweep").id)
    job.machine_up("free", cost_per_hour=0)
    job.start()
    job.spend("12.5")
    visitor.open("groups/sweep")
    visitor.mouse.click(visitor.button("Change limits"))
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Budget in dollars").fill("10")
    visitor.mouse.double_click(visitor.button("Save limits", dialog))
    expect(dialog).to_contain_text("sweep has already spent $12.50")
    expect(dialog).to_contain_text("1 running member will fail at once")
    assert rw.group("sweep").limits.budget_usd == Decimal(100)
    visitor.answer("Set the budget to $10.00")
    expect(toast).to_contain_text("The budget is used up")
    assert rw.get("a").failure.code == "group_budget_reached"

    rw.create_job("train", id="waits", group="sweep")
    visitor.mouse.click(visitor.button("Pause"))
    rw.set_group("sweep", paused=True)
    visitor.answer("Pause group")
    expect(toast).to_have_text("sweep was paused already.")
    visitor.mouse.click(visitor.button("Cancel group"))
    rw.cancel("waits")
    visitor.answer("Cancel group")
    expect(toast).to_have_text("Nothing was left to cancel in sweep.")


def test_an_endpoint_that_is_being_retried_shows_as_failing(rw, visitor):
    with Receiver() as receiver:
        receiver.answer = lambda request: (500, {})
        rw.create_webhook(receiver.url)
        rw.cancel(rw.create_run().id)
        receiver.wait_for(1)
        visitor.open("webhooks")
        expect(visitor.card("Endpoints").locator(".state")).to_have_text("Failing")
        expect(visitor.card("Endpoint").get_by_role("alert")).to_contain_text("500")
        expect(visitor.card("Deliveries")).to_contain_text("Retrying")


def test_an_image_is_tried_again_and_no_refund_is_offered_without_a_balance(rw, visitor, page):
    rw.create_generation("flux", id="a", image_count=1, points_per_image="1")
    with serve_site() as store:
        page.route(f"{store}/0.svg", lambda route: route.abort(), times=1)
        rw.reporter("a").image(0, f"{store}/0.svg")
        visitor.open("operations/a")
        images = visitor.card("Images")
        images.scroll_into_view_if_needed()
        expect(images).to_contain_text("It did not load")
        expect(images.get_by_role("img")).not_to_have_js_property("naturalWidth", 0)
    expect(visitor.stat("Charged").locator(".stat-value")).to_have_text("1 point")
    expect(visitor.button("Rerun")).to_be_visible()
    expect(visitor.button("Refund")).to_have_count(0)


def test_time_in_the_queue_is_not_time_running(rw, visitor, page):
    job = rw.reporter(rw.create_job("train", id="a").id)
    job.machine_up("spot", cost_per_hour="2.4")
    job.requeue("no_capacity")
    visitor.open("operations/a")
    running = visitor.stat("Time running")
    expect(running).to_contain_text(re.compile(r"([2-9]|\d\d)s queued"))
    job.machine_up("spot", cost_per_hour="2.4")
    job.exit(0)
    expect(visitor.card("Timeline")).to_contain_text("back in the queue")
    ran = int(rw.get("a").time_running.total_seconds())
    expect(running.locator(".stat-value")).to_have_text(f"{ran}s" if ran else "<1s")

    rw.reporter(rw.create_job("train", id="b").id).machine_up("spot", cost_per_hour="2.4")
    visitor.open("operations")
    expect(visitor.row("b")).to_contain_text("$2.40/h")
