"""Fires stored timers on operations that no command touches."""

import asyncio
import contextlib

from runwatch.shared.errors import StoreUnavailable
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.transaction import Commit
from runwatch_server.kernel.writes.maintenance import FireTimers
from runwatch_server.sql.database import PULSE_SECONDS

_SHORTEST_PAUSE = 0.005
_PAUSE_AFTER_FAULT = 60 * SECOND


class Timers:
    def __init__(self) -> None:
        # The stored time of the next look, which a commit may bring forward.
        self._due_at: float = 0
        self._sooner = asyncio.Event()
        # The operations whose timers have failed, each with the time until which it is left alone.
        self._faulty: dict[int, int] = {}

    def notice(self, commit: Commit) -> None:
        if commit.next_due is not None and commit.next_due < self._due_at:
            self._due_at = commit.next_due
            self._sooner.set()

    async def run(self, store: Store) -> None:
        """Runs until cancelled, on every replica: the writer settles who is first."""
        loop = asyncio.get_running_loop()
        while True:
            self._due_at = store.now() + PULSE_SECONDS * SECOND
            with contextlib.suppress(StoreUnavailable):
                if (deadline := await self._fire(store)) is not None:
                    self._due_at = min(self._due_at, deadline)
            pulse_at = loop.time() + PULSE_SECONDS
            await asyncio.sleep(_SHORTEST_PAUSE)
            while (left := min((self._due_at - store.now()) / SECOND, pulse_at - loop.time())) > 0:
                self._sooner.clear()
                alarm = loop.call_later(left, self._sooner.set)
                await self._sooner.wait()
                alarm.cancel()

    async def _fire(self, store: Store) -> int | None:
        now = store.now()
        self._faulty = {seq: until for seq, until in self._faulty.items() if until > now}
        write = FireTimers(skipped={*self._faulty})
        try:
            return await store.write(write)
        except Exception as error:
            if write.firing is not None and not isinstance(error, StoreUnavailable):
                self._faulty[write.firing] = now + _PAUSE_AFTER_FAULT
            raise
