"""Accounts' limits, and the price list."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

LIMITS = "Limits and active work"


def test_work_that_waits_for_its_account_says_so_and_links_to_it(rw, visitor, page):
    rw.set_group("batch", max_parallel=5)
    rw.set_account("*", max_parallel=1)
    rw.set_account("<img>", max_parallel=0)
    for id, account in (("runs", "a/b&c #1"), ("waits", "a/b&c #1"), ("paused", "<img>")):
        rw.create_run("render", id=id, account=account, group="batch")
    rw.reporter("runs").start()

    full = "Account at its limit: 1 of 1 in use by a/b&c #1"
    for path in ("", "operations", "groups/batch"):
        visitor.open(path)
        expect(page.get_by_role("link", name="Paused with its account, <img>")).to_be_visible()
        page.get_by_role("link", name=full).click()
        expect(page.get_by_role("heading", name="a/b&c #1")).to_be_visible()
        expect(visitor.stat("Active work")).to_contain_text("1 of 1Limit 1 (default)")

    visitor.open("operations/paused")
    expect(visitor.card("Status")).to_contain_text("Paused with its account, <img>")
    expect(visitor.card("Status")).not_to_contain_text("group")
    page.get_by_role("link", name="Open the account").click()
    expect(visitor.stat("Active work")).to_contain_text("Paused (own)")
    rw.set_account("<img>", max_parallel=3)
    expect(visitor.stat("Active work")).to_contain_text("0 of 3Limit 3 (own)")


def test_limits_and_active_work_stay_current_with_or_without_a_balance(rw, visitor, page):
    rw.set_account("auth0|123", max_parallel=10)
    rw.grant("7", account="idle")
    rw.grant("1")
    run = rw.reporter(rw.create_run("render", account="a/b").id)
    run.start()
    visitor.open("cost", view="credits")
    limits, balances = visitor.card(LIMITS), visitor.card("Balances").get_by_role("listitem")
    cells = limits.get_by_role("cell")
    own = ["auth0|123", "0", "Limit 10 (own)"]
    expect(limits).to_contain_text("No default limit")
    expect(cells).to_have_text(["a/b", "1", "No limit", *own])
    expect(balances).to_have_text(["(no account)1", "idle0 active · No limit7"])
    expect(visitor.card("Statement")).to_contain_text("Work without an account")

    rw.set_account("*", max_parallel=2)
    expect(limits).to_contain_text("Default limit: 2")
    expect(balances.last).to_contain_text("Limit 2 (default)")

    # A row that is pointed at stays, though its account no longer belongs in the list.
    visitor.mouse.rest(cells.first)
    run.succeed()
    rw.set_account("a", max_parallel=1)
    expect(cells).to_have_text(["a/b", "0", "Limit 2 (default)", *own])
    expect(limits).to_contain_text("1 new, held")
    visitor.mouse.leave()
    expect(cells).to_have_text(["a", "0", "Limit 1 (own)", *own])

    visitor.mouse.rest(balances.last)
    place = balances.last.bounding_box()
    rw.debit("2", account="idle")
    rw.grant("1", account="a")
    expect(visitor.card("Balances")).to_contain_text("1 new, held")
    expect(balances).to_have_text(["(no account)1", "idle0 active · Limit 2 (default)5"])
    assert balances.last.bounding_box() == place
    visitor.mouse.leave()
    expect(balances).to_have_count(3)


def test_limits_balances_and_prices_are_each_paged(rw, visitor, page):
    names = [f"n{number:02}" for number in range(51)]
    rw.reporter(rw.create_run("render", account="n50").id).start()
    for name in names:
        rw.set_account(name, max_parallel=4)
        rw.grant("1", account=name)
        rw.set_price(name, points_per_image="2.5")
    visitor.open("cost", view="credits")
    limits, balances = visitor.card(LIMITS), visitor.card("Balances")
    visitor.button("Next page", limits).click()
    expect(limits.get_by_role("cell")).to_have_text(["n50", "1", "Limit 4 (own)"])
    expect(balances.get_by_role("listitem")).to_have_count(50)
    visitor.button("Next page", balances).click()
    expect(balances.get_by_role("listitem")).to_have_text(["n501 active · Limit 4 (own)1"])

    reason = "a chargeback that the bank reported after the customer had closed the account"
    rw.debit("0.5", account="n49", reason=reason)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        visitor.open("cost", view="credits")
        visitor.mouse.click(balances.get_by_role("link", name="n49"))
        expect(page.get_by_role("heading", name="n49")).to_be_in_viewport()
        note = visitor.card("Statement").get_by_text(reason)
        expect(note).to_be_visible()
        assert note.evaluate("(note) => note.scrollWidth <= note.clientWidth")

    page.get_by_role("link", name="Prices").click()
    visitor.button("Next page", visitor.card("Prices")).click()
    expect(visitor.card("Prices").get_by_role("cell")).to_have_text(["n50", "2.5"])
