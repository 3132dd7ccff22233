"""Wires the parts together, starts them and stops them."""

import asyncio
import contextlib
import faulthandler
import gc
import signal
import time

import grpc
import structlog

from runwatch._errors import StoreUnavailable
from runwatch_server import listening, logs, metrics, monitor, timers
from runwatch_server.feed.feed import Feed
from runwatch_server.problems import SetupError
from runwatch_server.retention import Retention
from runwatch_server.rpc.calls import Backend
from runwatch_server.rpc.gate import Gate
from runwatch_server.rpc.services import add_services
from runwatch_server.settings import Settings
from runwatch_server.store import log, opening, tokens
from runwatch_server.store.database import Database
from runwatch_server.store.store import Store
from runwatch_server.store.writes.upkeep import EndOutage

_log = structlog.get_logger()

_GRACE_SECONDS = 2
_LONGEST_STOP_SECONDS = 10


def serve(settings: Settings) -> None:
    """Until SIGTERM or SIGINT."""
    logs.configure(settings.log_level)
    address = listening.resolve(settings.listen, "--listen")
    tls = listening.credentials(settings)
    if address.loopback:
        # Before a database is made. Beyond loopback, nothing is bound until there is a token.
        listening.require_free(address)
    with opening.connect(settings.db, create=True) as database, database.reserve():
        opening.migrate(database)
        with database.for_operator() as connection:
            head = log.read_head(connection)
            if not address.loopback and not tokens.read_tokens(connection):
                raise SetupError(
                    f"refusing to listen on {address}, beyond loopback, with no token in the "
                    "database; make one with `runwatch token create NAME`"
                )
        if settings.metrics_listen:
            metrics_address = listening.resolve(settings.metrics_listen, "--metrics-listen")
            listening.require_free(metrics_address)
            port = metrics.serve(*metrics_address)
            _log.info("serving metrics", address=str(metrics_address._replace(port=port)))
        tune_gc()
        try:
            asyncio.run(_run(settings, database, head, address, tls))
        except StoreUnavailable:
            raise SetupError(f"cannot use {database.label}; the log above has the cause") from None


def tune_gc() -> None:
    """Open streams are many long-lived objects, which frequent collections would walk."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


async def _run(
    settings: Settings,
    database: Database,
    head: log.Head,
    address: listening.Address,
    tls: grpc.ServerCredentials | None,
) -> None:
    alone = not database.shared or not await asyncio.to_thread(_has_pulse, database)
    feed = Feed(head)
    with contextlib.closing(Store(database, settings.max_queue, feed.publish)) as store:
        backend = Backend(store, feed)
        gate = Gate(store, feed.wake_all, loopback=address.loopback)
        server = listening.new_server(settings)
        health = add_services(server, backend, gate, settings.idle_period)
        await gate.reload()
        if alone:
            await store.write(EndOutage())
        # Until here a signal just ends the process, which may be waiting for its database.
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        address = listening.bind(server, address, tls)
        await server.start()
        print(f"Runwatch is listening on {address}, with {database.label}", flush=True)
        _log.info("serving", address=str(address), database=database.label, tls=bool(tls))
        if not (tls or address.loopback):
            _log.warning("tokens arrive unencrypted; use --tls-cert unless a proxy does the TLS")

        # A chore that fails takes the server down: without timers it would only seem alive.
        async with asyncio.TaskGroup() as group:
            chores = [
                group.create_task(chore)
                for chore in (
                    timers.fire_timers(store),
                    Retention(store, settings.keep_events, settings.keep_operations).run(),
                    monitor.monitor_database(store, feed, health),
                    monitor.monitor_tokens(gate),
                    feed.follow(store),
                    database.attend_to_replicas(feed.poke),
                )
            ]
            await stop.wait()
            _log.info("stopping")
            # A driver may wait on a dead peer for good. Exiting at any moment loses nothing.
            faulthandler.dump_traceback_later(_LONGEST_STOP_SECONDS, exit=True)
            backend.stopping = True
            health.close()
            feed.wake_all()
            await server.stop(_GRACE_SECONDS)
            for task in chores:
                task.cancel()
        # gRPC's tasks learn a moment later that their calls were cut, and log being cancelled.
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(calls, timeout=1)


def _has_pulse(database: Database) -> bool:
    """Whether another server is alive. A recent commit may be that of this one's predecessor."""
    give_up_at = time.monotonic() + 2 * timers.PULSE_SECONDS
    with database.for_operator() as connection:
        first = log.read_alive_at(connection)
        while first and time.monotonic() < give_up_at:
            time.sleep(0.05)
            if log.read_alive_at(connection) != first:
                return True
    return False
