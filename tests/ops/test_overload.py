"""Queues stay bounded, callers get OVERLOADED, the client backs off, heartbeats get through."""

import asyncio
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from runwatch import AsyncClient, Client, Overloaded, Spec
from tests.support.servers import Server, eventually, serving

pytestmark = pytest.mark.slow

MAX_QUEUE = 5


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overload")
    with serving(Server(folder / "runwatch.db", folder, "--max-queue", MAX_QUEUE)) as server:
        yield server


def refused(server, method):
    return server.metric("runwatch_calls_total", method=method, reason="OVERLOADED")


def test_behind_a_stuck_writer_the_queue_fills_and_only_heartbeats_join_it(
    small, connect, workspace
):
    api = connect(small, workspace=workspace)
    claim = api.Create(spec={"id": "work"}, lease={}).claim_token
    with (
        ThreadPoolExecutor(60) as pool,
        Client(small.address, workspace=workspace, retry_for=60) as rw,
        closing(sqlite3.connect(small.db, timeout=60)) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        flood = [pool.submit(api.create) for _ in range(40)]
        eventually(lambda: sum(call.done() for call in flood) >= 40 - 2 * MAX_QUEUE)
        # The server's own timers may take one place more.
        assert MAX_QUEUE <= small.metric("runwatch_queue_depth") <= MAX_QUEUE + 1
        heartbeat = pool.submit(api.Heartbeat, claim_tokens=[claim])
        assert api.get("work").id == "work"

        began = time.monotonic()
        patient = pool.submit(rw.create_batch, [Spec.run(id="patient")])
        eventually(lambda: refused(small, "BatchCreate") >= 6)
        # Five pauses that double from 25 ms at the least.
        assert time.monotonic() - began > 0.775
        with pytest.raises(Overloaded):
            rw.with_options(retry_for=0).create_run()
        other.rollback()

        assert not heartbeat.result().lost_tokens
        assert patient.result() == ["patient"]
        outcomes = Counter(type(call.exception()) for call in flood)
    assert outcomes.keys() == {Overloaded, type(None)}
    assert len(api.list()) == 2 + outcomes[type(None)]


async def test_in_a_flood_every_write_lands_once_and_no_heartbeat_is_shed(
    small, connect, workspace
):
    api = connect(small, workspace=workspace)
    claim = api.Create(spec={"id": "work"}, lease={}).claim_token
    before = refused(small, "Create")
    async with AsyncClient(small.address, workspace=workspace, retry_for=90) as rw:
        flood = asyncio.gather(*(rw.create_run() for _ in range(400)))
        while not flood.done():
            assert not (await asyncio.to_thread(api.Heartbeat, claim_tokens=[claim])).lost_tokens
            await asyncio.sleep(0.02)
    assert refused(small, "Create") > before
    assert {made.id for made in await flood} == {found.id for found in api.list()} - {"work"}
