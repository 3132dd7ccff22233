from concurrent.futures import Future
from threading import Thread

import pytest

import runwatch
from tests.client.bridge import Bridged, Loop
from tests.client.counts import IDLE
from tests.support.servers import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Of these tests' own, because they count its watchers and calls, and kill it."""
    folder = tmp_path_factory.mktemp("server")
    server = Server(folder / "runwatch.db", folder, "--idle-period", IDLE)
    try:
        yield server.start()
    finally:
        server.kill()
    assert "Traceback" not in server.log, server.log


@pytest.fixture(params=["Client", "AsyncClient"])
def connect(request, workspace):
    """Makes clients of each kind in turn, in the test's workspace."""
    loop, clients = Loop(), []

    def make(address, **options):
        client = getattr(runwatch, request.param)(address, **{"workspace": workspace, **options})
        clients.append(client if request.param == "Client" else Bridged(client, loop))
        return clients[-1]

    yield make
    for client in clients:
        client.close()
    loop.close()
    assert not loop.complaints


@pytest.fixture
def rw(connect, server):
    return connect(server.address)


@pytest.fixture
def other(server, workspace):
    """Somebody else in the same workspace."""
    with runwatch.Client(server.address, workspace=workspace) as client:
        yield client


@pytest.fixture
def meanwhile():
    """Runs a function in a thread, and gives its Future."""

    def start(function, *args, **options):
        future = Future()

        def run():
            try:
                future.set_result(function(*args, **options))
            except BaseException as error:
                future.set_exception(error)

        Thread(target=run, daemon=True).start()
        return future

    return start
