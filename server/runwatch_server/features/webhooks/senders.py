"""Runs a sender for each webhook that has deliveries due. Each has connections of its own."""

import asyncio
import contextlib
from collections.abc import Callable

import structlog

from runwatch.shared.errors import Overloaded, ShuttingDown, StoreUnavailable
from runwatch_server.common import telemetry
from runwatch_server.common.supervisor import supervise
from runwatch_server.common.times import SECOND
from runwatch_server.features.webhooks.addresses import AddressPolicy
from runwatch_server.features.webhooks.connections import Connections
from runwatch_server.features.webhooks.deliveries import Attempt, Batch, LeaseDeliveries
from runwatch_server.features.webhooks.outbox import WAKEUP
from runwatch_server.features.webhooks.post import post
from runwatch_server.features.webhooks.reads import read_due
from runwatch_server.features.webhooks.rules import Schedule
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.transaction import Commit
from runwatch_server.settings import Settings

_log = structlog.get_logger()

# Requests in flight to one endpoint, and to all together, apart from one for each.
WINDOW = 16
_ALL_WINDOWS = 256
# Naming them here has the metrics show them, as 0, before the first attempt.
_DELIVERED, _FAILED = map(telemetry.WEBHOOK_ATTEMPTS.labels, ("delivered", "failed"))


class Senders:
    """The server that commits an event sends it. Any server finds retries and lapsed leases."""

    def __init__(self, settings: Settings) -> None:
        self._schedule = Schedule(int(settings.webhook_retry * SECOND))
        self._policy = AddressPolicy(settings.webhook_allow)
        self._linger_seconds = settings.tuning.webhook_linger_seconds
        self._running: dict[str, _Sender] = {}
        self._woken: set[str] = set()
        self._news = asyncio.Event()

    def notice(self, commit: Commit) -> None:
        if ids := {name.removeprefix(WAKEUP) for name in commit.wakeups if name.startswith(WAKEUP)}:
            self._woken |= ids
            self._news.set()

    async def run(self, store: Store) -> None:
        # If this is a restart, a sender that was cancelled before it began is still listed.
        self._running.clear()
        async with asyncio.TaskGroup() as group:
            group.create_task(supervise("webhook_poll", lambda: self._look_for_due(store)))
            while True:
                await self._news.wait()
                self._news.clear()
                for id in self._woken:
                    if id not in self._running:
                        connections = Connections(self._policy, self._linger_seconds)
                        sender = _Sender(
                            id,
                            store,
                            connections,
                            self._schedule,
                            self._window,
                            self._linger_seconds,
                        )
                        self._running[id] = sender
                        group.create_task(self._send(id, sender))
                    self._running[id].wake.set()
                self._woken.clear()

    async def _look_for_due(self, store: Store) -> None:
        while True:
            busy = [id for id, sender in self._running.items() if sender.busy]
            with contextlib.suppress(StoreUnavailable, Overloaded):
                self._woken.update(await store.look_up(read_due, store.now(), busy))
                self._news.set()
            await asyncio.sleep(_poll_seconds(self._schedule))

    async def _send(self, id: str, sender: "_Sender") -> None:
        """A sender stays listed while it pauses after a fault, so the poll starts no other."""
        try:
            await supervise("webhook_sender", sender.run)
        finally:
            del self._running[id]
            await sender.aclose()

    def _window(self) -> int:
        return max(1, min(WINDOW, _ALL_WINDOWS // len(self._running)))


class _Sender:
    """Sends one webhook's deliveries. Its requests stay in flight if `run` fails."""

    def __init__(
        self,
        id: str,
        store: Store,
        connections: Connections,
        schedule: Schedule,
        window: Callable[[], int],
        linger_seconds: float,
    ) -> None:
        self.wake = asyncio.Event()
        # Its window is full or its write has failed. It goes on by itself, so needs no waking.
        self.busy = False
        self._id, self._store, self._connections = id, store, connections
        self._schedule, self._window, self._linger_seconds = schedule, window, linger_seconds
        self._posts: set[asyncio.Task[Attempt]] = set()

    async def run(self) -> None:
        """Records attempts and starts more, until the webhook is idle for a while, or is gone."""
        while True:
            self.wake.clear()
            # If recording these fails, their leases lapse and they are made again.
            done = {task for task in self._posts if task.done()}
            self._posts -= done
            attempts, window = [task.result() for task in done], self._window()
            room = max(0, window - len(self._posts))
            batch = await self._write(LeaseDeliveries(self._id, attempts, room, self._schedule))
            if batch is None:
                return
            self._report(attempts, batch)
            self._start_posts(batch)
            self.busy = len(self._posts) >= window
            # With nothing in flight, it stays only for a while.
            seconds = None if self._posts else self._linger_seconds
            if not (batch.more or await _is_set_within(self.wake, seconds)):
                return

    async def aclose(self) -> None:
        for task in self._posts:
            task.cancel()
        await asyncio.gather(*self._posts, return_exceptions=True)
        await self._connections.aclose()

    async def _write(self, write: LeaseDeliveries) -> Batch | None:
        while True:
            try:
                return await self._store.write(write)
            except (StoreUnavailable, ShuttingDown, Overloaded):
                await asyncio.sleep(_poll_seconds(self._schedule))
            except Exception:
                self.busy = True
                raise

    def _start_posts(self, batch: Batch) -> None:
        seconds = self._schedule.timeout / SECOND
        for content in batch.taken:
            attempt = post(self._connections, batch, content, self._store.now(), seconds)
            self._posts.add(task := asyncio.create_task(attempt))
            task.add_done_callback(lambda _: self.wake.set())

    def _report(self, attempts: list[Attempt], batch: Batch) -> None:
        for attempt in attempts:
            (_FAILED if attempt.error else _DELIVERED).inc()
        if batch.newly_disabled:
            # Its URL may hold a secret, and its answer is not ours to log.
            _log.warning("a webhook has been disabled", webhook=self._id)


def _poll_seconds(schedule: Schedule) -> float:
    return min(0.5, schedule.first / SECOND / 2)


async def _is_set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
