import uuid

import pytest
from playwright.sync_api import expect

import runwatch
from runwatch_server import admin
from tests.dashboard.visitor import Visitor
from tests.support import receivers
from tests.support.browser import browser  # noqa: F401
from tests.support.servers import serving
from tests.support.web import WebServer

expect.set_options(timeout=20_000)


class Site(WebServer):
    def issue(self, workspace, *permissions, name=None):
        name = name or uuid.uuid4().hex
        return admin.create_token(self.db, name, [workspace], [], permissions or ["*", "admin"])


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A shared server that needs a token. The dashboard knows nothing of its database."""
    folder = tmp_path_factory.mktemp("dashboard")
    site = Site(folder / "runwatch.db", folder, *receivers.FLAGS)
    site.token = site.issue("*")
    with serving(site):
        yield site


@pytest.fixture
def rw(site, workspace):
    with runwatch.Client(site.address, token=site.token, workspace=workspace) as client:
        yield client


@pytest.fixture(scope="module")
def profile(browser):  # noqa: F811
    """The tests of a module share a profile, for its cache of the dashboard's files."""
    with browser.new_context(locale="en-US", timezone_id="Asia/Tokyo") as context:
        yield context


@pytest.fixture
def visitor(profile, site, workspace):
    with Visitor(profile, site.url, site.token, workspace) as visitor:
        yield visitor


@pytest.fixture
def page(visitor):
    return visitor.page
