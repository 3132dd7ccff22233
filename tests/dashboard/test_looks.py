"""Every screen with awkward data: accessible, as narrow as a phone, and with text kept as text."""

import pytest
from playwright.sync_api import expect

from tests.dashboard import awkward
from tests.support import programs
from tests.support.receivers import Receiver

pytestmark = pytest.mark.slow

_AXE = programs.ROOT / "scripts/javascript/node_modules/axe-core/axe.min.js"
_FINDINGS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => impact === "serious" || impact === "critical")
  .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""
_LINKS = "[...document.querySelectorAll('[href], [src]')].map((each) => each.href || each.src)"


@pytest.fixture(scope="module")
def axe():
    if not _AXE.exists():
        programs.missing("axe-core", "make scripts/javascript/node_modules/.ready")
    return _AXE.read_text()


def expect_accessible(page, where):
    for scheme, width in (("dark", 390), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        expect(page.locator("html")).to_have_css("color-scheme", scheme)
        assert page.evaluate(_FINDINGS) == [], (where, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, where


def test_every_screen_with_awkward_data(rw, visitor, page, site, axe):
    with Receiver() as receiver:
        awkward.arrange(rw, receiver)
        receiver.wait_for(1)
    visitor.open()
    page.evaluate(axe)
    for path, query, text in awkward.SCREENS:
        visitor.open(path, **query)
        expect(page.get_by_role("main")).to_contain_text(text)
        expect(page.get_by_role("main")).to_contain_text("<script>" if "g:" not in path else "W")
        expect_accessible(page, path)
        foreign = {link for link in page.evaluate(_LINKS) if not link.startswith(site.url)}
        assert foreign <= {"https://example.com/report"}
        assert page.locator("main script, main img").count() == 0

    visitor.open("operations/waits")
    expect(visitor.card("History")).to_contain_text("No free slot")

    awkward.arrange_sweep(rw)
    visitor.open("groups/odd", x=f"input:{awkward.MARKUP}")
    expect(visitor.card("Plot").get_by_role("link")).to_have_count(4)
    expect(page.get_by_role("link", name="61 more columns")).to_be_visible()
    expect_accessible(page, "a sweep")

    awkward.arrange_tree(rw)
    visitor.open(f"operations/{awkward.LEVELS[-2]}")
    visitor.button(f"Work below {awkward.LEVELS[-2]}").click()
    expect(visitor.card("Tree")).to_contain_text("1 below · 1 failed")
    expect_accessible(page, "a tree")

    visitor.open("operations/asks")
    visitor.button("Reject").click()
    expect(page.get_by_role("dialog")).to_contain_text(awkward.MARKUP)
    expect_accessible(page, "a dialog")
    expect(page.get_by_label("Comment")).to_be_focused()
    expect(visitor.button("Reject", page.get_by_role("dialog"))).to_be_in_viewport()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    expect_accessible(page, "signing in")

    assert page.evaluate("window.hacked") is None
    assert all(request.url.startswith(site.url) for request in visitor.requests)


def test_empty_screens_say_how_to_begin_and_errors_what_to_do(visitor, page, workspace):
    for path, query, text in (
        ("", {}, f"RUNWATCH_WORKSPACE={workspace} runwatch exec"),
        ("operations", {}, "No operations yet"),
        ("cost", {}, "Nothing was spent"),
        ("cost", {"view": "credits"}, "runwatch credits grant"),
        ("cost", {"view": "credits", "limits": "torn"}, "Go to the first page"),
        ("cost", {"view": "prices"}, "runwatch price"),
        ("webhooks", {}, "runwatch webhook add"),
        ("workers", {}, "No workers are here"),
        ("workers", {"page": "torn"}, "Go to the first page"),
        ("operations/none", {}, "Check the id, and the workspace"),
        ("groups/none", {}, "Check the id, and the workspace"),
        ("operations", {"tag": "team"}, "A tag needs a key and a value"),
        ("operations", {"state": "sleeping"}, "“sleeping” is not a state"),
        ("operations", {"page": "torn"}, "Go to the first page"),
        ("cost", {"period": "soon"}, "“soon” is not a period"),
        ("operations", {"kind": "jobs"}, "“jobs” is not a kind"),
        ("operations", {"tag": "a:1, a:2"}, "has two values"),
        ("operations", {"ended_after": "2026-02-30"}, "is not a time"),
        ("operations", {"ended_after": "1h", "ended_before": "2h"}, "must be later"),
        ("cost", {"zone": "Mars"}, "is not a time zone"),
        ("cost", {"by": "colour"}, "cannot be split by “colour”"),
        ("constructor", {}, "There is no such page"),
    ):
        visitor.open(path, **query)
        expect(page.get_by_role("main")).to_contain_text(text)
