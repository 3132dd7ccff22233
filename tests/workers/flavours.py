"""Lets one test drive the blocking and the asyncio client."""

import asyncio
import inspect
import time
from contextlib import asynccontextmanager

import runwatch


async def done(value):
    return await value if inspect.isawaitable(value) else value


@asynccontextmanager
async def within(manager):
    if hasattr(manager, "__aenter__"):
        async with manager as entered:
            yield entered
    else:
        with manager as entered:
            yield entered


def from_thread(loop, value):
    return asyncio.run_coroutine_threadsafe(done(value), loop).result()


async def soon(condition, seconds=20):
    """Waits without holding up the loop, which renews the asyncio client's leases."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.02)
    return value


@asynccontextmanager
async def serving(rw, function, *names, **options):
    """Serves a plain function on either client."""
    if isinstance(rw, runwatch.Client):
        worker = rw.worker(*names, **options)(function)
        served = asyncio.create_task(asyncio.to_thread(worker.serve))
    else:

        @rw.worker(*names, **options)
        async def worker(claim):
            return await asyncio.to_thread(function, claim)

        served = asyncio.create_task(worker.serve())
    try:
        yield served
    finally:
        worker.stop()
        await served
