"""Nothing outlives a sign-in or crosses a scope, in any tab."""

import pytest
from playwright.sync_api import expect

import runwatch
from runwatch_server import admin
from tests.dashboard.conftest import Site
from tests.dashboard.visitor import Visitor
from tests.support import nginx
from tests.support.servers import serving

pytestmark = pytest.mark.slow


def sign_in(visitor, token, remember=False):
    visitor.page.bring_to_front()
    visitor.page.get_by_label("Stay signed in").set_checked(remember)
    visitor.enter("Token", token)
    expect(visitor.page.get_by_role("banner")).to_be_visible()


def test_the_next_person_gets_nothing_of_the_last_in_any_tab(profile, site, rw, workspace):
    ann, bob, theirs = f"ann-{workspace}", f"bob-{workspace}", f"{workspace}-b"
    anns, bobs = site.issue(workspace, name=ann), site.issue(theirs, name=bob)
    rw.create_run("pay", id="pay", approval_key="wire", approval_prompt="Wire 400 EUR?")
    with Visitor(profile, site.url) as first, Visitor(profile, site.url) as second:
        page, header = first.page, first.page.get_by_role("banner")
        first.open("cost", view="credits", account="acme")
        sign_in(first, anns)
        expect(page.get_by_label("Look up an account")).to_have_value("acme")
        first.mouse.click(page.get_by_role("link", name="Overview"))
        expect(page).to_have_url(f"{site.url}/#/?workspace={workspace}&environment=main")
        page.get_by_role("search").get_by_role("textbox").fill("half a name")
        first.mouse.click(first.button("Approve"))
        page.get_by_label("Comment").fill("only for Ann")

        second.open()
        sign_in(second, bobs, remember=True)
        admin.revoke_token(site.db, ann)
        expect(page.get_by_role("alert")).to_contain_text("revoked")
        second.page.reload()
        expect(second.page.get_by_role("banner")).to_contain_text(f"Signed in as {bob}")

        sign_in(first, bobs, remember=True)
        for step in (lambda: None, page.go_back):
            step()
            expect(page.get_by_role("main")).to_contain_text("No work here yet")
            expect(page).to_have_url(f"{site.url}/#/?workspace={theirs}&environment=main")
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(page.get_by_role("search").get_by_role("textbox")).to_have_value("")

        second.set_hidden(True)
        first.mouse.click(header.get_by_role("button", name="Sign out"))
        sign_in(first, site.token, remember=True)
        second.set_hidden(False)
        expect(second.page.get_by_role("alert")).to_contain_text("signed out in another tab")
        assert theirs not in second.page.url

        # This token's default workspace is another, and the link still leads to Ann's work.
        first.open(workspace=workspace, environment="main")
        expect(first.card("Needs approval")).to_contain_text("Wire 400 EUR?")
        first.mouse.click(header.get_by_role("button", name="Sign out"))
        expect(page.get_by_label("Token")).to_be_visible()


def test_behind_a_signing_in_proxy(browser, tmp_path):
    site = Site(tmp_path / "runwatch.db", tmp_path, "--http-user-header", "X-User")
    token = site.issue("*", name="proxy")
    with (
        serving(site),
        nginx.signing_in(site, token, tmp_path, "ann", "bob") as url,
        runwatch.Client(site.address, token=token) as rw,
        # Without a password to try, the browser would wait at its own prompt.
        browser.new_context(http_credentials={"username": "nobody", "password": "-"}) as profile,
        Visitor(profile, url) as visitor,
    ):
        page, header = visitor.page, visitor.page.get_by_role("banner")

        def sign_in_at_proxy(person):
            page.set_extra_http_headers({"authorization": nginx.credentials(person)})

        for id in "abc":
            rw.create_run("crawl", id=id)
        sign_in_at_proxy("ann")
        visitor.open("operations/a")
        expect(header).to_contain_text("Signed in as ann")
        expect(header.get_by_role("button", name="Sign out")).to_be_hidden()
        visitor.mouse.click(visitor.button("Cancel"))
        visitor.answer("Cancel operation")
        assert rw.get("a").cancel_detail.on_behalf_of == "ann"

        visitor.open("operations/b")
        visitor.mouse.click(visitor.button("Cancel"))
        expect(page.get_by_role("dialog")).to_contain_text("this stops 1")
        sign_in_at_proxy("bob")
        page.keyboard.press("Enter")
        expect(header).to_contain_text("Signed in as bob")
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(page.locator(".toast")).to_be_empty()
        assert rw.get("b").state == "queued"

        def change_person(route):
            response = route.fetch()
            sign_in_at_proxy("ann")
            route.fulfill(response=response)

        # A batch stops when the person changes in the middle of it.
        page.route("**/Cancel", change_person, times=1)
        visitor.open("operations", state="queued")
        visitor.mouse.click(page.get_by_label("Select all"))
        visitor.mouse.click(visitor.button("Cancel 2"))
        visitor.answer("Cancel 2 operations")
        expect(header).to_contain_text("Signed in as ann")
        assert (rw.get("c").cancel_detail.on_behalf_of, rw.get("b").state) == ("bob", "queued")

        sign_in_at_proxy("nobody")
        expect(page.get_by_role("alert")).to_contain_text("session at the proxy has expired")
        expect(page.get_by_label("Token")).to_be_hidden()
        sign_in_at_proxy("ann")
        visitor.mouse.click(visitor.button("Sign in again"))
        expect(header).to_contain_text("Signed in as ann")

        # Other proxies redirect to their sign-in page.
        to_sign_in = {"status": 302, "headers": {"location": f"{url}/sign-in"}}
        page.route("**/WhoAmI", lambda route: route.fulfill(**to_sign_in), times=1)
        expect(page.get_by_role("alert")).to_contain_text("session at the proxy has expired")
        visitor.mouse.click(visitor.button("Sign in again"))
        expect(header).to_contain_text("Signed in as ann")

        admin.revoke_token(site.db, "proxy")
        expect(page.get_by_role("alert")).to_contain_text("the proxy's token")
        with page.expect_navigation():
            visitor.mouse.click(visitor.button("Try again"))
        expect(page.get_by_role("alert")).to_contain_text("the proxy's token")
