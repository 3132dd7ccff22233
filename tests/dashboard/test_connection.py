"""Tokens, scopes, outages, hidden tabs and proxies."""

import contextlib
import re

import pytest
from playwright.sync_api import expect

import runwatch
from runwatch.v1.operation_pb2 import Filter
from runwatch_server import admin
from runwatch_server.common.record_pb2 import PageToken
from runwatch_server.rpc.validation.paging import write_token
from tests.dashboard.visitor import Visitor
from tests.support import nginx
from tests.support.browser import INSECURE_HOST
from tests.support.docs import blocks
from tests.support.servers import eventually, serving
from tests.support.web import Web, WebServer

pytestmark = pytest.mark.slow


def test_a_token_is_asked_for_offers_what_it_may_do_and_is_dropped_when_revoked(
    profile, site, rw, workspace
):
    token = site.issue(workspace, "approve", name=workspace)
    rw.create_run("pay", id="pay", approval_key="wire")
    with runwatch.Client(
        site.address, token=site.token, workspace=workspace, environment="test"
    ) as other:
        other.create_run("elsewhere", id="other")
    with Visitor(profile, site.url) as visitor:
        page = visitor.page
        visitor.open("operations/pay")
        for wrong, told in (("wrong", "token"), ("tökén", "That is not a token")):
            visitor.enter("Token", wrong)
            expect(page.get_by_role("alert")).to_contain_text(told)
        visitor.enter("Token", f" Bearer {token} ")
        expect(visitor.card("Status").get_by_role("button")).to_have_text(["Reject", "Approve"])
        expect(page.get_by_role("link", name="Webhooks")).to_be_hidden()

        page.get_by_role("link", name="Operations").first.click()
        page.reload()
        visitor.expect_rows("pay")
        expect(page.get_by_role("checkbox")).to_have_count(0)

        page.get_by_role("button", name="Scope").click()
        dialog = visitor.answer("Switch", closes=False, workspace="theirs")
        expect(dialog.get_by_role("alert")).to_contain_text("may not use the workspace theirs")
        visitor.answer("Switch", workspace=workspace, environment="test")
        visitor.expect_rows("other")

        admin.revoke_token(site.db, workspace)
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.evaluate("sessionStorage.length + localStorage.length") == 0
        assert not any(token in request.url for request in visitor.requests)


def test_a_remembered_token_is_not_taken_for_valid_by_a_server_without_tokens(profile, tmp_path):
    with (
        serving(WebServer(tmp_path / "runwatch.db", tmp_path)) as site,
        Visitor(profile, site.url, "rw_remembered") as visitor,
    ):
        visitor.open()
        expect(visitor.page.get_by_role("alert")).to_contain_text("another database")
        visitor.button("Continue without a token").click()
        visitor.page.get_by_role("link", name="Webhooks").click()
        expect(visitor.page.get_by_role("main")).to_contain_text("No webhooks yet")


def test_a_hidden_tab_asks_for_nothing_and_catches_up(rw, visitor, page, site):
    job = rw.reporter(rw.create_job("train", id="a").id)
    job.log("one")
    visitor.open("operations/a")
    expect(page.get_by_role("log")).to_have_text("one")
    eventually(lambda: site.metric("runwatch_watchers") == 2)

    visitor.set_hidden(True)
    eventually(lambda: site.metric("runwatch_watchers") == 0)
    assert page.evaluate("witness.open") == 0
    job.log("two")
    job.exit(0)
    with visitor.delaying("Watch"):
        visitor.set_hidden(False)
        expect(page.get_by_role("banner")).to_contain_text("Updating")
    expect(page.get_by_role("banner")).to_contain_text("Live")
    expect(visitor.card("Status")).to_contain_text("Succeeded")
    expect(page.get_by_role("log").locator("div")).to_have_text(["one", "two"])


def test_an_outage_is_shown_and_nothing_that_happened_in_it_is_missed(profile, tmp_path):
    with (
        serving(WebServer(tmp_path / "runwatch.db", tmp_path)) as site,
        runwatch.Client(site.address) as rw,
        Visitor(profile, site.url) as one,
        Visitor(profile, site.url) as many,
    ):
        rw.create_run("crawl", id="b")
        job = rw.reporter(rw.create_job("train", id="a").id)
        job.log("one")
        one.open("operations/a")
        many.open("operations", state="queued")
        expect(one.page.get_by_role("log")).to_have_text("one")
        many.expect_rows("a", "b")

        site.kill()
        for visitor in (one, many):
            expect(visitor.page.get_by_role("alert")).to_contain_text("cannot be reached")
        profile.set_offline(True)
        site.start()
        job.log("two")
        job.exit(3)
        rw.create_run("crawl", id="c")
        profile.set_offline(False)

        expect(one.page.get_by_role("log").locator("div")).to_have_text(["one", "two"])
        expect(one.card("Status")).to_contain_text("exit_code 3")
        many.expect_rows("c", "b")
        for visitor in (one, many):
            expect(visitor.page.get_by_role("banner")).to_contain_text("Live")


def test_after_a_restore_a_page_shows_nothing_that_was_lost(profile, tmp_path):
    with (
        serving(WebServer(tmp_path / "runwatch.db", tmp_path)) as site,
        runwatch.Client(site.address) as rw,
        Visitor(profile, site.url) as visitor,
    ):
        job = rw.reporter(rw.create_job("train", id="a").id)
        job.log("kept")
        visitor.open("operations/a")
        lines = visitor.page.get_by_role("log").locator("div")
        expect(lines).to_have_text(["kept"])
        admin.back_up(site.db, tmp_path / "backup.db")
        job.log("lost")
        expect(lines).to_have_text(["kept", "lost"])

        site.kill()
        admin.restore(site.db, tmp_path / "backup.db")
        site.start()
        job.log("new")
        job.exit(0)
        expect(lines).to_have_text(["kept", "new"])
        expect(visitor.card("Status")).to_contain_text("Succeeded")


def test_a_link_to_a_page_of_another_database_leads_to_the_first_page(rw, visitor, workspace):
    rw.create_run("crawl", id="a")
    query = "List", Filter(), workspace, "main"
    visitor.open("operations", page=write_token(PageToken(position=1, log_id="another"), *query))
    visitor.expect_rows("a")
    assert "page=" not in visitor.page.url


def test_a_second_visit_fetches_only_the_page(site):
    with Web(site.url) as web:
        page = web.get("/")
        (script,) = re.findall(r'src="(\w+/main.js)"', page.text)
        assert page.headers["cache-control"] == "no-cache"
        assert "immutable" in web.get(script).headers["cache-control"]
        assert web.get(f"0{script}").status_code == 404


def test_behind_the_manuals_nginx_under_a_prefix(profile, site, rw, workspace, tmp_path):
    (location,) = blocks("docs/http.md", "nginx")
    with (
        nginx.proxying(site, location, tmp_path) as proxy,
        Visitor(profile, f"{proxy}/runwatch", workspace=workspace) as visitor,
    ):
        visitor.open("operations")
        visitor.enter("Token", site.token)
        expect(visitor.page.get_by_role("main")).to_contain_text("No operations yet")
        rw.create_run("crawl", id="a")
        visitor.row("a").get_by_role("link").click()
        visitor.page.reload()
        expect(visitor.card("Status")).to_contain_text("Queued")
        assert all(request.url.startswith(f"{visitor.url}/") for request in visitor.requests)


def test_seven_visible_windows_all_stay_current_on_six_connections(profile, site, rw, workspace):
    job = rw.reporter(rw.create_job("train", id="a").id)
    job.log("one")
    url = site.url.replace("127.0.0.1", INSECURE_HOST)
    with contextlib.ExitStack() as stack:
        listing, *windows = (
            stack.enter_context(Visitor(profile, url, site.token, workspace)) for _ in range(7)
        )
        listing.open("operations")
        listing.expect_rows("a")
        assert not listing.page.evaluate("isSecureContext")
        for window in windows:
            window.open("operations/a")
            expect(window.page.get_by_role("log")).to_have_text("one")

        job.log("two")
        job.exit(0)
        rw.create_run("crawl", id="b")
        listing.expect_rows("b", "a")
        for window in windows:
            expect(window.page.get_by_role("log").locator("div")).to_have_text(["one", "two"])
            expect(window.card("Status")).to_contain_text("Succeeded")
            expect(window.page.get_by_role("banner")).to_contain_text("Live")

        # The window that a person turns to takes the streams over.
        listing.page.evaluate("dispatchEvent(new Event('focus'))")
        eventually(lambda: listing.page.evaluate("witness.open") == 1)
        eventually(lambda: not any(window.page.evaluate("witness.open") for window in windows))
