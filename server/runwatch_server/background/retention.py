"""Forgets what is old, in small steps beside live traffic."""

import asyncio

from runwatch._errors import Overloaded, StoreUnavailable
from runwatch_server.common.times import SECOND
from runwatch_server.settings import Settings
from runwatch_server.store.store import Store
from runwatch_server.store.writer import Write
from runwatch_server.store.writes.maintenance import ForgetEvents, ForgetOperations, ForgetRequests
from runwatch_server.store.writes.output import ForgetAppends, ForgetOutput
from runwatch_server.store.writes.webhooks import ForgetDeliveries

_LONGEST_PAUSE = 60.0
_PAUSE_AFTER_REFUSAL = 0.1


class Retention:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._steps: list[Write[bool]] = [
            ForgetEvents(int(settings.keep_events * SECOND)),
            ForgetRequests(),
            ForgetOutput(int(settings.keep_output * SECOND)),
            ForgetAppends(),
            ForgetDeliveries(),
        ]
        periods = [settings.keep_events, settings.keep_output]
        if settings.keep_operations is not None:
            self._steps.append(ForgetOperations(int(settings.keep_operations * SECOND)))
            periods.append(settings.keep_operations)
        self._pause = min(_LONGEST_PAUSE, min(periods) / 2)

    async def run(self) -> None:
        while True:
            pause = self._pause
            try:
                await self.run_once()
            except Overloaded:
                # The database grows fastest just then.
                pause = _PAUSE_AFTER_REFUSAL
            except StoreUnavailable:
                pass
            await asyncio.sleep(pause)

    async def run_once(self) -> None:
        """The steps take turns, so that one that never runs dry starves no other."""
        steps = self._steps
        while steps:
            steps = [step for step in steps if await self._store.write(step)]
