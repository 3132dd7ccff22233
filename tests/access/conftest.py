import uuid

import pytest

from runwatch_server import admin
from tests.support.servers import Server, serving


class Guarded(Server):
    def issue(self, workspaces=(), environments=(), permissions=(), name=None):
        """As `runwatch token create` does, without starting a process."""
        name = name or uuid.uuid4().hex
        return admin.create_token(self.db, name, workspaces, environments, permissions)


def _guarded(db, folder):
    server = Guarded(db, folder, "--log-level", "debug")
    server.issue(name="first")
    with serving(server):
        yield server


@pytest.fixture(scope="session")
def guarded_sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    yield from _guarded(folder / "runwatch.db", folder)


@pytest.fixture(scope="session")
def guarded_postgres(postgres, tmp_path_factory):
    # This cluster trusts every user, so any password will do.
    db = postgres.create_database().replace("@", ":hunter2@")
    yield from _guarded(db, tmp_path_factory.mktemp("guarded"))


@pytest.fixture
def guarded(backend, request):
    """A shared server that needs a token, and logs all that it can."""
    return request.getfixturevalue(f"guarded_{backend}")
