"""Lets one test drive the blocking and the asyncio client."""

import asyncio
import inspect
import time
from contextlib import asynccontextmanager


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


async def soon(condition, seconds=20):
    """Waits without holding up the loop, which renews the asyncio client's leases."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.02)
    return value
