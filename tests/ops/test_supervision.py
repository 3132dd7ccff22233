"""A fault in one background task is logged and counted, and the rest goes on."""

import asyncio
from datetime import timedelta

import pytest

from runwatch.v1.operation_pb2 import STATE_TIMED_OUT
from runwatch_server.common import telemetry
from runwatch_server.common.supervisor import supervise
from tests.support.databases import change, count
from tests.support.servers import eventually


async def test_a_loop_is_started_again_until_it_returns():
    outcomes = [None, OSError(), ExceptionGroup("", [ValueError()])]

    async def loop():
        if error := outcomes.pop():
            raise error

    await asyncio.wait_for(supervise("test", loop), 30)
    (metric,) = telemetry.BACKGROUND_FAULTS.collect()
    assert next(s.value for s in metric.samples if s.labels == {"task": "test"}) == 2


@pytest.mark.slow
def test_damaged_records_stop_neither_the_server_nor_other_work(db, start_server, connect):
    server = start_server("--keep-events", "0.2s", "--keep-operations", "1h", db=db)
    api = connect(server)
    api.create("overdue")
    api.Cancel(id=api.create("expired").id)
    garbage = "'\\xff'" if db.startswith("postgresql:") else "x'ff'"
    damage = f"UPDATE operations SET record = {garbage}"
    change(db, f"{damage}, deadline = 1 WHERE id = 'overdue'")
    change(db, f"{damage}, ended_at = 1 WHERE id = 'expired'")
    for task in ("timers", "old operations"):
        eventually(lambda task=task: server.metric("runwatch_background_faults_total", task=task))

    id = api.create(policy={"timeout": timedelta(seconds=0.1)}).id
    assert api.get(id, wait_seconds=20).state == STATE_TIMED_OUT
    eventually(lambda: not count(db, "events"))
    assert "a background task failed" in server.log
    assert server.stop() == 0
