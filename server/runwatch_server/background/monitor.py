"""Looks at the database twice a second, for what no notification tells."""

import asyncio
import time

import structlog

from runwatch.shared.money import write_dollars
from runwatch.shared.states import FINAL, UNFINISHED
from runwatch_server.common import telemetry
from runwatch_server.common.formatting import state_name
from runwatch_server.common.lag import note_lag
from runwatch_server.feed.feed import Feed
from runwatch_server.kernel.records.tallies import EVERYTHING, read_tally
from runwatch_server.kernel.store import Store
from runwatch_server.lifecycle import cost
from runwatch_server.lifecycle.tally import Tally
from runwatch_server.transport.health import Health

_log = structlog.get_logger()


async def monitor_database(store: Store, feed: Feed, health: Health, period: float) -> None:
    """Checks that the database is there, and finds events whose notification was lost."""
    while True:
        was_reachable, known = store.reachable, feed.head
        if reading := await store.probe():
            if not reading.moved:
                feed.compare(reading.stored.head, known)
            if not was_reachable:
                _log.info("the database is back")
        elif was_reachable:
            _log.error("the database is away")
            # Their clients may find a replica that can still reach it.
            feed.wake_all()
        health.set(store.healthy and not (reading and reading.moved))
        due_at = time.monotonic() + period
        await asyncio.sleep(period)
        note_lag("the event loop", time.monotonic() - due_at)


async def export_totals(store: Store) -> None:
    """Copies the database's totals to the metrics, where floats are all that Prometheus has."""
    tally = await store.read_promptly(lambda session: read_tally(session, EVERYTHING)) or Tally()
    for state in FINAL | UNFINISHED:
        telemetry.OPERATIONS.labels(state_name(state)).set(tally.counts[state])
    telemetry.COST.set(float(cost.rounded(tally.cost_at(store.now()) + tally.deleted_cost)))
    telemetry.BURN_RATE.set(float(write_dollars(tally.rate)))
