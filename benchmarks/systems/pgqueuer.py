"""Empty tasks through PgQueuer, set up as its guide to tuning says.

That is one asyncpg connection on uvloop, its autovacuum settings, and large batches for short
tasks. Its tables are durable, which is their default.
"""

import asyncio
import contextlib
import time

import asyncpg
import pgqueuer
import uvloop

from benchmarks.results import PGQUEUER
from tests.support.postgres import sql


class PgQueuer:
    name = PGQUEUER

    def __init__(self, url, concurrency):
        self._url, self._concurrency = url, concurrency
        self._enqueued = 0

    async def __aenter__(self):
        async with self._driver() as driver:
            await pgqueuer.Queries(driver).install()
            await pgqueuer.Queries(driver).optimize_autovacuum()
        return self

    async def __aexit__(self, *_):
        pass

    async def work_off(self, count):
        """Queues that many tasks, and gives the seconds that a new worker takes for them."""
        seconds = await asyncio.to_thread(uvloop.run, self._work_off(count))
        self._enqueued += count
        succeeded = "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"
        assert sql(self._url, succeeded) == [(self._enqueued,)]
        return seconds

    async def _work_off(self, count):
        async with self._driver() as driver:
            queries = pgqueuer.Queries(driver)
            await queries.enqueue(["empty"] * count, [None] * count, [0] * count)
            manager = pgqueuer.QueueManager(queries)

            @manager.entrypoint("empty")
            async def empty(_):
                nonlocal count
                count -= 1
                if not count:
                    manager.shutdown.set()

            started = time.perf_counter()
            # It allows batches of up to half the limit.
            await manager.run(
                batch_size=self._concurrency // 2, max_concurrent_tasks=self._concurrency
            )
            return time.perf_counter() - started

    @contextlib.asynccontextmanager
    async def _driver(self):
        connection = await asyncpg.connect(self._url)
        try:
            yield pgqueuer.AsyncpgDriver(connection)
        finally:
            await connection.close()
