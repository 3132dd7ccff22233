"""The log within a transaction, which gives out revisions, appends to the log and trims it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select, tuple_

from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_UNSPECIFIED, Operation
from runwatch_server import lifecycle
from runwatch_server.common import bounds
from runwatch_server.common.access import Actor
from runwatch_server.common.record_pb2 import EventDelta, Record
from runwatch_server.common.times import Now
from runwatch_server.kernel.log import deltas, tombstones
from runwatch_server.kernel.log.event_log import IS_DELTA, LoggedEvent, read_bodies, read_history
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.tables import events
from runwatch_server.lifecycle import older_records
from runwatch_server.sql.counter import Counter
from runwatch_server.sql.prepared import Given, Prepared, unindexed, update_by
from runwatch_server.sql.session import Session

# One step of trimming rewrites at most this much.
_REWRITTEN_BYTES = 8 * bounds.MIB
_TOMBSTONES_AT_ONCE = 500

_MAKE_WHOLE = update_by(events, ["workspace", "environment", "id", "group_id", "data"])
_revision = events.c.revision
_OLDEST = Prepared(
    select(_revision, events.c.seq, events.c.at, func.length(events.c.data))
    .where(_revision > bindparam("floor"))
    .order_by(_revision)
    .limit(bindparam("size"))
)
_seqs, _later = Given("seqs"), events.alias()
_first_kept = (
    select(_later.c.revision)
    .where(tuple_(_later.c.seq, _later.c.revision) > tuple_(_seqs.number(0), bindparam("last")))
    .order_by(_later.c.seq, _later.c.revision)
    .limit(1)
    .correlate(_seqs.table)
    .scalar_subquery()
)
_ORPHANED_DELTAS = Prepared(
    select(_revision)
    .select_from(_seqs.table.join(events, _revision == _first_kept))
    .where(IS_DELTA, unindexed(events.c.seq) == _seqs.number(0))
)
_DELETE = Prepared(
    events.delete().where(_revision > bindparam("floor"), _revision <= bindparam("last"))
)


class Tombstoned(NamedTuple):
    # The revision to go on before, or None at the end.
    following: int | None
    size: int
    # As one of the events had it, unless all were tombstones already.
    operation: Operation | None


class Events:
    def __init__(self, session: Session, counter: Counter) -> None:
        self.revision = counter.revision
        self.floor = counter.compacted
        self.logged: list[LoggedEvent] = []
        self._session = session
        self._now = Now(counter.alive_at, counter.step)

    def append(
        self,
        row: Row,
        before: Record | None,
        transition: lifecycle.Transition,
        actor: Actor,
        view: Callable[[Record, Now], Operation],
    ) -> LoggedEvent:
        """Logs the row as it now stands, and writes the event's revision into its record."""
        record = row.record
        operation = record.operation
        revision = operation.revision = self.revision = self.revision + 1
        ending = operation.done and not operation.ended_revision
        if ending:
            operation.ended_revision = revision
        if older_records.lacks_flags(record):
            # Its earlier events lack them too, so no delta may build on those.
            older_records.add_flags(record)
            record.whole_revision = 0
        previous_state = STATE_UNSPECIFIED if before is None else before.operation.state
        event = Event(
            revision=revision,
            cause=transition.cause,
            previous_state=previous_state,
            actor=actor.name,
        )
        if actor.on_behalf_of:
            event.on_behalf_of = actor.on_behalf_of
        if transition.reason:
            event.reason = transition.reason
        # Passed to the constructor, the operation would be serialised and parsed again.
        event.operation.CopyFrom(view(record, self._now))
        body = event.SerializeToString()
        row.size = len(body)
        self.logged.append(LoggedEvent(revision, event, body))
        # No delta tells of a change of the blocker, the reservation, a tree's totals or the person.
        volatile = (
            event.operation.HasField("blocker")
            or record.HasField("reservation")
            or record.has_children
            or actor.on_behalf_of
        )
        if before and not volatile and self._fits_a_delta(before, transition, len(body)):
            record.deltas += 1
            distance, offset = revision - record.whole_revision, self._now.step.offset
            header = EventDelta(distance=distance, size=len(body), clock_offset=offset)
            data = deltas.make(header, event, before.operation, transition.spend_keys)
            columns = {"workspace": "", "environment": "", "id": "", "group_id": None, "data": data}
        else:
            record.whole_revision, record.deltas = 0 if volatile else revision, 0
            columns = _whole(event, body)
        place = {"revision": revision, "seq": row.seq, "ending": ending, "at": self._now.stored}
        self._session.insert(events, place | columns)
        return self.logged[-1]

    def trim(self, before: int, limit: int, room: int) -> bool:
        """Deletes events from before a time, up to a count and a size. Says if it found any."""
        # Usually nothing is due, and the oldest event is enough to show that.
        oldest = self._session.read(_OLDEST, floor=self.floor, size=1)
        if not oldest or oldest[0][2] >= before:
            return False
        expired = []
        for revision, seq, at, size in self._session.read(_OLDEST, floor=self.floor, size=limit):
            if at >= before or room < 0:
                break
            expired.append((revision, seq))
            room -= size
        while expired and not self._make_orphans_whole(expired):
            del expired[len(expired) // 2 :]
        if expired:
            self._session.write(_DELETE, floor=self.floor, last=expired[-1][0])
            self.floor = expired[-1][0]
        return bool(expired)

    def make_tombstones(self, seq: int, before: int) -> Tombstoned:
        """Makes tombstones of some of an operation's events, going back from before a revision.

        Going backwards leaves each remaining delta the event that it builds on.
        """
        bodies, position = read_history(self._session, seq, before, _TOMBSTONES_AT_ONCE, True)
        found = list(map(Event.FromString, bodies))
        kept = list(map(tombstones.make, found))
        self._session.write_many(_MAKE_WHOLE, [_whole(t, t.SerializeToString()) for t in kept])
        operation = next((event.operation for event in found if not event.purged), None)
        return Tombstoned(position, sum(map(len, bodies)), operation)

    def _fits_a_delta(self, before: Record, transition: lifecycle.Transition, size: int) -> bool:
        return (
            bool(transition.updates)
            and transition.updates <= deltas.UPDATES
            and not (transition.late or before.operation.done)
            and before.operation.state == transition.record.operation.state
            and before.deltas * deltas.BYTES_FOR_EACH < size
            and transition.record.whole_revision > 0
            and before.operation.revision > self.floor
        )

    def _make_orphans_whole(self, expired: list[tuple[int, int]]) -> bool:
        """Rewrites the deltas that build on expired events, unless they are too large together."""
        seqs = [[seq] for seq in {seq for _, seq in expired}]
        rows = self._session.read(_ORPHANED_DELTAS, seqs=seqs, last=expired[-1][0])
        bodies = read_bodies(self._session, [revision for (revision,) in rows], _REWRITTEN_BYTES)
        if len(bodies) < len(rows):
            return False
        wholes = [_whole(Event.FromString(body), body) for _, body in bodies]
        self._session.write_many(_MAKE_WHOLE, wholes)
        return True


def _whole(event: Event, body: bytes) -> dict[str, Any]:
    operation = event.operation
    return {
        "revision": event.revision,
        "workspace": operation.scope.workspace,
        "environment": operation.scope.environment,
        "id": operation.id,
        # An empty one stands for any, since a tombstone no longer says which.
        "group_id": "" if event.purged else operation.group_id or None,
        "data": body,
    }
