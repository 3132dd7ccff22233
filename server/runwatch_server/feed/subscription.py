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

    __slots__ = (
        "_alarm",
        "_alarm_at",
        "_epoch",
        "_feed",
        "_guard",
        "_joined",
        "_listening",
        "_sleeper",
        "_task",
    )

    def __init__(self, feed: Feed, guard: Guard) -> None:
        self._feed = feed
        self._guard = guard
        self._epoch = feed.epoch
        self._joined: dict[Selection, Topic] = {}
        self._listening: tuple[Channel, ...] = ()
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
        for selection, topic in self._joined.items():
            self._feed.topics.leave(selection, topic, self._wake)
        for channel in self._listening:
            self._feed.channels.leave(channel, self._wake)
        if self._alarm is not None:
            self._alarm.cancel()

    def join(self, selection: Selection) -> Topic:
        """Joins a topic. Do so before reading the database, and no event falls between."""
        topic = self._feed.topics.join(selection, self._feed.head, self._wake)
        self._joined[selection] = topic
        return topic

    def listen(self, name: str) -> Channel:
        """Like `join`, for a channel of signals."""
        channel = self._feed.channels.join(name, self._wake)
        self._listening += (channel,)
        return channel

    def check(self) -> None:
        self._guard()
        if self._epoch != self._feed.epoch:
            raise log_replaced()

    async def sleep(self, until: float) -> None:
        """Sleeps until there is news, or until the loop's time `until`. It may wake early."""
        self.check()
        loop = asyncio.get_running_loop()
        # An earlier alarm is left to ring, which spares a busy stream a timer for each event.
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
