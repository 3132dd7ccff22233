"""Today's clients work with the first release's server, which lacks BatchGet and BatchClaim."""

import asyncio
import threading

import pytest

import runwatch
from tests.compat.test_running_release import release
from tests.workers.flavours import done, serving

__all__ = ["release"]
pytestmark = pytest.mark.slow


async def test_workers_and_concurrent_gets_fall_back_to_single_calls(release, start_server):
    server = start_server(**release)
    for kind in (runwatch.Client, runwatch.AsyncClient):
        rw, together = kind(server.address), threading.Barrier(4)

        def double(run, together=together):
            together.wait(30)
            return run.input * 2

        async def call(method, *args):
            return await done(await asyncio.to_thread(method, *args))

        made = await done(rw.create_batch(runwatch.Spec.run(input=n) for n in range(4)))
        async with serving(rw, double, concurrency=4):
            assert [await call(rw.result, id) for id in made] == [0, 2, 4, 6]
        while "BatchGet" not in rw._caller.connection.unknown_methods:
            found = await asyncio.gather(*(call(rw.get, id) for id in made))
            assert [run.result for run in found] == [0, 2, 4, 6]
        await done(rw.close())
