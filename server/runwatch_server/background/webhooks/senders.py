"""Runs a sender for each webhook that has deliveries due. Each has connections of its own."""

import asyncio
import contextlib
import ssl
from functools import cached_property

import httpx
import structlog

from runwatch._errors import Overloaded, ShuttingDown, StoreUnavailable
from runwatch_server.background.webhooks.connections import Connections
from runwatch_server.background.webhooks.post import post
from runwatch_server.common import telemetry
from runwatch_server.common.times import SECOND
from runwatch_server.common.webhooks import Schedule, address_policy
from runwatch_server.settings import Settings
from runwatch_server.store.reads.webhooks import read_due
from runwatch_server.store.store import Store
from runwatch_server.store.transaction import Commit
from runwatch_server.store.writes.deliveries import Attempt, Content, TakeTurn, Turn

_log = structlog.get_logger()

# Requests in flight to one endpoint, and to all together, apart from one for each.
WINDOW = 16
_ALL_WINDOWS = 256
_LINGER_SECONDS = 4
# Naming them here has the metrics show them, as 0, before the first attempt.
_DELIVERED, _FAILED = map(telemetry.WEBHOOK_ATTEMPTS.labels, ("delivered", "failed"))


class Senders:
    """The server that commits an event sends it. Any server finds retries and lapsed leases."""

    def __init__(self, settings: Settings) -> None:
        self._schedule = Schedule(int(settings.webhook_retry * SECOND))
        self._period = min(0.5, settings.webhook_retry / 2)
        self._policy = address_policy(settings.webhook_allow)
        # For each sender that runs, what tells it to take another turn.
        self._bells: dict[str, asyncio.Event] = {}
        # The senders that have no room for more, and so need no telling.
        self._full: set[str] = set()
        self._woken: set[str] = set()
        self._news = asyncio.Event()

    def notice(self, commit: Commit) -> None:
        if commit.webhooks:
            self._woken |= commit.webhooks
            self._news.set()

    async def run(self, store: Store) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._look_for_due(store))
            while True:
                await self._news.wait()
                self._news.clear()
                for id in self._woken:
                    if id not in self._bells:
                        self._bells[id] = asyncio.Event()
                        group.create_task(self._send(store, id))
                    self._bells[id].set()
                self._woken.clear()

    async def _look_for_due(self, store: Store) -> None:
        while True:
            with contextlib.suppress(StoreUnavailable, Overloaded):
                self._woken.update(await store.look_up(read_due, store.now(), list(self._full)))
                self._news.set()
            await asyncio.sleep(self._period)

    async def _send(self, store: Store, id: str) -> None:
        """Takes turns until the webhook has been idle for a while, or is gone."""
        bell, seconds = self._bells[id], self._schedule.timeout / SECOND
        posts: set[asyncio.Task[Attempt]] = set()
        connections = Connections(self._policy, self._tls, _LINGER_SECONDS)

        async def attempt(turn: Turn, content: Content) -> Attempt:
            with connections.lend() as transport:
                return await post(transport, turn.stored, content, turn.lease, seconds)

        try:
            while await _rung(bell, None if posts else _LINGER_SECONDS):
                done = {task for task in posts if task.done()}
                window = max(1, min(WINDOW, _ALL_WINDOWS // len(self._bells)))
                room = max(0, window - len(posts) + len(done))
                write = TakeTurn(id, [task.result() for task in done], room, self._schedule)
                try:
                    turn = await store.write(write)
                except (StoreUnavailable, ShuttingDown):
                    await asyncio.sleep(self._period)
                    bell.set()
                    continue
                if turn is None:
                    return
                _report(write, turn)
                posts -= done
                for content in turn.taken:
                    posts.add(task := asyncio.create_task(attempt(turn, content)))
                    task.add_done_callback(lambda _: bell.set())
                (self._full.add if len(posts) >= window else self._full.discard)(id)
                if turn.more:
                    bell.set()
        finally:
            del self._bells[id]
            self._full.discard(id)
            for task in posts:
                task.cancel()
            await asyncio.gather(*posts, return_exceptions=True)
            await connections.aclose()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()


async def _rung(bell: asyncio.Event, seconds: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await bell.wait()
    rung = bell.is_set()
    bell.clear()
    return rung


def _report(write: TakeTurn, turn: Turn) -> None:
    for attempt in write.attempts:
        (_FAILED if attempt.error else _DELIVERED).inc()
    if turn.newly_disabled:
        # Its URL may hold a secret, and its answer is not ours to log.
        _log.warning("a webhook has been disabled", webhook=write.webhook_id)
