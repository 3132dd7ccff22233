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
from tests.compat.test_databases import load
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.databases import change
from tests.support.faketime import WallClock
from tests.support.postgres import Postgres
from tests.support.servers import eventually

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


def is_near(moment, expected):
    return abs(moment.ToDatetime(UTC) - expected) < timedelta(minutes=1)


@pytest.mark.parametrize("hours", [3, -3])
def test_after_a_lasting_step_new_times_are_the_wall_clocks_and_old_ones_stay(site, hours):
    api, step = site.api, timedelta(hours=hours)
    api.Grant(points="5", request_id="before")
    api.create("old", run={"approval": {"key": "k", "timeout": timedelta(minutes=30)}})
    old = api.report("old", w.spend("20"), w.FAIL)
    token = api.Create(spec={"id": "long", "job": {}}, lease={}).claim_token
    long = api.report("long", w.up("36"), claim_token=token)
    api.create("later")
    api.report("later", {"requeue": {"next_attempt_at": datetime.now(UTC) + timedelta(hours=1)}})
    history, began = api.ListEvents(id="long").events, datetime.now(UTC)
    past = {"start": began - timedelta(hours=1), "end": began}
    usage = api.GetUsage(**past, group_by=["day"])

    site.step(step.total_seconds())
    wall = datetime.now(UTC) + step
    api.Heartbeat(claim_tokens=[token])
    assert is_near(api.get("long").holder.expires_at, wall + timedelta(seconds=30))
    assert is_near(api.get("later").next_attempt_at, wall + timedelta(hours=1))
    assert not api.Claim().claim_token
    running = api.get("long")
    steps = [part.clock_step.ToTimedelta() for part in (*running.attempts, *running.job.machines)]
    assert [round(found / step, 3) for found in steps] == [1, 1]
    for current in range(3):
        report = api.report("long", {"progress": {"current": current}}, claim_token=token)
    assert api.ListEvents(id="long").events[-1].operation == report
    api.Append(id="long", chunks=[{"text": "x"}], points=[{"name": "n"}], claim_token=token)
    ended = api.report("long", w.exit_with(0), claim_token=token)
    assert (ended.created_at, float(ended.cost_usd) < 1) == (long.created_at, True)

    link = wall + timedelta(hours=1)
    api.create("task", generation={"points_per_image": "1"})
    (image,) = api.report("task", w.image(0, link_expires_at=link)).generation.images
    assert (image.expired, image.link_expires_at.ToDatetime(UTC)) == (False, link)
    issued = jwt.decode(image.receipt, options={"verify_signature": False})["iat"]
    assert abs(issued - wall.timestamp()) < 60
    group = api.SetGroup(group_id="g", limits={"budget_usd": "1"}).group
    api.report(api.create(group_id="g").id, w.spend("1"))
    (output,) = api.ReadOutput(id="long", with_points=True)

    for server in site.servers:
        server.kill()
    site.servers[-1].start()
    times = [
        *(ended.ended_at, ended.job.machines[0].down_at, output.chunks[0].at, output.points[0].at),
        *(group.changed_at, api.GetGroup(group_id="g").group.budget_reached_at),
        *(api.ListEntries().entries[0].at, api.GetOverview().at, api.create().created_at),
        api.CreateTicket(ids=["old"], ttl=timedelta(seconds=1)).expires_at,
    ]
    assert [is_near(moment, wall) for moment in times] == [True] * len(times)
    assert (api.get("old"), api.get("long")) == (old, ended)
    assert api.ListEvents(id="long").events[: len(history)] == history[:]
    assert api.GetUsage(**past, group_by=["day"]) == usage
    around = {"start": wall - timedelta(minutes=1), "end": wall + timedelta(minutes=1)}
    assert 1 < float(api.GetUsage(**around).total.cost_usd) < 2
    assert [o.id for o in api.list(ended_after=past["start"], ended_before=began)] == ["old"]
    lately = api.list(ended_after=around["start"], ended_before=around["end"])
    assert [found.id for found in lately][1:] == ["task", "long"]
    for up_at in (datetime(2025, 6, 1, hour, tzinfo=UTC) for hour in (1, 22)):
        id = api.create(job={}).id
        assert api.report(id, w.up("20", at=up_at)).job.machines[0].up_at.ToDatetime(UTC) == up_at
        api.report(id, {"machine_down": {"at": up_at + timedelta(hours=1)}})
    (day,) = api.GetUsage(end=datetime(2026, 1, 1, tzinfo=UTC), group_by=["day"]).rows
    assert (day.keys["day"], day.cost_usd) == ("2025-06-01", "40.000000")
    assert a_timer_fires(api)


def test_the_offset_that_an_earlier_release_stored_is_migrated(backend, db, start_server):
    facts = load("0002", backend, db)
    change(db, f"UPDATE counter SET clock_offset = {DAY * 10**6}")
    with Api(start_server("--keep-events", "5000w", db=db).address, token=facts["token"]) as api:
        assert is_near(api.create().created_at, datetime.now(UTC))
        shown = {found["id"]: found["createdAt"] for found in facts["operations"]}
        assert {id: api.get(id).created_at.ToJsonString() for id in shown} == shown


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
        assert is_near(api.create("new").created_at, datetime.now(UTC) + timedelta(hours=1))
        api.report(
            "new", {"requeue": {"next_attempt_at": datetime.now(UTC) + timedelta(minutes=9)}}
        )
        assert not api.Claim().claim_token
        assert 36 <= Decimal(api.report("j", w.exit_with(0), claim_token=token).cost_usd) < 37
    assert (server.returncode, list(tmp_path.iterdir())) == (0, [])
