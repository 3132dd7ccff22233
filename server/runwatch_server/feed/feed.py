"""Follows the log in order, and wakes those whom an event concerns."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Self

from runwatch._errors import Overloaded, StoreUnavailable
from runwatch_server import limits, metrics
from runwatch_server.feed.topics import Topic, Topics
from runwatch_server.selection import Selection
from runwatch_server.store import log
from runwatch_server.store.batch import Commit
from runwatch_server.store.store import Store

_TAIL_BYTES = 16 * limits.MIB

# Raises the refusal with which an open wait must end, if there is one.
Guard = Callable[[], None]


class Feed:
    def __init__(self, head: log.Head, tail_bytes: int = _TAIL_BYTES) -> None:
        # Every event up to here has been offered to the topics.
        self.head = head.revision
        self.log_id = head.log_id
        # Rises when the log turns out to be another one, which ends every subscription.
        self.epoch = 0
        self.topics = Topics(tail_bytes)
        self._committed = head.revision
        self._behind = asyncio.Event()
        metrics.FEED_LAG.set_function(lambda: max(0, self._committed - self.head))

    def publish(self, commit: Commit) -> None:
        """This server's own events come straight from the writer."""
        if commit.log_id == self.log_id:
            self._accept(commit.events)
            self._learn_of(commit.head)

    def compare(self, head: log.Head, known_before: int) -> None:
        """Takes a head from the database. `known_before` is `self.head` from before that read."""
        if head.log_id == self.log_id and head.revision >= known_before:
            self._learn_of(head.revision)
            return
        self.epoch += 1
        self.log_id, self.head, self._committed = head.log_id, head.revision, head.revision
        self.topics.restart(head.revision)

    def poke(self) -> None:
        """Another server may have committed."""
        if self.topics:
            self._behind.set()

    def wake_all(self) -> None:
        """Has every open wait ask its guard."""
        for topic in self.topics:
            topic.wake()

    async def follow(self, store: Store) -> None:
        """Reads what other servers wrote. Runs until cancelled."""
        while True:
            await self._behind.wait()
            self._behind.clear()
            epoch = self.epoch
            # The monitor's next head sets it going again.
            with contextlib.suppress(StoreUnavailable, Overloaded):
                committed = self._committed
                events, more = await store.read(log.read_following, self.head)
                if epoch == self.epoch:
                    self._skip_to(events[0].revision - 1 if events else committed)
                    self._accept(events)
                if more:
                    self._behind.set()

    def _learn_of(self, committed: int) -> None:
        self._committed = max(self._committed, committed)
        if self.head < committed:
            if self.topics:
                self._behind.set()
            else:
                self.head = committed

    def _skip_to(self, revision: int) -> None:
        """Retention took events before this server could read them."""
        if revision > self.head:
            self.head = revision
            self.topics.restart(revision)

    def _accept(self, events: Iterable[log.Logged]) -> None:
        concerned: set[Topic] = set()
        anyone = bool(self.topics)
        for logged in events:
            if logged.revision == self.head + 1:
                self.head = logged.revision
                if anyone:
                    concerned.update(self.topics.file(logged))
        for topic in concerned:
            topic.wake()


class Subscription:
    """One call's place in the feed. It holds no events, only a way to be woken."""

    __slots__ = ("_alarm", "_alarm_at", "_epoch", "_feed", "_guard", "_joined", "_sleeper", "_task")

    def __init__(self, feed: Feed, guard: Guard) -> None:
        self._feed = feed
        self._guard = guard
        self._epoch = feed.epoch
        self._joined: dict[Selection, Topic] = {}
        self._sleeper: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._task = asyncio.current_task()

    def __enter__(self) -> Self:
        metrics.WATCHERS.inc()
        # gRPC drops a cancelled stream's generator without closing it.
        if self._task is not None:
            self._task.add_done_callback(self.__exit__)
        return self

    def __exit__(self, *_: object) -> None:
        if self._task is None:
            return
        self._task.remove_done_callback(self.__exit__)
        self._task = None
        metrics.WATCHERS.dec()
        for selection, topic in self._joined.items():
            self._feed.topics.leave(selection, topic, self._wake)
        if self._alarm is not None:
            self._alarm.cancel()

    def join(self, selection: Selection) -> Topic:
        """Join before reading the database, and no event falls between the two."""
        topic = self._feed.topics.join(selection, self._feed.head, self._wake)
        self._joined[selection] = topic
        return topic

    def check(self) -> None:
        self._guard()
        if self._epoch != self._feed.epoch:
            raise log.log_replaced()

    async def sleep(self, until: float) -> None:
        """Until an event in a joined topic or the loop's time `until`. It may wake early."""
        self.check()
        loop = asyncio.get_running_loop()
        # An earlier alarm is left to ring, which spares a busy stream a timer for each event.
        if until < self._alarm_at:
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm, self._alarm_at = loop.call_at(until, self._ring), until
        self._sleeper = loop.create_future()
        await self._sleeper

    def _ring(self) -> None:
        self._alarm, self._alarm_at = None, math.inf
        self._wake()

    def _wake(self) -> None:
        if self._sleeper is not None and not self._sleeper.done():
            self._sleeper.set_result(None)
