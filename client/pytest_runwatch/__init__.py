"""The pytest plugin, which offers a temporary Runwatch server as fixtures.

pytest imports this module in every run. It stands outside the `runwatch` package, and imports that
only inside its fixtures, so that a run which does not use them never loads gRPC.
"""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from runwatch import Client
    from runwatch.testing import TemporaryServer

# The temporary server has no tokens and no TLS, and refuses a call that brings either.
_ACCESS_VARIABLES = ("TOKEN", "TOKEN_FILE", "TLS", "TLS_CA", "TLS_CERT", "TLS_KEY")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    """Unsets those variables for each test that uses the server, and for its fixtures."""
    with pytest.MonkeyPatch.context() as patch:
        if "runwatch_server" in getattr(item, "fixturenames", ()):
            for name in _ACCESS_VARIABLES:
                patch.delenv(f"RUNWATCH_{name}", raising=False)
        yield


@pytest.fixture(scope="session")
def runwatch_server() -> Iterator["TemporaryServer"]:
    """The run's one temporary Runwatch server. `advance(seconds)` moves its clock forward."""
    from runwatch.testing import TemporaryServer

    with TemporaryServer() as server:
        yield server


@pytest.fixture
def runwatch_client(runwatch_server: "TemporaryServer") -> Iterator["Client"]:
    """A Runwatch client in a new workspace, which clients that were given no address use too."""
    from runwatch._transport.redirect import redirect

    workspace = f"test-{os.urandom(8).hex()}"
    with pytest.MonkeyPatch.context() as patch, runwatch_server.client(workspace=workspace) as rw:
        for name in (*_ACCESS_VARIABLES, "ENVIRONMENT"):
            patch.delenv(f"RUNWATCH_{name}", raising=False)
        patch.setenv("RUNWATCH_ADDRESS", runwatch_server.address)
        patch.setenv("RUNWATCH_WORKSPACE", workspace)
        with redirect(rw._caller):
            yield rw


@pytest.fixture(autouse=True)
def _runwatch_client_first(request: pytest.FixtureRequest) -> None:
    """Sets up `runwatch_client` before the test's other fixtures, which may make calls too."""
    if "runwatch_client" in request.fixturenames:
        request.getfixturevalue("runwatch_client")
