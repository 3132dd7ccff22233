"""Reads of the event log."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from runwatch._errors import LogReplaced, RevisionAhead, RevisionCompacted
from runwatch.v1.event_pb2 import Event
from runwatch_server import limits
from runwatch_server.selection import Selection
from runwatch_server.store import filters
from runwatch_server.store.pages import Page, read_page, small
from runwatch_server.store.prepared import Prepared
from runwatch_server.store.tables import counter, events

# Bounds the rows that one query passes over when few of them match.
_WINDOW = 20_000
_EVENTS = select(events.c.revision, small(events.c.body))
_FOLLOWING = (
    _EVENTS.where(events.c.revision > bindparam("after"))
    .order_by(events.c.revision)
    .limit(limits.PAGE_SIZE + 1)
)


class Logged(NamedTuple):
    revision: int
    event: Event
    # Serialised once, for the log and for every watcher.
    body: bytes


class Head(NamedTuple):
    revision: int
    floor: int
    log_id: str

    def require_log(self, log_id: str) -> None:
        if log_id and log_id != self.log_id:
            raise log_replaced()

    def require_cursor(self, revision: int, log_id: str) -> None:
        self.require_log(log_id)
        if revision > self.revision:
            raise RevisionAhead(
                f"after_revision is {revision}, and the log ends at {self.revision}; "
                "check the server's address, or watch from a snapshot",
                metadata={"revision": str(self.revision)},
            )
        if revision < self.floor:
            raise RevisionCompacted(
                f"the events after revision {revision} are past retention, up to {self.floor}; "
                "watch from a snapshot",
                metadata={"floor": str(self.floor)},
            )


HEAD = select(*counter.c[Head._fields])
_HEAD = Prepared(HEAD)


def log_replaced() -> LogReplaced:
    return LogReplaced(
        "the database was replaced or restored, so its revisions mean something else now; "
        "start again without a cursor"
    )


def read_head(connection: Connection) -> Head:
    return Head(*_HEAD.run(connection).one())


def read_alive_at(connection: Connection) -> int:
    alive_at: int = connection.execute(select(counter.c.alive_at)).scalar_one()
    return alive_at


def read_following(connection: Connection, after: int) -> tuple[list[Logged], bool]:
    """The next events of every scope, and whether more are left."""
    page = read_page(
        connection, _FOLLOWING, events.c.revision, events.c.body, limits.PAGE_SIZE, after=after
    )
    parsed = zip(map(Event.FromString, page.items), page.items, strict=True)
    return [Logged(event.revision, event, body) for event, body in parsed], bool(page.position)


def read_matching(
    connection: Connection, selection: Selection, after: int, through: int, log_id: str
) -> tuple[list[bytes], int]:
    """Some of the matching events up to `through`, and the revision that they reach."""
    through = min(through, after + _WINDOW)
    query = _FOLLOWING.where(events.c.revision <= through, *filters.on_events(selection))
    page = read_page(
        connection, query, events.c.revision, events.c.body, limits.PAGE_SIZE, after=after
    )
    # Afterwards, since retention may have taken rows from under the query.
    read_head(connection).require_cursor(after, log_id)
    bodies = page.items
    if not filters.decides_events(selection):
        bodies = [body for body in bodies if selection.matches(Event.FromString(body))]
    return bodies, page.position or through


def read_history(
    connection: Connection, seq: int, position: int, size: int, newest_first: bool
) -> Page:
    revision = events.c.revision
    query = _EVENTS.where(events.c.seq == seq).limit(size + 1)
    if position:
        query = query.where(revision < position if newest_first else revision > position)
    query = query.order_by(revision.desc() if newest_first else revision)
    return read_page(connection, query, revision, events.c.body, size)


def replace_log_id(connection: Connection, log_id: str) -> None:
    connection.execute(counter.update().values(log_id=log_id))
