"""Bounds the memory of connections that no admitted call accounts for."""

from typing import Protocol


class Connection(Protocol):
    def abort(self) -> None: ...


class IdleConnections:
    """What each connection holds while it shakes hands, sends headers or waits to be used again.

    Its caller is unknown then, so at the limit the largest are closed, and of those the oldest.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._sizes: dict[Connection, int] = {}
        self._total = 0
        # How many have been closed since the log was last told.
        self.closed = 0

    def note(self, connection: Connection, size: int) -> None:
        self._total += size - self._sizes.pop(connection, 0)
        if size:
            self._sizes[connection] = size
        if self._total > self._limit:
            self._make_room()

    def _make_room(self) -> None:
        # An eighth is freed at once, so that the sorting is rare.
        for connection in sorted(self._sizes, key=self._sizes.__getitem__, reverse=True):
            self._total -= self._sizes.pop(connection)
            self.closed += 1
            connection.abort()
            if self._total <= self._limit * 7 // 8:
                return
