"""Forgets what is old, in small steps beside live traffic."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from runwatch._errors import ShuttingDown, StoreUnavailable
from runwatch_server.common.times import SECOND
from runwatch_server.features import registry
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.write_queue import Write
from runwatch_server.kernel.writes.maintenance import ForgetEvents, ForgetOperations, ForgetRequests
from runwatch_server.settings import Settings

# Retention takes most of the writer while it is behind, so it does a little often.
_LONGEST_PAUSE = 5.0


def loops(store: Store, settings: Settings) -> dict[str, Callable[[], Awaitable[None]]]:
    """Returns a loop for each kind of thing, so that a fault in one holds up no other."""
    steps: dict[str, Write[bool]] = {
        "events": ForgetEvents(int(settings.keep_events * SECOND)),
        "requests": ForgetRequests(),
        **registry.retention(settings),
    }
    periods = [settings.keep_events, settings.keep_output]
    if settings.keep_operations is not None:
        steps["operations"] = ForgetOperations(int(settings.keep_operations * SECOND))
        periods.append(settings.keep_operations)
    pause = min(_LONGEST_PAUSE, min(periods) / 2)
    return {f"old {kind}": partial(_forget, store, step, pause) for kind, step in steps.items()}


async def _forget(store: Store, step: Write[bool], pause: float) -> None:
    while True:
        with contextlib.suppress(StoreUnavailable, ShuttingDown):
            await store.repeat(step)
        await asyncio.sleep(pause)
