"""One open call's place in the feed."""

import asyncio
import math
from collections.abc import Callable
from typing import Self

from runwatch_server.common import telemetry
from runwatch_server.common.selection import Selection
from runwatch_server.feed.channels import Channel
from runwatch_server.feed.feed import Feed
from runwatch_server.feed.topics import Topic
from runwatch_server.sql.counter import log_replaced

# Raises the refusal with which an open wait must end, if there is one.
Guard = Callable[[], None]


class Subscription:
    """It holds no events, only a way to be woken."""

    def __init__(self, feed: Feed, guard: Guard) -> None:
        self._feed = feed
        self._guard = guard
        self._epoch = feed.epoch
        self._joined: tuple[Selection | str, ...] = ()
        self._sleeper: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._task = asyncio.current_task()

    def __enter__(self) -> Self:
        telemetry.WATCHERS.inc()
        # gRPC drops a cancelled stream's generator without closing it.
        if self._task is not None:
            self._task.add_done_callback(self.__exit__)
        return self

    def __exit__(self, *_: object) -> None:
        if self._task is None:
            return
        self._task.remove_done_callback(self.__exit__)
        self._task = None
        telemetry.WATCHERS.dec()
        for news in set(self._joined):
            if isinstance(news, str):
                self._feed.channels.leave(news, self._wake)
            else:
                self._feed.topics.leave(news, self._wake)
        if self._alarm is not None:
            self._alarm.cancel()

    def join(self, selection: Selection) -> Topic:
        """Joins a topic. Do so before reading the database, and no event falls between."""
        self._joined += (selection,)
        return self._feed.topics.join(selection, self._feed.head, self._wake)

    def listen(self, name: str) -> Channel:
        """Like `join`, for a channel of signals."""
        self._joined += (name,)
        return self._feed.channels.join(name, self._wake)

    def collect(self, name: str) -> set[str]:
        """Listens to a channel, and returns a set that gets the subjects of its signals."""
        return self.listen(name).subjects.setdefault(self._wake, set())

    def check(self) -> None:
        self._guard()
        if self._epoch != self._feed.epoch:
            raise log_replaced()

    async def sleep(self, until: float) -> None:
        """Sleeps until there is news, or until the loop's time `until`. It may wake early."""
        self.check()
        loop = asyncio.get_running_loop()
        # An earlier alarm is kept, which spares a busy stream a timer for each event.
        if until < self._alarm_at:
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm, self._alarm_at = loop.call_at(until, self._on_alarm), until
        self._sleeper = loop.create_future()
        await self._sleeper

    def _on_alarm(self) -> None:
        self._alarm, self._alarm_at = None, math.inf
        self._wake()

    def _wake(self) -> None:
        if self._sleeper is not None and not self._sleeper.done():
            self._sleeper.set_result(None)
