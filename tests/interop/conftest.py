from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.interop.work import Work
from tests.support.servers import Server


@pytest.fixture
def work(server, workspace):
    with Work(server.address, workspace=workspace) as work:
        yield work


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server that needs tokens, and on which only these tests wait."""
    folder = tmp_path_factory.mktemp("guarded")
    server = Server(folder / "runwatch.db", folder)
    flags = {
        "acme": ("--workspace", "acme", "--workspace", "acme-labs"),
        "reader": ("--workspace", "acme", "--allow", "read"),
        "globex": ("--workspace", "globex"),
    }
    try:
        server.start()
        with ThreadPoolExecutor() as pool:
            tokens = pool.map(lambda name: server.token(name, *flags[name]), flags)
        server.tokens = SimpleNamespace(**dict(zip(flags, tokens, strict=True)))
        yield server
    finally:
        server.kill()
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def acme(guarded):
    with Work(guarded.address, token=guarded.tokens.acme) as work:
        yield work
