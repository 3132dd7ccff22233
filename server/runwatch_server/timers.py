"""Fires stored timers on operations that no command touches."""

import asyncio
import contextlib

from runwatch._errors import StoreUnavailable
from runwatch_server.store.store import Store
from runwatch_server.store.writes.upkeep import FireTimers
from runwatch_server.times import SECOND

# Bounds how late a timer that was set meanwhile can be, and is the server's pulse.
PULSE_SECONDS = 0.5
_SHORTEST_PAUSE = 0.005


async def fire_timers(store: Store) -> None:
    """Runs until cancelled, on every replica: the writer settles who is first."""
    while True:
        pause = PULSE_SECONDS
        with contextlib.suppress(StoreUnavailable):
            if (deadline := await store.write(FireTimers())) is not None:
                pause = min(pause, (deadline - store.now()) / SECOND)
        await asyncio.sleep(max(pause, _SHORTEST_PAUSE))
