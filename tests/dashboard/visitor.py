"""A person at the dashboard, and what must hold whatever they do."""

import contextlib
import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

# A stream is open from its request until its signal is aborted, which the page does at any ending.
_WITNESS = """
const witness = (window.witness = { open: 0, most: 0, violations: [] });
addEventListener("securitypolicyviolation", (event) => witness.violations.push(event.blockedURI));
const plainFetch = fetch;
window.fetch = (url, options) => {
  if (/(Watch|ReadOutput|ReadLines)$/.test(url) && !options.signal.aborted) {
    witness.most = Math.max(witness.most, ++witness.open);
    options.signal.addEventListener("abort", () => witness.open--);
  }
  return plainFetch(url, options);
};
"""
# Headless Chromium never hides a tab by itself.
_SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
_PRESS_MILLIS = 100
_DOUBLE_CLICK_GAP_MILLIS = 80


class Mouse:
    """A person's mouse. Playwright's own click is instant, so nothing can move during it."""

    def __init__(self, page):
        self.page = page

    def rest(self, control):
        """Moves onto a control, where the pointer stays until it is moved again."""
        # Chromium draws a page that is behind another only once a second.
        self.page.bring_to_front()
        expect(control).to_be_visible()
        control.scroll_into_view_if_needed()
        box = control.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
        # This waits until nothing covers the control, and follows it if it has moved meanwhile.
        control.hover()

    def leave(self):
        self.page.mouse.move(0, 0, steps=3)

    def click(self, control):
        """Fails if the control moves or is replaced between the press and the release."""
        expect(control).to_be_enabled()
        self.rest(control)
        element = control.element_handle()
        before = element.bounding_box()
        self.page.mouse.down()
        self.page.wait_for_timeout(_PRESS_MILLIS)
        after = element.bounding_box()
        self.page.mouse.up()
        assert after == pytest.approx(before, abs=1), f"{control} moved while it was pressed"

    def double_click(self, control):
        """The second click lands on whatever is under the pointer by then."""
        self.click(control)
        self.page.wait_for_timeout(_DOUBLE_CLICK_GAP_MILLIS)
        self.page.mouse.down(click_count=2)
        self.page.wait_for_timeout(_PRESS_MILLIS)
        self.page.mouse.up(click_count=2)


class Visitor:
    def __init__(self, profile, url, token="", workspace=""):
        self.page, self.url, self.workspace = profile.new_page(), url, workspace
        self.mouse = Mouse(self.page)
        self.requests, self._errors = [], []
        self.page.on("pageerror", lambda error: self._errors.append(error))
        self.page.on("request", lambda request: self.requests.append(request))
        self.page.add_init_script(_WITNESS)
        if token:
            self.page.add_init_script(f"sessionStorage['runwatch-token:/'] = {json.dumps(token)}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        witness = self.page.evaluate("window.witness")
        self.page.close()
        assert not self._errors
        if witness:
            assert (witness["most"] <= 2, witness["violations"]) == (True, []), witness

    def open(self, path="", **query):
        query = {"workspace": self.workspace} | query if self.workspace else query
        self.page.goto(f"{self.url}/#/{path}?{urlencode(query)}")

    def set_hidden(self, hidden):
        self.page.evaluate(_SET_HIDDEN, hidden)

    @contextlib.contextmanager
    def delaying(self, method):
        """Holds back the page's calls of one method until the block ends."""
        self.page.route(f"**/{method}", lambda route: None)
        yield
        self.page.unroute(f"**/{method}")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def stat(self, label):
        labels = self.page.locator(".stat-label").get_by_text(label, exact=True)
        return self.page.locator(".stat").filter(has=labels)

    def button(self, name, within=None):
        return (within or self.page.get_by_role("main")).get_by_role(
            "button", name=name, exact=True
        )

    def row(self, id):
        return self.page.get_by_role("row").filter(has=self.page.get_by_text(id, exact=True))

    def expect_rows(self, *ids):
        expect(self.page.locator("tbody .operation-link .id")).to_have_text(list(ids))

    def enter(self, label, text):
        field = self.page.get_by_label(label, exact=True)
        field.fill(text)
        field.press("Enter")

    def answer(self, confirm, closes=True, **fields):
        """Fills in the open dialog, by the names of its fields, and confirms it."""
        dialog = self.page.get_by_role("dialog")
        for name, value in fields.items():
            field = dialog.locator(f"[name={name}]")
            field.check() if value is True else field.fill(value)
        self.mouse.click(self.button(confirm, dialog))
        if closes:
            expect(dialog).to_be_hidden()
        return dialog

    def download(self, button):
        with self.page.expect_download() as started:
            self.mouse.click(self.button(button))
        return started.value.path().read_bytes()
