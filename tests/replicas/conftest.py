import contextlib

import pytest

from tests.support.api import Api
from tests.support.postgres import PgBouncer, Postgres
from tests.support.servers import Server, serving


@pytest.fixture(scope="session")
def second_server(postgres_server, tmp_path_factory):
    with serving(Server(postgres_server.db, tmp_path_factory.mktemp("replica"))) as server:
        yield server


@pytest.fixture
def connect(workspace):
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(Api(server.address, workspace))


@pytest.fixture
def a(postgres_server, connect):
    return connect(postgres_server)


@pytest.fixture
def b(second_server, connect):
    return connect(second_server)


@pytest.fixture
def start_replicas(start_server):
    """Starts two servers of the test's own, at the same moment."""
    servers = []

    def start(db):
        servers.extend(start_server(db=db, wait=False) for _ in range(2))
        return [server.wait_until_serving() for server in servers]

    yield start
    for server in servers:
        assert "Traceback" not in server.log, server.log


@pytest.fixture(scope="session")
def spare_postgres():
    """A cluster that a test may stop, if it starts it again."""
    cluster = Postgres()
    try:
        yield cluster.start()
    finally:
        cluster.close()


@pytest.fixture
def pgbouncer(postgres):
    pooler = PgBouncer(postgres)
    try:
        yield pooler.start()
    finally:
        pooler.close()
