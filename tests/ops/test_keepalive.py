"""Pings keep a quiet call open, and find a client that is gone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.replicas.faults import synced_watch, take
from tests.support.altered import tuned
from tests.support.proxy import Proxy
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

# A server with gRPC's defaults sends too_many_pings at the third of these.
EAGER = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]


def test_quiet_calls_outlast_many_pings_while_a_vanished_client_is_dropped(start_server, connect):
    server = start_server("--ping-period", "100ms", command=tuned(ping_timeout_seconds=4))
    watcher, waiter = (connect(server, options=EAGER) for _ in range(2))
    watcher.create("work")
    with (
        ThreadPoolExecutor() as pool,
        Proxy(server.port) as proxy,
        synced_watch(connect(proxy)),
        synced_watch(watcher) as quiet,
    ):
        wait = pool.submit(waiter.get, "work", wait_seconds=120, timeout=125)
        try:
            eventually(lambda: server.metric("runwatch_watchers") == 3)
            proxy.stall()
            eventually(lambda: server.metric("runwatch_watchers") < 3, 30)
        finally:
            watcher.Cancel(id="work")
        assert wait.result().done
        assert take(quiet, 1) == [(2, "work")]
