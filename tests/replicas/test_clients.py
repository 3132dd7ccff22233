"""The Python clients carry on by themselves while replicas and their database fail."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from runwatch import AsyncClient, Client
from tests.replicas.faults import end_session, listeners, pausing, read_log
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_clients_lose_and_double_nothing_through_each_fault_in_turn(
    spare_postgres, start_replicas, connect, workspace
):
    db = spare_postgres.create_database()
    first, second = start_replicas(db)
    addresses = [first.address, second.address]
    made, watched = [], []

    def produce():
        while not enough:
            made.append(rw.create_run().id)
            rw.reporter(made[-1]).succeed()
            time.sleep(0.01)

    def watch():
        for event in rw.watch(after=0, until_done=True, timeout=100):
            watched.append(event.revision)

    async def wait():
        async with AsyncClient(addresses, workspace=workspace) as waiter:
            return await waiter.result("last", timeout=100)

    def carries_on():
        count, seen = len(made), len(watched)
        eventually(lambda: producer.done() or (len(made) > count + 3 and len(watched) > seen), 60)

    enough = False
    with Client(addresses, workspace=workspace) as rw, ThreadPoolExecutor() as pool:
        claim = rw.claim(ids=rw.create_run(id="last").id, lease=15)
        watcher, waiter = pool.submit(watch), pool.submit(asyncio.run, wait())
        try:
            # The replica dies once the commit is on its way, so only the answer is lost.
            with pausing(db, "doubtful", at_commit=True) as paused:
                doubtful = pool.submit(rw.create_run, id="doubtful")
                paused()
                first.kill()
            assert doubtful.result(60).revision == 3
            rw.cancel("doubtful")
            producer = pool.submit(produce)
            carries_on()

            spare_postgres.stop(crash=True)
            spare_postgres.start()
            first.start(wait=False)
            carries_on()

            for pid in eventually(lambda: listeners(db)):
                end_session(db, pid)
            carries_on()

            first.wait_until_serving()
            assert second.stop() == 0
            carries_on()
        finally:
            enough = True
        producer.result(60)
        with claim:
            claim.result = "over"
        assert (claim.operation.attempt, rw.get("last").state) == (1, "succeeded")
        assert waiter.result(60) == "over"
        watcher.result(60)
        assert {found.id for found in rw.list()} == {"last", "doubtful", *made}
    log = read_log(connect(first))
    assert watched == [event.revision for event in log]
    # Revisions jump once, at the restart of the database.
    steps = [later - earlier for earlier, later in pairwise([0, *watched])]
    assert (len(steps), steps.count(1)) == (2 * len(made) + 5, 2 * len(made) + 4)
