import uuid

import pytest

from runwatch_server import admin
from tests.support.api import Api
from tests.support.browser import browser, page  # noqa: F401
from tests.support.servers import serving
from tests.support.web import Web, WebServer


class Site(WebServer):
    def issue(self, *workspaces, name=None, **options):
        name = name or uuid.uuid4().hex
        return admin.create_token(self.db, name, workspaces, [], ["*", "admin"], **options)


def _site(db, folder):
    flags = "--log-level", "debug", "--http-origin", "HTTPS://Shop.Example:443/"
    site = Site(db, folder, *flags, "--max-output", "100kB")
    site.token = site.issue("*")
    with serving(site):
        yield site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A shared server on SQLite, which needs a token."""
    folder = tmp_path_factory.mktemp("site")
    yield from _site(folder / "runwatch.db", folder)


@pytest.fixture(scope="session")
def postgres_site(postgres, tmp_path_factory):
    yield from _site(postgres.create_database(), tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def open_site(tmp_path_factory):
    """A shared server without tokens, whose idle streams speak often."""
    folder = tmp_path_factory.mktemp("open")
    with serving(Site(folder / "runwatch.db", folder, "--idle-period", "0.1s")) as site:
        yield site


@pytest.fixture
def api(site, workspace):
    with Api(site.address, workspace, site.token) as connected:
        yield connected


@pytest.fixture
def web(site, workspace):
    with Web(site.url, workspace, site.token) as connected:
        yield connected


@pytest.fixture
def start_site(tmp_path):
    sites = []

    def start(*flags, db=None, **options):
        sites.append(Site(db or tmp_path / "runwatch.db", tmp_path, *flags, **options))
        return sites[-1].start()

    yield start
    for site in sites:
        site.kill()
        assert "Traceback" not in site.log, site.log
