"""Empty tasks through Procrastinate: an async task, its psycopg pool and one worker."""

import time

import procrastinate

from benchmarks.results import PROCRASTINATE
from tests.support.postgres import sql


class Procrastinate:
    name = PROCRASTINATE

    def __init__(self, url, concurrency):
        self._url, self._concurrency = url, concurrency
        self._app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))
        self._task = self._app.task(name="empty")(_empty)
        self._deferred = 0

    async def __aenter__(self):
        await self._app.open_async()
        await self._app.schema_manager.apply_schema_async()
        return self

    async def __aexit__(self, *_):
        await self._app.close_async()

    async def work_off(self, count):
        """Queues that many tasks, and gives the seconds that a new worker takes for them."""
        await self._task.batch_defer_async(*[{}] * count)
        self._deferred += count
        started = time.perf_counter()
        await self._app.run_worker_async(
            concurrency=self._concurrency, wait=False, install_signal_handlers=False
        )
        seconds = time.perf_counter() - started
        succeeded = "SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'"
        assert sql(self._url, succeeded) == [(self._deferred,)]
        return seconds


async def _empty():
    pass
