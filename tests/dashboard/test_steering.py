"""Groups, cost and webhooks."""

import csv
import io
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.receivers import Receiver
from tests.support.servers import run_command

pytestmark = pytest.mark.slow


def test_a_group_is_limited_paused_rerun_and_cancelled(rw, visitor, page):
    rw.set_group("sweep", max_parallel=3, budget_usd="10", size=4)
    for number in range(3):
        job = rw.reporter(rw.create_job("train", id=f"t{number}", group="sweep").id)
        job.spend("1.5")
        job.exit(number)
    rw.create_job("train", id="waits", group="sweep")
    visitor.open("groups/sweep")
    expect(visitor.stat("Progress")).to_contain_text("3 of 4 ended")
    expect(visitor.stat("Budget used")).to_contain_text("$4.50 of $10.00")

    visitor.button("Change limits").click()
    dialog = visitor.answer("Save limits", closes=False, slots="2.5")
    expect(dialog.get_by_role("alert")).to_contain_text("whole number")
    visitor.answer("Save limits", closes=False, slots="2", budget="1,5")
    expect(dialog.get_by_role("alert")).to_contain_text("1,5")
    visitor.answer("Save limits", budget=" $1,200.50", size="")
    expect(page.get_by_text("Limits last changed")).to_be_visible()
    limits = rw.group("sweep").limits
    assert (limits.max_parallel, limits.budget_usd, limits.size) == (2, Decimal("1200.5"), 0)

    expect(visitor.stat("Slots in use")).to_contain_text("0 of 2")
    visitor.mouse.click(visitor.button("Pause"))
    visitor.answer("Pause group")
    expect(visitor.row("waits")).to_contain_text("Paused with its group")
    expect(visitor.stat("Slots in use")).to_contain_text("0 of 2Paused")
    # The slots are the server's to remember, since anyone may resume the group.
    page.reload()
    visitor.mouse.click(visitor.button("Resume"))
    visitor.answer("Resume group")
    expect(page.locator(".toast")).to_have_text("Resumed sweep, with 2 slots.")
    limits = rw.group("sweep").limits
    assert (limits.paused, limits.max_parallel) == (False, 2)

    for _ in range(2):
        visitor.button("Rerun failures").click()
        visitor.answer("Rerun failures")
    expect(page.locator(".toast")).to_contain_text("Nothing was queued")
    assert sorted(op.rerun_of for op in rw.list() if op.rerun_of) == ["t1", "t2"]
    visitor.button("Cancel group").click()
    visitor.answer("Cancel group", close=True)
    group = rw.group("sweep")
    assert (group.counts["cancelled"], group.closed) == (3, True)


def test_spend_is_stacked_by_local_days_and_its_csv_is_the_command_lines(rw, visitor, page, site):
    zone = ZoneInfo("Asia/Tokyo")
    midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    evening = (midnight - timedelta(days=2, hours=1)).astimezone(UTC)
    for team, rate in (('=1+1,"x"', "100.1"), ("007", "0.2")):
        job = rw.reporter(rw.create_job("train", tags={"team": team}).id)
        job.machine_up(cost_per_hour=rate, at=evening)
        job.machine_down(at=evening + timedelta(hours=3))
    visitor.open("cost", zone="asia/tokyo")
    expect(visitor.stat("Total")).to_contain_text("$300.90")
    expect(visitor.stat("Highest day")).to_contain_text("$200.60")
    page.get_by_label("Stack by").select_option("A tag")
    visitor.enter("The tag's key", "team")
    expect(page.locator("tbody td:last-child")).to_have_text(["$300.30", "$0.60"])

    page.get_by_role("group", name="A bar for each day").focus()
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    expect(page.locator(".tip strong")).to_have_text("$100.30")

    flags = ("--month", "all", "--by", "day,tag:team", "--time-zone", zone.key, "--csv")
    where = ("--address", site.address, "--workspace", visitor.workspace)
    printed = run_command("cost", *flags, *where, RUNWATCH_TOKEN=site.token).stdout
    saved = visitor.download("Download CSV").decode()
    assert list(csv.reader(io.StringIO(saved))) == list(csv.reader(io.StringIO(printed)))
    assert "'=1+1" in saved

    page.get_by_label("Time zone").select_option("UTC")
    expect(visitor.stat("Highest day")).to_contain_text("$300.90")


def test_an_accounts_balance_and_statement(rw, visitor, page):
    rw.grant("999999999.000001", account="auth0|1")
    rw.debit("0.1", account="auth0|1", reason="chargeback")
    visitor.open("cost", view="credits")
    visitor.enter("Look up an account", "auth0|1")
    expect(visitor.stat("Remaining")).to_contain_text("999,999,998.900001")
    rows = visitor.card("Statement").locator("tbody tr")
    expect(rows).to_contain_text(["chargeback", "+999,999,999.000001"])


def test_a_failed_delivery_is_sent_again(rw, visitor, page):
    with Receiver() as receiver:
        receiver.answer = lambda request: (410, {})
        rw.create_webhook(receiver.url)
        rw.cancel(rw.create_run("x", id="a").id)
        receiver.wait_for(1)
        visitor.open("webhooks")
        expect(visitor.card("Endpoints")).to_contain_text("Disabled")
        expect(visitor.card("Deliveries")).to_contain_text("410")
        receiver.answer = lambda request: (204, {})
        visitor.button("Resend").click()
        visitor.answer("Send again")
        first, second = receiver.wait_for(2)
    assert first.id == second.id
    page.get_by_role("link", name="Delivered").click()
    expect(visitor.card("Deliveries").get_by_role("listitem")).to_contain_text("Delivered")


def test_a_rotated_secret_is_shown_once_and_only_for_its_webhook(rw, visitor, page):
    with Receiver() as receiver:
        old = rw.create_webhook(f"{receiver.url}/a")
        rw.create_webhook(f"{receiver.url}/b", names="none")
        visitor.open("webhooks")
        endpoint = visitor.card("Endpoint")
        visitor.button("Rotate secret").click()
        visitor.answer("Rotate")
        expect(endpoint).to_contain_text("Signs until")
        secret = endpoint.get_by_text("whsec_").inner_text()
        rw.cancel(rw.create_run().id)
        (request,) = receiver.wait_for(1)
    assert request.verify(secret) == request.verify(old.secret)
    visitor.button("Rotate secret").click()
    expect(visitor.answer("Rotate", closes=False).get_by_role("alert")).to_contain_text("24 h")
    visitor.answer("Rotate", now=True)
    expect(endpoint).to_contain_text("Signed until")
    page.get_by_role("link", name="/b").click()
    expect(endpoint).to_contain_text("/b")
    expect(endpoint).not_to_contain_text("whsec_")
