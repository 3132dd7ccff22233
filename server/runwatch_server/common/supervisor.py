"""Keeps a fault in one background task from ending the server or any other task."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import structlog

from runwatch.shared.errors import ShuttingDown, StoreUnavailable
from runwatch_server.common import telemetry

_log = structlog.get_logger()

Loop = Callable[[], Awaitable[object]]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0


def note_fault(task: str, error: BaseException) -> None:
    """Logs and counts a fault. `task` labels a metric, so it must not come from a caller."""
    telemetry.BACKGROUND_FAULTS.labels(task).inc()
    _log.error("a background task failed", task=task, exc_info=error)


async def supervise(task: str, loop: Loop) -> None:
    """Runs a loop until it returns, and starts it again after each fault."""
    telemetry.BACKGROUND_FAULTS.labels(task)
    now, pause = asyncio.get_running_loop().time, _FIRST_PAUSE
    while True:
        started_at = now()
        try:
            await loop()
            return
        except Exception as error:
            note_fault(task, error)
        if now() - started_at > _LONGEST_PAUSE:
            pause = _FIRST_PAUSE
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


async def repeat(step: Callable[[], Awaitable[object]], pause: float) -> None:
    """Runs a step again and again, whether or not the database is there."""
    while True:
        with contextlib.suppress(StoreUnavailable, ShuttingDown):
            await step()
        await asyncio.sleep(pause)
