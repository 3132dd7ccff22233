"""Recent events, filed under the selections that someone is watching.

Watchers with the same selection share a topic, and topics are indexed, so an event is
matched once for each topic that could want it and costs nothing for the others.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator

from runwatch_server import limits
from runwatch_server.selection import Selection
from runwatch_server.store.log import Logged

# Roughly what Python spends on keeping an event in a topic.
_ENTRY_OVERHEAD = 128


class Topic:
    __slots__ = ("entries", "latest", "since", "wakers")

    def __init__(self, head: int) -> None:
        # Holds every matching event after `since`, up to the feed's head.
        self.entries: deque[tuple[int, bytes]] = deque()
        self.since = head
        # No event after this one matches. Never below `since`.
        self.latest = head
        self.wakers: set[Callable[[], None]] = set()

    def read(self, after: int, through: int) -> tuple[list[bytes], int]:
        """Like log.read_matching, for `after` at or past `since`."""
        newer = []
        for entry in reversed(self.entries):
            if entry[0] <= after:
                break
            newer.append(entry)
        bodies: list[bytes] = []
        room = limits.PAGE_BYTES
        for revision, body in reversed(newer):
            if revision > through:
                break
            room -= len(body)
            if room < 0 and bodies:
                return bodies, revision - 1
            bodies.append(body)
        return bodies, through

    def wake(self) -> None:
        for waker in self.wakers:
            waker()


class Topics:
    def __init__(self, tail_bytes: int) -> None:
        self._index: dict[Hashable, dict[Selection, Topic]] = {}
        # One item for each event that is kept, oldest first: its size, and who keeps it.
        self._tail: deque[tuple[int, list[Topic]]] = deque()
        self._room = tail_bytes

    def __bool__(self) -> bool:
        return bool(self._index)

    def __iter__(self) -> Iterator[Topic]:
        return iter({topic for shelf in self._index.values() for topic in shelf.values()})

    def join(self, selection: Selection, head: int, waker: Callable[[], None]) -> Topic:
        keys = _index_keys(selection)
        topic = self._index.get(keys[0], {}).get(selection)
        if topic is None:
            topic = Topic(head)
            for key in keys:
                self._index.setdefault(key, {})[selection] = topic
        topic.wakers.add(waker)
        return topic

    def leave(self, selection: Selection, topic: Topic, waker: Callable[[], None]) -> None:
        topic.wakers.discard(waker)
        if not topic.wakers:
            topic.entries.clear()
            for key in _index_keys(selection):
                if self._index[key].pop(selection, None) and not self._index[key]:
                    del self._index[key]

    def file(self, logged: Logged) -> list[Topic]:
        """Gives the topics that took the event."""
        revision, event, body = logged
        operation = event.operation
        keys: list[Hashable] = [
            None,
            operation.id,
            ("group", operation.group_id),
            ("name", operation.name),
            ("workspace", operation.scope.workspace),
        ]
        if tags := operation.tags:
            keys += [("tag", key, tags[key]) for key in tags]
        takers = [
            topic
            for key in keys
            if key in self._index
            for selection, topic in self._index[key].items()
            if selection.matches(event)
        ]
        if takers:
            entry = (revision, body)
            for topic in takers:
                topic.entries.append(entry)
                topic.latest = revision
            size = len(body) + _ENTRY_OVERHEAD * len(takers)
            self._tail.append((size, takers))
            self._room -= size
            while self._room < 0:
                self._drop_oldest()
        return takers

    def restart(self, head: int) -> None:
        """After a gap, every cursor has to go to the log."""
        while self._tail:
            self._drop_oldest()
        for topic in self:
            topic.since = topic.latest = head
            topic.wake()

    def _drop_oldest(self) -> None:
        size, takers = self._tail.popleft()
        self._room += size
        for topic in takers:
            if topic.entries:
                topic.since = topic.entries.popleft()[0]


def _index_keys(selection: Selection) -> list[Hashable]:
    """An event that matches has exactly one of these."""
    if selection.ids:
        return list(selection.ids)
    if selection.group_id:
        return [("group", selection.group_id)]
    if selection.tags:
        return [("tag", *min(selection.tags))]
    if selection.names:
        return [("name", name) for name in selection.names]
    if selection.workspaces:
        return [("workspace", workspace) for workspace in selection.workspaces]
    return [None]
