"""Wires the parts together, starts them and stops them."""

import asyncio
import contextlib
import faulthandler
import gc
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

import structlog

from runwatch.shared.errors import SetupError, StoreUnavailable
from runwatch_server.background import monitor, retention, sessions, timers
from runwatch_server.common import logging_config, supervisor, telemetry
from runwatch_server.drivers import connect
from runwatch_server.features import registry
from runwatch_server.feed.feed import Feed
from runwatch_server.kernel import tokens
from runwatch_server.kernel.store import Store, Task
from runwatch_server.kernel.transaction import Commit
from runwatch_server.kernel.writes.maintenance import end_outage, pulse
from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.call import Backend
from runwatch_server.rpc.memory import Memory
from runwatch_server.rpc.services import build_services
from runwatch_server.settings import Settings
from runwatch_server.sql.counter import Head
from runwatch_server.sql.database import Database
from runwatch_server.transport import listener
from runwatch_server.transport.ports import Ports

_log = structlog.get_logger()

Controller = Callable[[Store], Coroutine[Any, Any, None]]


def serve(settings: Settings, control: Controller | None = None) -> None:
    """Runs the server until SIGTERM or SIGINT, or until `control` returns."""
    logging_config.configure(settings.log_level)
    ports = Ports(settings)
    with (
        connect.connect(settings.db, create=True, tuning=settings.tuning) as database,
        database.reserve(),
    ):
        connect.migrate(database)
        database.take_over()
        with database.for_operator() as connection:
            session = database.session(connection)
            head = session.read_counter().stored.head
            if ports.public and not tokens.read_tokens(session):
                raise SetupError(
                    f"refusing to listen on {ports.public}, beyond loopback, with no token in "
                    "the database; make one with `runwatch token create NAME`"
                )
        if settings.metrics_listen:
            metrics_address = listener.resolve(settings.metrics_listen, "--metrics-listen")
            listener.require_free(metrics_address)
            port = telemetry.serve(*metrics_address)
            _log.info("serving metrics", address=str(metrics_address._replace(port=port)))
        tune_gc()
        # Each call passes through several threads, and each would wait this long for a busy one.
        sys.setswitchinterval(0.001)
        try:
            asyncio.run(_run(settings, database, head, ports, control))
        except StoreUnavailable:
            raise SetupError(f"cannot use {database.label}; the log above has the cause") from None


def tune_gc() -> None:
    """Collects garbage less often, since each collection visits the open streams' objects."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


async def _run(
    settings: Settings, database: Database, head: Head, ports: Ports, control: Controller | None
) -> None:
    alone = not database.shared or not await asyncio.to_thread(database.has_pulse)
    feed, tuning = Feed(head), settings.tuning
    woken: dict[str, Task] = {"timers": timers.Timers(), **registry.tasks(settings)}

    def on_commit(commit: Commit) -> None:
        for notice in (feed.publish, *(task.notice for task in woken.values())):
            try:
                notice(commit)
            except Exception as error:
                supervisor.note_fault("commits", error)

    with contextlib.closing(
        Store(database, registry.PARTS, settings.max_queue, on_commit)
    ) as store:
        backend = Backend(store, feed, Memory(tuning))
        authenticator = Authenticator(store, feed.wake_all, loopback=not ports.public)
        await authenticator.reload()
        try:
            # The first write sets this server's clock.
            await store.write(end_outage() if alone else pulse())
        except StoreUnavailable:
            # With a full disk, reads are still worth serving.
            if not database.short_of_space:
                raise
        # Until here a signal just ends the process, which may be waiting for its database.
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        services = build_services(backend, authenticator, settings, registry.services(settings))
        await ports.open(services, feed, authenticator)
        lines = [f"Runwatch is listening on {ports.address}, with {database.label}"]
        if ports.url:
            lines.append(f"HTTP and the dashboard are at {ports.url}")
            _log.info("serving HTTP", url=ports.url)
        print("\n".join(lines), flush=True)
        tls = bool(ports.tls)
        _log.info("serving", address=str(ports.address), database=database.label, tls=tls)
        if ports.public and not tls:
            _log.warning("tokens arrive unencrypted; use --tls-cert unless a proxy does the TLS")

        def regularly(step: Callable[[], Awaitable[object]]) -> supervisor.Loop:
            return partial(supervisor.repeat, step, tuning.poll_seconds)

        tasks: dict[str, supervisor.Loop] = {
            **{name: partial(task.run, store) for name, task in woken.items()},
            "monitor": partial(
                monitor.monitor_database, store, feed, ports.health, tuning.poll_seconds
            ),
            "tokens": regularly(authenticator.reload),
            "sessions": partial(sessions.keep_leases, store, feed, tuning),
            "feed": partial(feed.follow, store),
            "replicas": partial(database.attend_to_replicas, feed.poke),
            **retention.loops(store, settings),
            **ports.loops,
        }
        if not database.shared:
            tasks["files"] = regularly(store.maintain_files)
        if settings.metrics_listen:
            tasks["totals"] = regularly(partial(monitor.export_totals, store))
        async with asyncio.TaskGroup() as group:
            loops = [group.create_task(supervisor.supervise(*task)) for task in tasks.items()]
            if control:
                loops.append(group.create_task(control(store)))
                loops[-1].add_done_callback(lambda _: stop.set())
            await stop.wait()
            _log.info("stopping")
            # A driver may wait on a dead peer for good. Exiting at any moment loses nothing.
            faulthandler.dump_traceback_later(tuning.longest_stop_seconds, exit=True)
            backend.stopping = True
            ports.health.close()
            feed.wake_all()
            await ports.close()
            for task in loops:
                task.cancel()
        # gRPC's tasks learn a moment later that their calls were cut, and log being cancelled.
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(calls, timeout=1)
