"""Recent events, filed under the selections that someone is watching.

Watchers with the same selection share a topic, and topics hang in a tree of the facts that they
need, so an event is matched once for each topic that could want it and costs nothing for others.
"""

from collections import deque
from collections.abc import Callable, Iterator

from runwatch.v1.operation_pb2 import Operation
from runwatch_server.common import bounds
from runwatch_server.common.selection import PARENT_TAG, Selection, searchable_tags
from runwatch_server.feed.channels import Channel
from runwatch_server.kernel.log.event_log import LoggedEvent

# Roughly what Python spends on keeping an event in a topic.
_ENTRY_OVERHEAD = 128
_MOST_PATHS = 2000

# Something that is true of an operation for life: a field's number or a tag's key, and its value.
_Fact = tuple[int | str, str]
_WORKSPACE, _ENVIRONMENT, _ID, _NAME, _GROUP, _ROOT = range(6)


class Topic(Channel):
    """Its news is events. No event after `latest` matches, and that is never below `since`."""

    def __init__(self, head: int) -> None:
        super().__init__(head)
        # Holds every matching event after `since`, up to the feed's head.
        self.entries: deque[tuple[int, bytes]] = deque()
        self.since = head

    def read(self, after: int, through: int) -> tuple[list[bytes], int]:
        """Does what CatchUp.read does, for `after` at or past `since`."""
        newer = []
        for entry in reversed(self.entries):
            if entry[0] <= after:
                break
            newer.append(entry)
        bodies: list[bytes] = []
        room = bounds.PAGE_BYTES
        for revision, body in reversed(newer):
            if revision > through:
                break
            room -= len(body)
            if room < 0 and bodies:
                return bodies, revision - 1
            bodies.append(body)
        return bodies, through


class _Node:
    """Holds the topics that need the facts on the path to it, and nothing else that is indexed."""

    __slots__ = ("children", "topics")

    def __init__(self) -> None:
        self.children: dict[_Fact, _Node] = {}
        self.topics: dict[Selection, Topic] = {}


class Topics:
    def __init__(self, tail_bytes: int) -> None:
        self._topics: dict[Selection, Topic] = {}
        self._root = _Node()
        # One item for each event that is kept, oldest first: its size, and who keeps it.
        self._tail: deque[tuple[int, list[Topic]]] = deque()
        self._room = tail_bytes

    def __bool__(self) -> bool:
        return bool(self._topics)

    def __iter__(self) -> Iterator[Topic]:
        return iter(self._topics.values())

    def join(self, selection: Selection, head: int, waker: Callable[[], None]) -> Topic:
        topic = self._topics.get(selection)
        if topic is None:
            topic = self._topics[selection] = Topic(head)
            _attach(self._root, _steps(selection), selection, topic)
        topic.wakers.add(waker)
        return topic

    def leave(self, selection: Selection, waker: Callable[[], None]) -> None:
        topic = self._topics[selection]
        topic.wakers.remove(waker)
        if not topic.wakers:
            topic.entries.clear()
            del self._topics[selection]
            _detach(self._root, _steps(selection), selection)

    def file(self, logged: LoggedEvent) -> list[Topic]:
        """Files an event, and returns the topics that took it."""
        revision, event, body = logged
        facts, nodes = _facts(event.operation), [self._root]
        takers: list[Topic] = []
        if event.purged:
            # A tombstone lacks the facts by which its watchers would be found.
            takers = [topic for wanted, topic in self._topics.items() if wanted.matches(event)]
            nodes.clear()
        for node in nodes:
            if node.topics:
                takers += [topic for wanted, topic in node.topics.items() if wanted.matches(event)]
            if children := node.children:
                nodes += [children[fact] for fact in facts if fact in children]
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
        """Forgets the tail after a gap, so that every cursor goes to the log."""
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


def _facts(operation: Operation) -> list[_Fact]:
    scope = operation.scope
    facts: list[_Fact] = [
        (_WORKSPACE, scope.workspace),
        (_ENVIRONMENT, scope.environment),
        (_ID, operation.id),
        (_NAME, operation.name),
        (_GROUP, operation.group_id),
        (_ROOT, operation.root_id or operation.id),
    ]
    return [*facts, *searchable_tags(operation).items()]


def _steps(selection: Selection) -> list[list[_Fact]]:
    """An event that matches has exactly one fact of each step. The steps that fork come last."""
    group = [selection.group_id] if selection.group_id else None
    fields = (selection.workspaces, selection.environments, selection.ids, selection.names, group)
    steps: list[list[_Fact]] = [
        [(field, value) for value in values]
        for field, values in enumerate(fields)
        if values is not None
    ]
    steps += [[tag] for tag in sorted(selection.tags)]
    above: list[_Fact] = [(PARENT_TAG, selection.parent_id), (_ROOT, selection.root_id)]
    steps += [[fact] for fact in above if fact[1]]
    # Where the paths would be too many, the ids are kept, since they rule out the most.
    kept, paths = [], 1
    for step in sorted(steps, key=lambda step: bool(step) and step[0][0] != _ID):
        if paths * len(step) <= _MOST_PATHS:
            kept.append(step)
            paths *= len(step)
    return sorted((step for step in steps if step in kept), key=len)


def _attach(node: _Node, steps: list[list[_Fact]], selection: Selection, topic: Topic) -> None:
    if not steps:
        node.topics[selection] = topic
        return
    for fact in steps[0]:
        _attach(node.children.setdefault(fact, _Node()), steps[1:], selection, topic)


def _detach(node: _Node, steps: list[list[_Fact]], selection: Selection) -> None:
    if not steps:
        del node.topics[selection]
        return
    for fact in steps[0]:
        child = node.children[fact]
        _detach(child, steps[1:], selection)
        if not (child.topics or child.children):
            del node.children[fact]
