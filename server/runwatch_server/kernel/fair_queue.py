"""A queue in which workspaces take turns, so that one's backlog does not delay another."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")

# The workspace that the running call works for. The server's own loops share the empty name.
current_workspace: ContextVar[str] = ContextVar("workspace", default="")
# Whether the running call may be refused for overload, which it may until its first write.
sheddable: ContextVar[bool] = ContextVar("sheddable", default=False)


class FairQueue(Generic[T]):
    """Keeps each workspace's items in order. It has no lock of its own."""

    def __init__(self) -> None:
        self._queues: OrderedDict[str, deque[T]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def __iter__(self) -> Iterator[T]:
        return (item for items in self._queues.values() for item in items)

    def put(self, workspace: str, item: T) -> None:
        """A workspace that had nothing waiting joins at the back."""
        self._queues.setdefault(workspace, deque()).append(item)

    def put_back(self, workspace: str, item: T) -> None:
        """Undoes a `take`."""
        self._queues.setdefault(workspace, deque()).appendleft(item)
        self._queues.move_to_end(workspace, last=False)

    def peek(self) -> T:
        return next(iter(self._queues.values()))[0]

    def take(self) -> T:
        workspace, items = next(iter(self._queues.items()))
        item = items.popleft()
        if items:
            self._queues.move_to_end(workspace)
        else:
            del self._queues[workspace]
        return item

    def move_back(self, workspace: str) -> None:
        """Sends a workspace that has just been served behind those that came meanwhile."""
        if workspace in self._queues:
            self._queues.move_to_end(workspace)

    def clear(self) -> None:
        self._queues.clear()
