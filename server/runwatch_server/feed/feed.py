"""Follows the log in order, and wakes those whom an event concerns."""

import asyncio
import contextlib
from collections.abc import Iterable

from runwatch.shared.errors import Overloaded, StoreUnavailable
from runwatch_server.common import bounds, telemetry
from runwatch_server.feed.channels import Channels
from runwatch_server.feed.topics import Topic, Topics
from runwatch_server.kernel.log import event_log
from runwatch_server.kernel.signals import read_signals
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.transaction import Commit
from runwatch_server.sql.counter import Head

_TAIL_BYTES = 16 * bounds.MIB


class Feed:
    def __init__(self, head: Head, tail_bytes: int = _TAIL_BYTES) -> None:
        # Every event up to here has been offered to the topics.
        self.head = head.revision
        self.log_id = head.log_id
        # Rises when the log turns out to be another one, which ends every subscription.
        self.epoch = 0
        self.topics = Topics(tail_bytes)
        self.channels = Channels(head.signal)
        # Whoever keeps events drops them when this rises.
        self.purges = head.purges
        self._jumped_to = head.jumped_to
        self._committed = head.revision
        self._behind = asyncio.Event()
        self._signalled = asyncio.Event()
        telemetry.FEED_LAG.set_function(lambda: max(0, self._committed - self.head))

    def publish(self, commit: Commit) -> None:
        """Takes this server's own events and signals, straight from the writer."""
        if commit.head.log_id == self.log_id:
            self.notice_rewrite(commit.head)
            self._accept(commit.events)
            if commit.signals:
                self.channels.accept(commit.head.signal, commit.signals)
            self._learn_of(commit.head)

    def compare(self, head: Head, known_before: int) -> None:
        """Takes a head from the database. `known_before` is `self.head` from before that read."""
        if head.log_id == self.log_id and head.revision >= known_before:
            self.notice_rewrite(head)
            self._learn_of(head)
        else:
            self.epoch += 1
            self._restart(head)

    def notice_rewrite(self, head: Head) -> None:
        """Drops the tail if it may hold events that the database has lost or a purge has erased.

        Each cursor then goes back to the log.
        """
        if head.log_id == self.log_id and head.jumped_to > self._jumped_to:
            self._restart(head)
        elif head.purges > self.purges:
            self.purges = head.purges
            self.topics.restart(self.head)

    def poke(self) -> None:
        """Says that another server may have committed."""
        if self.topics:
            self._behind.set()
        if self.channels:
            self._signalled.set()

    def wake_all(self) -> None:
        """Has every open wait ask its guard."""
        for topic in self.topics:
            topic.wake()
        self.channels.wake_all()

    async def follow(self, store: Store) -> None:
        """Reads what other servers wrote, until cancelled.

        After a read that failed, the monitor's next head sets it going again.
        """
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow_events(store))
            group.create_task(self._follow_signals(store))

    async def _follow_events(self, store: Store) -> None:
        while True:
            await self._behind.wait()
            self._behind.clear()
            epoch, purges, committed = self.epoch, self.purges, self._committed
            with contextlib.suppress(StoreUnavailable, Overloaded):
                events, more = await store.read(event_log.read_following, self.head)
                if (epoch, purges) != (self.epoch, self.purges):
                    more = True
                else:
                    self._skip_to(events[0].revision - 1 if events else committed)
                    self._accept(events)
                if more:
                    self._behind.set()

    async def _follow_signals(self, store: Store) -> None:
        while True:
            await self._signalled.wait()
            self._signalled.clear()
            with contextlib.suppress(StoreUnavailable, Overloaded):
                self.channels.catch_up(await store.look_up(read_signals, self.channels.number))

    def _restart(self, head: Head) -> None:
        self.log_id, self._jumped_to, self.purges = head.log_id, head.jumped_to, head.purges
        self.head = self._committed = head.revision
        self.topics.restart(head.revision)
        self.channels.restart(head.signal)

    def _learn_of(self, head: Head) -> None:
        self._committed = max(self._committed, head.revision)
        if self.head < head.revision:
            if self.topics:
                self._behind.set()
            else:
                self.head = head.revision
        if self.channels.number < head.signal:
            if self.channels:
                self._signalled.set()
            else:
                self.channels.number = head.signal

    def _skip_to(self, revision: int) -> None:
        """Moves past events that retention took before this server could read them."""
        if revision > self.head:
            self.head = revision
            self.topics.restart(revision)

    def _accept(self, events: Iterable[event_log.LoggedEvent]) -> None:
        concerned: set[Topic] = set()
        anyone = bool(self.topics)
        for logged in events:
            if logged.revision == self.head + 1:
                self.head = logged.revision
                if anyone:
                    concerned.update(self.topics.file(logged))
        for topic in concerned:
            topic.wake()
