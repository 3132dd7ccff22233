"""The counter row, which every write locks, and the head of the log that it describes."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from runwatch.shared.errors import LogReplaced, RevisionAhead, RevisionCompacted
from runwatch_server.common.times import SECOND, Step

# When a database may have lost its latest commits, revisions jump ahead, so that none ever means
# two events and a cursor shows whether its event was lost. The lost commits cannot say how far they
# came, and one backup may be restored twice, so the jump is to the stored time, in microseconds
# since 2026 began. That stays below 2^53, which JavaScript holds exactly, until the year 2311.
_YEAR_2026 = 1_767_225_600 * SECOND
# If the clock is behind the revisions, they jump by once to twice this, which is far more than can
# have been lost. Otherwise they must not pass the clock, or the next restore would fall short.
_LONG_JUMP = 10**9

# Each is the last revision before a jump, and the head just after it.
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

    @property
    def jumped_to(self) -> int:
        return self.gaps[-1][1] if self.gaps else 0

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
                f"revision {revision} was lost when the database was restored or failed over; "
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
    """The row's columns, which schema.py describes."""

    revision: int
    compacted: int
    log_id: str
    alive_at: int
    outage_ended_at: int
    stall_began_at: int
    stall_ended_at: int
    clock_offset: int
    origin: int
    gaps: str
    signal: int
    purges: int = 0
    webhooks: int = 0
    outbox: int = 0
    stepped_at: int = 0
    stamp: int = 0

    @property
    def step(self) -> Step:
        return Step(self.stepped_at, self.clock_offset)

    @property
    def head(self) -> Head:
        gaps = tuple((start, end) for start, end in json.loads(self.gaps))
        return Head(self.revision, self.compacted, self.log_id, gaps, self.signal, self.purges)


class Reading(NamedTuple):
    """The counter row, with what the database says of itself at the same moment."""

    stored: Counter
    # The Alembic revision of the schema.
    format: str
    # A fingerprint of where the database lives, which a restore or a failover changes.
    origin: int
    wall_clock: int

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        size = len(Counter._fields)
        return cls(Counter(*row[:size]), *row[size : size + 3])

    @property
    def moved(self) -> bool:
        """Whether commits may have been lost since the last write. A new database has had none."""
        stored = self.stored
        return self.origin != stored.origin and bool(stored.origin or stored.revision)

    @property
    def counter(self) -> Counter:
        """What the next write will store."""
        counter = self.stored
        if self.moved:
            last, target = counter.revision, self.wall_clock + counter.clock_offset - _YEAR_2026
            if target <= last:
                target = last + _LONG_JUMP + self.wall_clock % _LONG_JUMP
            gaps = [gap for gap in counter.head.gaps if gap[1] >= counter.compacted]
            counter = counter._replace(revision=target, gaps=json.dumps([*gaps, (last, target)]))
        return counter if counter.origin == self.origin else counter._replace(origin=self.origin)


def log_replaced() -> LogReplaced:
    return LogReplaced(
        "the database was replaced, so its revisions mean something else now; "
        "start again without a cursor"
    )
