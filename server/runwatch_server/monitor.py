"""Looks at the database twice a second, for what no notification tells."""

import asyncio
import contextlib

import structlog

from runwatch._errors import StoreUnavailable
from runwatch_server.feed.feed import Feed
from runwatch_server.rpc.gate import Gate
from runwatch_server.rpc.health import Health
from runwatch_server.store.store import Store

_log = structlog.get_logger()

_PERIOD_SECONDS = 0.5


async def monitor_database(store: Store, feed: Feed, health: Health) -> None:
    """Whether it is there, and events whose notification was lost."""
    while True:
        was_reachable, known = store.reachable, feed.head
        if head := await store.probe():
            feed.compare(head, known)
            if not was_reachable:
                _log.info("the database is back")
        elif was_reachable:
            _log.error("the database is away")
            # Their clients may find a replica that can still reach it.
            feed.wake_all()
        health.set(store.healthy)
        await asyncio.sleep(_PERIOD_SECONDS)


async def monitor_tokens(gate: Gate) -> None:
    while True:
        await asyncio.sleep(_PERIOD_SECONDS)
        with contextlib.suppress(StoreUnavailable):
            await gate.reload()
