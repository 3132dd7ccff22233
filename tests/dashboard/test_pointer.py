"""Nothing moves under a pointer, a second click does no harm, and held rows stay current."""

import pytest
from playwright.sync_api import expect

from runwatch import Spec
from tests.support.receivers import Receiver

pytestmark = pytest.mark.slow


def test_a_double_click_acts_once_on_all_and_no_control_moves(rw, visitor, page):
    ids = rw.create_batch(Spec.run("crawl", id=f"r{number}") for number in range(8))[::-1]
    rw.create_run("other", id="other")
    rw.reporter("other").spend("1.5")
    mouse, dialog = visitor.mouse, page.get_by_role("dialog")
    visitor.open("operations")
    visitor.expect_rows("other", *ids)

    # Leaving the field applies it, which takes the counts off the chips.
    page.get_by_label("Name", exact=True).fill("crawl")
    queued = page.get_by_role("button", name="Queued")
    mouse.double_click(queued)
    expect(queued).to_have_attribute("aria-pressed", "true")
    visitor.expect_rows(*ids)
    mouse.click(visitor.button("All"))
    visitor.expect_rows(*ids)

    # Both clicks count on a checkbox, and on a button that is meant to be repeated.
    mouse.double_click(page.get_by_label("Select all"))
    expect(page.get_by_label("Select all")).not_to_be_checked()
    mouse.double_click(page.get_by_role("button", name="theme"))
    expect(page.locator("html")).to_have_css("color-scheme", "light")

    for verb in ("Cancel", "Rerun"):
        mouse.click(page.get_by_label("Select all"))
        mouse.double_click(visitor.button(f"{verb} 8"))
        confirm = visitor.button(f"{verb} 8 operations", dialog)
        place = confirm.bounding_box()
        with visitor.delaying(verb):
            mouse.double_click(confirm)
            expect(dialog).to_contain_text("1 of 8")
            assert confirm.bounding_box() == place
            # A later click is not part of a double click, and must do nothing either.
            page.mouse.click(place["x"] + 5, place["y"] + 5)
        expect(dialog).to_be_hidden()
        assert sum(request.url.endswith(f"/{verb}") for request in visitor.requests) == 8
    assert [op.id for op in rw.list(states="cancelled")] == list(ids)
    assert {op.rerun_of for op in rw.list() if op.rerun_of} == set(ids)

    # The click applies what was typed, and the file must already follow it.
    visitor.open("cost", by="tag:team")
    page.get_by_label("The tag's key").fill("tier")
    assert b"tag:tier" in visitor.download("Download CSV")


def test_only_the_order_of_rows_is_held(rw, visitor, page):
    mouse = visitor.mouse
    rw.grant("100", account="acme")
    visitor.open("cost", view="credits", account="acme")
    entries = visitor.card("Statement").locator("tbody tr")
    mouse.rest(entries.first)
    rw.debit("30", account="acme")
    expect(visitor.stat("Remaining")).to_contain_text("70")
    expect(visitor.card("Statement")).to_contain_text("1 new")
    expect(entries).to_have_count(1)
    mouse.leave()
    expect(entries).to_have_count(2)

    with Receiver() as receiver:
        receiver.answer = lambda request: (410, {})
        rw.create_webhook(receiver.url)
        rw.cancel(rw.create_run("x", id="a").id)
        visitor.open("webhooks", state="failed")
        delivery = visitor.card("Deliveries").get_by_role("listitem")
        expect(delivery).to_contain_text("410")
        expect(visitor.card("Endpoint")).to_contain_text("Disabled")
        receiver.answer = lambda request: (204, {})
        mouse.click(visitor.button("Resend"))
        page.keyboard.press("Escape")
        mouse.rest(delivery)
        (webhook,) = rw.webhooks()
        top = delivery.bounding_box()["y"]
        rw.redeliver(webhook.id)
        expect(visitor.card("Endpoint")).not_to_contain_text("Disabled")
        expect(delivery).to_contain_text("Delivered")
        assert delivery.bounding_box()["y"] == top
        mouse.leave()
        expect(delivery).to_be_hidden()

    rw.create_run("pay", id="first", approval_key="wire", approval_prompt="Wire 400 EUR?")
    visitor.open()
    approvals = visitor.card("Needs approval").get_by_role("listitem")
    mouse.click(visitor.button("Approve"))
    page.keyboard.press("Escape")
    mouse.rest(visitor.button("Approve"))
    rw.create_run("pay", id="second", approval_key="wire", approval_prompt="Wire 9 EUR?")
    expect(approvals).to_contain_text(["400 EUR", "9 EUR"])
    mouse.leave()
    expect(approvals).to_contain_text(["9 EUR", "400 EUR"])

    # A person who tabs through a list holds it too.
    page.keyboard.press("Shift+Tab")
    rw.approve("second", key="wire")
    expect(approvals).to_contain_text(["No longer waiting", "400 EUR"])
