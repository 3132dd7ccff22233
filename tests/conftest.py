import gc
import os
import signal
import socket
import sys
import uuid

import pytest
from hypothesis import HealthCheck, settings

from runwatch._worker import backlog
from tests.support import programs
from tests.support.api import Api
from tests.support.postgres import Postgres
from tests.support.servers import Server, eventually, serving

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# A developer's own address or token must never reach a test.
for _name in [name for name in os.environ if name.startswith("RUNWATCH_")]:
    del os.environ[_name]

# A suite that starts with SIGINT ignored, as a background job does, would pass that on to every
# child, and no test of Ctrl-C could work. A signal that has a handler is reset in children.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Without cached bytecode, each of hundreds of processes would compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_collection_finish():
    # Each full collection of garbage would otherwise walk every module and every test.
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_kept_calls():
    """A call that a test left waiting for its server would go on dialling that port."""
    before = backlog._busy.copy()
    yield
    eventually(lambda: backlog._busy.copy() <= before, 5)


@pytest.fixture(scope="session")
def program():
    return programs.require


@pytest.fixture(scope="session")
def postgres():
    cluster = Postgres()
    try:
        yield cluster.start()
    finally:
        cluster.close()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def backend(request):
    return request.param


@pytest.fixture
def db(backend, request, tmp_path):
    """A value for --db that names a new database. The test runs on each kind."""
    if backend == "postgres":
        return request.getfixturevalue("postgres").create_database()
    return str(tmp_path / "runwatch.db")


def _shared_server(db, folder):
    # These are not forks, so that most tests meet the executable just as a user starts it.
    with serving(Server(db, folder, fork=False)) as server:
        yield server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server on SQLite that tests share; `workspace` keeps them apart."""
    folder = tmp_path_factory.mktemp("server")
    yield from _shared_server(folder / "runwatch.db", folder)


@pytest.fixture(scope="session")
def postgres_server(postgres, tmp_path_factory):
    yield from _shared_server(postgres.create_database(), tmp_path_factory.mktemp("server"))


@pytest.fixture
def each_server(backend, request):
    """The shared server of each kind of database in turn."""
    return request.getfixturevalue("server" if backend == "sqlite" else "postgres_server")


@pytest.fixture
def workspace():
    return f"w-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def api(each_server, workspace):
    with Api(each_server.address, workspace) as connected:
        yield connected


@pytest.fixture
def closed_port():
    """A port on loopback that refuses connections, held so that no other program can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def start_server(tmp_path):
    """Starts a server of the test's own, by default on a new SQLite database."""
    servers = []

    def start(*flags, db=None, wait=True, **options):
        db = db or tmp_path / f"runwatch-{len(servers)}.db"
        servers.append(Server(db, tmp_path, *flags, **options))
        return servers[-1].start(wait)

    yield start
    for server in servers:
        server.kill()
