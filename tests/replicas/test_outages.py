"""The database, or the way to it, fails under running servers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from runwatch.shared.errors import StoreUnavailable
from tests.replicas.faults import (
    end_session,
    health,
    listeners,
    read_log,
    synced_watch,
    take,
)
from tests.support.altered import tuned
from tests.support.clock import wait_for_an_outage
from tests.support.proxy import Proxy
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_while_the_database_is_away_calls_are_refused_and_health_says_so(
    spare_postgres, start_replicas, connect
):
    servers = start_replicas(spare_postgres.create_database())
    a, b = map(connect, servers)
    claim = a.Create(spec={"id": "work"}, lease={"duration": {"seconds": 3}})
    statuses = HealthStub(a.channel).Watch(HealthCheckRequest(), timeout=60)
    assert next(statuses).status == HealthCheckResponse.SERVING
    with ThreadPoolExecutor() as pool, synced_watch(b) as watch:
        wait = pool.submit(b.get, "work", wait_seconds=50)
        eventually(lambda: servers[1].metric("runwatch_watchers") == 2)
        spare_postgres.stop(crash=True)
        try:
            assert next(statuses).status == HealthCheckResponse.NOT_SERVING
            assert isinstance(wait.exception(), StoreUnavailable)
            for call in (a.create, a.list, b.Claim, b.GetBalance, lambda: list(watch)):
                with pytest.raises(StoreUnavailable) as refused:
                    call()
                assert "127.0.0.1" not in refused.value.message
            eventually(lambda: health(b) == "NOT_SERVING")
            assert servers[1].stop() == 0
            wait_for_an_outage()
        finally:
            spare_postgres.start()
    assert next(statuses).status == HealthCheckResponse.SERVING
    statuses.cancel()
    # The outage was longer than the lease, and is not the worker's fault.
    assert a.report("work", {"succeed": {}}, claim_token=claim.claim_token).attempt == 1
    assert [event.revision for event in read_log(a)] == [1, 2, a.get("work").revision]


def test_a_server_gives_up_connections_that_a_proxy_has_stalled(postgres, start_server, connect):
    impatient = tuned(silent_database_seconds=3)
    with Proxy(postgres.port) as proxy:
        db = postgres.create_database().replace(f":{postgres.port}/", f":{proxy.port}/")
        server = start_server(db=db, command=impatient)
        api = connect(server)
        api.create("before")
        proxy.stall()

        def written():
            try:
                return api.create("after") and api.list()
            except StoreUnavailable:
                return None

        assert [operation.id for operation in eventually(written, 40)] == ["after", "before"]
        assert "does not answer" in server.log
        proxy.stall()
        assert server.stop() == 0


def _delivers(writer, stream, count):
    for _ in range(count):
        made = writer.create()
        # An idle response comes only after 12 s, so a lost event shows as one without it.
        assert [event.revision for event in next(stream).events] == [made.revision]


def test_events_arrive_while_the_listener_is_cut_and_it_comes_back(a, b, postgres_server):
    db = postgres_server.db
    with synced_watch(b) as stream:
        cut = eventually(lambda: len(found := listeners(db)) == 2 and found)
        for pid in cut:
            end_session(db, pid)
        _delivers(a, stream, 2)
        eventually(lambda: len(set(listeners(db)) - set(cut)) == 2)
        _delivers(a, stream, 2)


def test_notifications_alone_carry_events_between_replicas(postgres, start_server, connect):
    unpolled = tuned(poll_seconds=3600)
    db = postgres.create_database()
    writer = start_server(db=db, wait=False)
    reader = start_server(db=db, command=unpolled)
    writer.wait_until_serving()
    with synced_watch(connect(reader)) as stream:
        _delivers(connect(writer), stream, 5)


def test_replicas_migrate_write_and_deliver_behind_pgbouncer_in_transaction_mode(
    postgres, pgbouncer, start_replicas, connect
):
    name = postgres.create_database().rpartition("/")[2]
    servers = start_replicas(pgbouncer.url(name))
    a, b = map(connect, servers)
    with synced_watch(b) as stream, ThreadPoolExecutor(8) as pool:
        _delivers(a, stream, 3)
        made = list(pool.map(lambda api: api.create(), [a, b] * 100))
        assert take(stream, 200) == sorted((op.revision, op.id) for op in made)
    assert all('"level": "error"' not in server.log for server in servers)
    eventually(lambda: all("behind a pooler" in server.log for server in servers))
