"""The bound on the unsent output of a whole process, which all its buffers share."""

import heapq
import threading
import weakref
from typing import Protocol

from runwatch._transport import forks
from runwatch.shared.limits import MIB

_MOST_BYTES = 64 * MIB
_MOST_OPERATIONS = 10_000
# A buffer that holds no more than this need not wait for larger ones to be sent.
_SMALL_BYTES = 16 * 1024
_SMALLEST_BATCH = 1024
# A batch may take this fraction of what is left for batches, and less if others are in flight.
_BATCH_DIVISOR = 8


class Buffer(Protocol):
    def drop_oldest(self) -> None: ...


class Share(weakref.ref[Buffer]):
    """The bytes that one buffer holds. Only those that are `waiting` can be dropped."""

    waiting = in_flight = 0
    # A plain reference cannot be hashed once its buffer is gone.
    __hash__ = object.__hash__


class Quota:
    """Counts the bytes of all buffers. A share is changed only under its buffer's lock.

    The totals have no lock, at which a hundred writing threads would spend most of their time.
    Python switches threads and runs signal handlers at calls and loops, not within an int's `+=`.
    """

    def __init__(self) -> None:
        self._held = self._in_flight = self._batches = 0
        self._holders: set[Share] = set()
        # The lock is reentrant, because a signal handler may write.
        self._dropping = threading.RLock()

    def new_share(self, buffer: Buffer) -> Share:
        """Returns a share that is given back when its buffer becomes garbage."""
        return Share(buffer, self._release)

    def admits(self, share: Share) -> bool:
        """Whether a buffer holds something already, or there may be one more that does."""
        return share in self._holders or len(self._holders) < _MOST_OPERATIONS

    def has_room(self, share: Share, size: int) -> bool:
        """Writers wait before the bound is reached, so a server that keeps up loses nothing."""
        limit = _MOST_BYTES if share.waiting <= _SMALL_BYTES else _MOST_BYTES * 3 // 4
        return self._held + size <= limit

    def batch_bytes(self) -> int:
        """Returns how large the next batch may be.

        An outage keeps every batch in flight, so together they get a quarter of the bound. They
        shrink as that fills up, and do not stop, since another client's server may be well.
        """
        left = _MOST_BYTES // 4 - self._in_flight
        return max(_SMALLEST_BATCH, left // (_BATCH_DIVISOR + self._batches))

    def add_waiting(self, share: Share, size: int) -> None:
        """Counts output that was written, or with a negative `size` output that has left."""
        share.waiting += size
        self._held += size
        self._holders.add(share)

    def set_in_flight(self, share: Share, size: int) -> None:
        """Counts a buffer's one batch, or with a `size` of 0 its end."""
        before, share.in_flight = share.in_flight, size
        self._held += size - before
        self._in_flight += size - before
        self._batches += (size > 0) - (before > 0)
        # A buffer whose output was all dropped stays a holder until its mark has been sent.
        if not (size or share.waiting):
            self._holders.discard(share)

    def enforce(self) -> None:
        """Drops the oldest output of the largest buffers, if the bound has been passed.

        It takes those buffers' locks, so the caller holds none.
        """
        if self._held > _MOST_BYTES:
            with self._dropping:
                if self._held > _MOST_BYTES:
                    self._drop_from_largest()

    def _drop_from_largest(self) -> None:
        # Dropping more than the excess spares the next writes this pass over all buffers.
        target = _MOST_BYTES - _MOST_BYTES // 32
        largest = [(-share.waiting, id(share), share) for share in self._holders.copy()]
        heapq.heapify(largest)
        while largest and self._held > target:
            share = heapq.heappop(largest)[-1]
            waiting = share.waiting
            if (buffer := share()) is not None:
                buffer.drop_oldest()
            if 0 < share.waiting < waiting:
                heapq.heappush(largest, (-share.waiting, id(share), share))

    def _release(self, share: Share) -> None:
        self.add_waiting(share, -share.waiting)
        self.set_in_flight(share, 0)


_quota = Quota()


def process_quota() -> Quota:
    return _quota


def _after_fork() -> None:
    global _quota
    _quota = Quota()


forks.register(after_in_child=_after_fork)
