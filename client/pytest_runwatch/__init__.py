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


@pytest.fixture(scope="session")
def runwatch_server() -> Iterator["TemporaryServer"]:
    """The run's one temporary Runwatch server. `advance(seconds)` moves its clock forward."""
    from runwatch.testing import TemporaryServer

    with TemporaryServer() as server:
        yield server


@pytest.fixture
def runwatch_client(runwatch_server: "TemporaryServer") -> Iterator["Client"]:
    """A Runwatch client in a new workspace, which clients made during the test use too."""
    workspace = f"test-{os.urandom(8).hex()}"
    with pytest.MonkeyPatch.context() as patch, runwatch_server.client(workspace=workspace) as rw:
        for name in ("TOKEN", "TOKEN_FILE", "ENVIRONMENT", "TLS", "TLS_CA", "TLS_CERT", "TLS_KEY"):
            patch.delenv(f"RUNWATCH_{name}", raising=False)
        patch.setenv("RUNWATCH_ADDRESS", runwatch_server.address)
        patch.setenv("RUNWATCH_WORKSPACE", workspace)
        yield rw
