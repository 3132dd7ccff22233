"""A step of the wall clock bills nothing, expires nothing and freezes nothing."""

import os
import re
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import jwt
import pytest

from runwatch.v1.operation_pb2 import STATE_RUNNING, STATE_TIMED_OUT
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.faketime import WallClock
from tests.support.postgres import Postgres
from tests.support.servers import eventually, run_command

pytestmark = pytest.mark.slow

DAY = 86_400


@pytest.fixture(scope="module")
def stepped_postgres():
    with closing(Postgres()) as cluster:
        clock = WallClock(cluster.folder)
        cluster.environment = clock.environment
        yield cluster.start(), clock


@pytest.fixture
def site(backend, request, tmp_path, start_server):
    """Servers whose database's clock can be stepped. PostgreSQL has two."""
    if backend == "postgres":
        cluster, clock = request.getfixturevalue("stepped_postgres")
        clock.set(0)
        db = cluster.create_database()
        servers = [start_server(db=db) for _ in range(2)]
    else:
        clock = WallClock(tmp_path)
        servers = [start_server(fork=False, **clock.environment)]

    def step(seconds):
        clock.set(seconds)
        for server in servers:
            eventually(lambda s=server: round(s.metric("runwatch_clock_skew_seconds")) == -seconds)

    with Api(servers[-1].address) as api:
        yield SimpleNamespace(api=api, servers=servers, step=step)


def a_timer_fires(api):
    id = api.create(policy={"timeout": timedelta(seconds=0.2)}).id
    return api.get(id, wait_seconds=20).state == STATE_TIMED_OUT


def test_steps_either_way_leave_cost_leases_and_timers_alone(site):
    api, began = site.api, time.monotonic()
    policy = {"budget_usd": "10", "timeout": timedelta(hours=1)}
    job = api.Create(spec={"id": "j", "job": {}, "policy": policy}, lease={})
    api.report("j", w.up("36"), {"start": {}}, claim_token=job.claim_token)
    costs = []
    for seconds in (DAY, 0, -DAY, 0):
        site.step(seconds)
        assert a_timer_fires(api)
        assert not api.Heartbeat(claim_tokens=[job.claim_token]).lost_tokens
        found = api.get("j")
        assert found.state == STATE_RUNNING
        costs.append(Decimal(found.cost_usd))
    assert costs == sorted(set(costs))
    assert costs[-1] < (time.monotonic() - began + 2) / 100
    assert site.servers[0].metric("runwatch_clock_skew_seconds") == 0
    assert any("the wall clock was stepped" in server.log for server in site.servers)


def test_while_the_clocks_differ_callers_times_are_converted_and_a_restart_goes_on(site):
    api = site.api
    site.step(-DAY)
    wall = datetime.now(UTC) - timedelta(days=1)
    api.create("later")
    api.report("later", {"requeue": {"next_attempt_at": wall + timedelta(hours=1)}})
    assert not api.Claim().claim_token

    api.create("task", generation={})
    (image,) = api.report(
        "task", w.image(0, link_expires_at=wall + timedelta(hours=1))
    ).generation.images
    assert not image.expired
    issued = jwt.decode(image.receipt, options={"verify_signature": False})["iat"]
    assert abs(issued - wall.timestamp()) < 60
    assert [found.id for found in api.list(ended_before=wall + timedelta(hours=1))] == ["task"]

    for server in site.servers:
        server.kill()
    site.servers[-1].start()
    assert a_timer_fires(api)
    assert round(site.servers[-1].metric("runwatch_clock_skew_seconds"), -2) == DAY


def test_an_operator_brings_the_clocks_together_once_nothing_can_be_harmed(
    stepped_postgres, start_server
):
    cluster, clock = stepped_postgres
    clock.set(0)
    server = start_server(db=cluster.create_database())

    def sync():
        done = run_command("db", "sync-clock", "--db", server.db, check=False)
        return done.stdout + done.stderr

    with Api(server.address) as api:
        api.create("waiting")
        clock.set(-DAY)
        eventually(lambda: server.metric("runwatch_clock_skew_seconds"))
        assert "stop every server" in sync()
        server.kill()
        assert "unfinished" in sync()
        server.start()
        api.Cancel(id="waiting")
        server.kill()
        assert "ahead of the wall clock" in sync()
        server.start()
        assert abs(api.create().created_at.seconds - (time.time() - DAY)) < 60
        assert server.metric("runwatch_clock_skew_seconds") == 0


def test_a_temporary_servers_clock_is_moved_without_losing_a_claim(tmp_path):
    command = [sys.executable, "-m", "runwatch_server.temporary"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as server,
        Api(re.search(r"on (\S+),", server.stdout.readline())[1]) as api,
    ):
        token = api.Create(spec={"id": "j", "job": {}}, lease={}).claim_token
        api.report("j", w.up("36"), claim_token=token)
        api.create("late", policy={"timeout": timedelta(minutes=59)})
        print("advance 3600", file=server.stdin)
        assert server.stdout.readline() == "ok\n"
        assert api.get("late").state == STATE_TIMED_OUT
        assert 36 <= Decimal(api.report("j", w.exit_with(0), claim_token=token).cost_usd) < 37
    assert (server.returncode, list(tmp_path.iterdir())) == (0, [])
