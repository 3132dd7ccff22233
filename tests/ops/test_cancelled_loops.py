"""A background loop ends when it is cancelled, even just as what it waits for arrives.

Python 3.11's `asyncio.wait_for` drops such a cancel, and the server's stop then hangs.
"""

import asyncio
import time
from contextlib import closing

from runwatch_server.drivers import connect
from runwatch_server.features.registry import PARTS
from runwatch_server.features.webhooks import senders
from runwatch_server.kernel.store import Store


async def cancel_at_every_turn(wait):
    for turns in range(1, 12):
        task = asyncio.create_task(wait())
        for _ in range(turns):
            # This lets another thread answer between two turns of the loop.
            time.sleep(0.002)
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == was_running, f"a cancel after {turns} turns was dropped"


async def test_the_probe_of_the_database(tmp_path):
    with connect.connect(str(tmp_path / "db"), create=True) as database:
        connect.migrate(database)
        with closing(Store(database, PARTS, 1, lambda _: None)) as store:
            assert await store.probe()
            await cancel_at_every_turn(store.probe)


async def test_a_webhooks_sender():
    async def wait():
        event = asyncio.Event()
        asyncio.get_running_loop().call_soon(event.set)
        await senders._is_set_within(event, 60)

    await cancel_at_every_turn(wait)
