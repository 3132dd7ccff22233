"""Headless Chromium, driven by Playwright. Import the fixtures `browser` and `page` in a conftest.

Playwright's blocking API runs an event loop on the test's thread, so the browser lasts for one
module, and such a module can have no async tests.
"""

import pytest
from playwright.sync_api import sync_playwright

from tests.support import programs

# A name for this machine that browsers do not trust as they do localhost.
INSECURE_HOST = "runwatch.test"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    # No page, and none of Chromium's own services, can reach beyond this machine.
    f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, "
    "EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="module")
def browser():
    path = programs.find("chromium-browser") or programs.require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def page(browser):
    """A page in a new profile. The test fails if a script in it throws."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        yield page
    assert not errors
