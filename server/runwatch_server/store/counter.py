"""The counter row, which every write locks, and the head of the log that it describes."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from runwatch._errors import LogReplaced, RevisionAhead, RevisionCompacted

# A promotion skips this many revisions for each timeline, far more than a standby can have
# missed. So no revision ever means two events, and a cursor shows whether its event was lost.
_REVISIONS_SKIPPED = 10**9

# Each is the last revision before a promotion, and the head just after it.
Gaps = tuple[tuple[int, int], ...]


class Head(NamedTuple):
    revision: int
    # Events up to this revision are past retention.
    floor: int
    log_id: str
    gaps: Gaps = ()
    # The number of the latest row of signals.
    signal: int = 0
    purges: int = 0

    def past_gap(self, revision: int) -> int:
        """The last revision that has no event between it and the given one."""
        for start, end in self.gaps:
            if revision == start:
                revision = end
        return revision

    def require_log(self, log_id: str, revision: int = 0) -> None:
        if log_id and log_id != self.log_id:
            raise log_replaced()
        if any(start < revision < end for start, end in self.gaps):
            raise LogReplaced(
                f"revision {revision} was lost when the database failed over; "
                "start again without a cursor"
            )

    def require_cursor(self, revision: int, log_id: str) -> None:
        self.require_log(log_id, revision)
        if revision > self.revision:
            raise RevisionAhead(
                f"after_revision is {revision}, and the log ends at {self.revision}; "
                "check the server's address, or watch from a snapshot",
                metadata={"revision": str(self.revision)},
            )
        if self.past_gap(revision) < self.floor:
            raise RevisionCompacted(
                f"the events after revision {revision} are past retention, up to {self.floor}; "
                "watch from a snapshot",
                metadata={"floor": str(self.floor)},
            )


class Counter(NamedTuple):
    """The row's columns, which tables.py describes."""

    revision: int
    compacted: int
    log_id: str
    alive_at: int
    outage_ended_at: int
    stall_began_at: int
    stall_ended_at: int
    clock_offset: int
    timeline: int
    gaps: str
    signal: int
    purges: int = 0
    webhooks: int = 0
    outbox: int = 0

    @property
    def head(self) -> Head:
        gaps = tuple((start, end) for start, end in json.loads(self.gaps))
        return Head(self.revision, self.compacted, self.log_id, gaps, self.signal, self.purges)

    def on_timeline(self, timeline: int) -> Self:
        """The counter with the revisions that a promotion skips, if there has been one."""
        if timeline == self.timeline:
            return self
        if not (timeline and self.timeline):
            return self._replace(timeline=timeline)
        resumed = self.revision + max(1, timeline - self.timeline) * _REVISIONS_SKIPPED
        gaps = json.dumps([*self.head.gaps, (self.revision, resumed)])
        return self._replace(revision=resumed, timeline=timeline, gaps=gaps)


class Reading(NamedTuple):
    """The counter row, with what the database says of itself at the same moment."""

    stored: Counter
    # The Alembic revision of the schema.
    format: str
    # PostgreSQL's timeline, which each promotion raises; 0 where there is none.
    timeline: int
    wall_clock: int

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        size = len(Counter._fields)
        return cls(Counter(*row[:size]), *row[size : size + 3])

    @property
    def counter(self) -> Counter:
        """What the next write will store. Reads go by it too, so they need not wait for one."""
        return self.stored.on_timeline(self.timeline)


def log_replaced() -> LogReplaced:
    return LogReplaced(
        "the database was replaced or restored, so its revisions mean something else now; "
        "start again without a cursor"
    )
