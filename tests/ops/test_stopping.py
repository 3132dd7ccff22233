"""A signal ends the server within seconds, whatever is open."""

import queue
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from runwatch import Client, ShuttingDown
from tests.replicas.faults import synced_watch
from tests.support.altered import faulty, hangs_as_it_stops
from tests.support.proxy import Proxy
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_sigterm_ends_open_calls_with_a_reason_and_clients_resume(start_server, connect):
    server = start_server(fork=False)
    api = connect(server)
    api.create("task", group_id="group", generation={"image_count": 1})
    statuses = HealthStub(api.channel).Watch(HealthCheckRequest(), timeout=60)
    assert next(statuses).status == HealthCheckResponse.SERVING
    with ThreadPoolExecutor(8) as pool, Client(server.address) as rw:
        calls = [
            pool.submit(list, api.Watch()),
            pool.submit(api.get, "task", wait_seconds=50),
            pool.submit(api.WaitImages, id="task", wait_seconds=50),
            pool.submit(api.GetGroup, group_id="group", wait_seconds=50),
            *(pool.submit(api.Claim, filter={"names": ["a"]}, wait_seconds=50) for _ in range(2)),
        ]
        waiter = pool.submit(rw.wait, "task", timeout=60)
        eventually(lambda: server.metric("runwatch_watchers") >= len(calls) + 1)
        assert server.stop() == 0
        assert {type(call.exception()) for call in calls} == {ShuttingDown}
        assert [answer.status for answer in statuses] == [HealthCheckResponse.NOT_SERVING]
        server.start()
        api.Cancel(id="task")
        assert waiter.result().state == "cancelled"
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(15) == 0
    assert "Traceback" not in server.log


def test_no_stalled_peer_and_no_stuck_write_holds_up_a_stop(start_server, connect):
    server = start_server()
    api = connect(server)
    questions = queue.SimpleQueue()
    questions.put(ServerReflectionRequest(list_services=""))
    with (
        ThreadPoolExecutor(100) as pool,
        Proxy(server.port) as proxy,
        synced_watch(connect(proxy)),
        synced_watch(connect(server, options=[("grpc.http2.bdp_probe", 0)])),
        # It never says a word.
        socket.create_connection(("127.0.0.1", server.port)),
        closing(sqlite3.connect(server.db, timeout=60)) as other,
    ):
        reflection = ServerReflectionStub(api.channel).ServerReflectionInfo(
            iter(questions.get, None)
        )
        try:
            next(reflection)
            proxy.stall()
            for _ in range(10):
                api.report(api.create().id, {"succeed": {"result": {"string_value": "x" * 10**6}}})
            other.execute("BEGIN IMMEDIATE")
            writes = []
            while not server.metric("runwatch_queue_depth"):
                writes.append(pool.submit(api.Create, wait_for_ready=False))
            server.process.terminate()
            assert server.process.wait(15) == 0
        finally:
            questions.put(None)
    assert all(write.exception() for write in writes)
    assert "Traceback" not in server.log


def test_a_stop_that_hangs_is_cut_short_and_shows_where(start_server):
    server = start_server(command=faulty(hangs_as_it_stops, longest_stop_seconds=0.2))
    assert server.stop() == 1
    assert "most recent call first" in server.log
