from concurrent.futures import Future
from threading import Thread

import grpc
import grpc_testing
import pytest

import runwatch
from runwatch._transport import retry
from runwatch.v1 import credit_service_pb2
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker
from tests.client.bridge import Bridged, Loop
from tests.client.counts import IDLE
from tests.client.fake_channel import Rpc
from tests.support.api import METHODS
from tests.support.servers import Server, serving


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server for these tests alone, because they count its watchers and calls, and kill it."""
    folder = tmp_path_factory.mktemp("server")
    with serving(Server(folder / "runwatch.db", folder, "--idle-period", IDLE)) as server:
        yield server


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


@pytest.fixture
def dialled():
    return []


@pytest.fixture
def take(monkeypatch, dialled):
    """Puts clients on a fake channel, and gives a function that waits for their next call."""
    modules = (status, worker, credit_service_pb2)
    services = [one for module in modules for one in module.DESCRIPTOR.services_by_name.values()]
    channel = grpc_testing.channel(services, grpc_testing.strict_real_time())

    def dial(address, options):
        dialled.append(address)
        return channel

    def take(name):
        if METHODS[name].server_streaming:
            return Rpc(channel.take_unary_stream(METHODS[name]), unary=False)
        return Rpc(channel.take_unary_unary(METHODS[name]), unary=True)

    monkeypatch.setattr(grpc, "insecure_channel", dial)
    monkeypatch.setattr(retry, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(retry, "LONGEST_PAUSE", 0.002)
    return take
