"""Reads of the event log. Each gives whole events, however they are stored."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from sqlalchemy import and_, bindparam, exists, func, not_, or_, select

from runwatch.v1.event_pb2 import Event
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import EventDelta, RawEvent
from runwatch_server.common.selection import Selection
from runwatch_server.kernel.log import deltas
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.tables import events, operations
from runwatch_server.sql.prepared import Given, Prepared, among, collect, small, unindexed
from runwatch_server.sql.scans import MOST_PREFIXES, Index, Scan, Window, read_window
from runwatch_server.sql.session import Session

# One query passes over no more revisions than this, however few of them match.
_WINDOW = 4096
# Every delta is smaller, and so is read along with its row.
_SMALL_BYTES = 8192

IS_DELTA = events.c.id == ""
_ALL = Index(events, "revision")
_BY_OPERATION = Index(events, "seq", "revision")
_HEADERS = (*events.c["revision", "seq", "at"], IS_DELTA)
_listed = among(events.c.revision, "revisions")
_ROWS = Prepared(
    select(*_HEADERS, func.length(events.c.data), small(events.c.data, _SMALL_BYTES)).where(_listed)
)
_DATA = Prepared(select(events.c.revision, events.c.data).where(_listed))
_spans = Given("spans")
_CHAINS = Prepared(
    select(*_HEADERS, events.c.data).select_from(
        _spans.table.join(
            events,
            and_(
                events.c.seq == _spans.number(0),
                events.c.revision >= _spans.number(1),
                events.c.revision < _spans.number(2),
            ),
        )
    )
)


class LoggedEvent(NamedTuple):
    revision: int
    event: Event
    # It is serialised once, for the log and for every watcher.
    body: bytes


class _Stored(NamedTuple):
    revision: int
    seq: int
    at: int
    # A whole event's bytes, or None while those of a large one are still to be read.
    content: bytes | EventDelta | None


def read_following(session: Session, after: int) -> tuple[list[LoggedEvent], bool]:
    """Returns the next events of every scope, and whether more are left."""
    window = read_window(session, [Scan(_ALL, [()])], after, bounds.PAGE_SIZE)
    bodies = read_bodies(session, window.positions)
    logged = [LoggedEvent(revision, Event.FromString(body), body) for revision, body in bodies]
    return logged, window.reach is not None or len(bodies) < len(window.positions)


class CatchUp:
    """Reads the log for one watcher, a page at a time."""

    def __init__(self, selection: Selection, log_id: str) -> None:
        self._selection, self._log_id = selection, log_id
        # Where the last page ended, and each operation's last event in it. The next page's deltas
        # mostly build on those, which spares reading their chains again.
        self._reached = 0
        self._latest: dict[int, bytes] = {}
        # Whether each of those events matched, or None if it was not a delta.
        self._verdicts: dict[int, bool | None] = {}

    def read(self, session: Session, after: int, through: int) -> tuple[list[bytes], int]:
        """Returns some of the matching events up to `through`, and the revision that they reach."""
        selection, head = self._selection, session.read_head()
        head.require_cursor(after, self._log_id)
        # No cursor could ever reach a revision that a failover lost.
        head.require_log(self._log_id, through)
        if after != self._reached:
            self._latest, self._verdicts = {}, {}
        after = min(head.past_gap(after), through)
        window = _window_by_ids(session, selection, after) or _window(session, selection, after)
        revisions = [revision for revision in window.positions if revision <= through]
        page = _read_page(session, revisions, bounds.PAGE_BYTES)
        bodies = _expand(session, page, self._latest)
        cut_short = len(page) < len(revisions)
        reached = page[-1].revision if cut_short else min(window.reach or through, through)
        # A cursor that stopped within a promotion's gap would look like one from the lost tail.
        reached = next((start for start, end in head.gaps if start < reached < end), reached)
        self._reached = reached
        self._latest = {one.seq: bodies[one.revision] for one in page if reached < through}
        return self._matching(page, bodies), reached

    def _matching(self, page: list[_Stored], bodies: dict[int, bytes]) -> list[bytes]:
        """A delta changes nothing that a selection asks about, so a run of them is judged once."""
        verdicts, found = self._verdicts, []
        for revision, seq, _, content in page:
            verdict, is_delta = verdicts.get(seq), isinstance(content, EventDelta)
            if verdict is None or not is_delta:
                verdict = self._selection.matches(Event.FromString(bodies[revision]))
                verdicts[seq] = verdict if is_delta else None
            if verdict:
                found.append(bodies[revision])
        self._verdicts = {seq: verdicts[seq] for seq in self._latest}
        return found


def read_history(
    session: Session, seq: int, position: int, size: int, newest_first: bool
) -> tuple[list[bytes], int | None]:
    """Returns a page of one operation's events, and the revision to go on after, if any."""
    start = position or (2**62 if newest_first else 0)
    scan = Scan(_BY_OPERATION, [(seq,)])
    revisions = read_window(session, [scan], start, size + 1, descending=newest_first).positions
    found = read_bodies(session, revisions[:size])
    return [body for _, body in found], found[-1][0] if len(found) < len(revisions) else None


def read_bodies(
    session: Session, revisions: list[int], room: int = bounds.PAGE_BYTES
) -> list[tuple[int, bytes]]:
    """Returns as many of the events as fit into `room` bytes, and at least one.

    Those of any one operation must follow each other in its history, forwards or backwards.
    """
    page = _read_page(session, revisions, room)
    bodies = _expand(session, sorted(page), {})
    return [(stored.revision, bodies[stored.revision]) for stored in page]


def _read_page(session: Session, revisions: list[int], room: int) -> list[_Stored]:
    if not revisions:
        return []
    rows = {row[0]: row for row in session.read(_ROWS, revisions=revisions)}
    page: list[_Stored] = []
    for revision, seq, at, is_delta, size, content in map(rows.__getitem__, revisions):
        if is_delta:
            content = EventDelta.FromString(content)
            size = content.size
        room -= size
        if room < 0 and page:
            break
        page.append(_Stored(revision, seq, at, content))
    return page


def _expand(session: Session, page: list[_Stored], known: dict[int, bytes]) -> dict[int, bytes]:
    """`known` has, for some operations, the event before their first in the page."""
    large = [stored.revision for stored in page if stored.content is None]
    bodies: dict[int, bytes] = dict(session.read(_DATA, revisions=large)) if large else {}
    firsts = {stored.seq: stored for stored in reversed(page) if stored.seq not in known}
    latest: dict[int, bytes | RawEvent] = {**known}
    latest |= _read_predecessors(session, list(firsts.values()))
    for revision, seq, at, content in page:
        if isinstance(content, EventDelta):
            if isinstance(event := latest[seq], bytes):
                event = latest[seq] = RawEvent.FromString(event)
            deltas.apply(event, content, revision, at)
            bodies[revision] = event.SerializeToString()
        else:
            latest[seq] = bodies[revision] = content or bodies[revision]
    return bodies


def _read_predecessors(session: Session, firsts: list[_Stored]) -> dict[int, RawEvent]:
    """For each operation that a page begins with a delta, returns the event before that."""
    spans = [
        (seq, revision - content.distance, revision)
        for revision, seq, _, content in firsts
        if isinstance(content, EventDelta)
    ]
    chains = defaultdict(list)
    for row in sorted(session.read(_CHAINS, spans=spans)) if spans else ():
        chains[row[1]].append(row)
    found = {}
    for seq, (whole, *later) in chains.items():
        found[seq] = RawEvent.FromString(whole[-1])
        if later:
            revision, _, at, _, _ = later[-1]
            merged = EventDelta.FromString(b"".join(row[-1] for row in later))
            deltas.apply(found[seq], merged, revision, at)
    return found


def _window_by_ids(session: Session, selection: Selection, after: int) -> Window | None:
    """Uses the index of histories, unless an id may have named an operation since deleted."""
    ids, scopes = selection.ids or (), filters.named_scopes(selection) or ()
    if not (0 < len(ids) <= MOST_PREFIXES and len(scopes) == 1) or selection.endings_only:
        return None
    seqs = filters.with_ids(session, selection)
    if len(seqs) < len(ids) or max(seqs) > after + 1:
        return None
    scan = Scan(_BY_OPERATION, [(seq,) for seq in seqs])
    return read_window(session, [scan], after, bounds.PAGE_SIZE)


def _window(session: Session, selection: Selection, after: int) -> Window:
    filter, reach = filters.lifelong(selection), after + _WINDOW
    statement = _candidates(frozenset(filter), selection.endings_only)
    revisions = sorted(session.ask(statement, after=after, reach=reach, **filter).collected)
    return Window(revisions, revisions[-1] if len(revisions) == bounds.PAGE_SIZE else reach)


@cache
def _candidates(names: frozenset[str], endings_only: bool) -> Prepared:
    """Leaves out the events that their own columns, or their operation's row, rule out."""
    revision = events.c.revision
    query = select(revision).where(revision > bindparam("after"), revision <= bindparam("reach"))
    own = {name: among(unindexed(events.c[name]), name) for name in names & {*events.c.keys()}}
    if "group_id" in own:
        own["group_id"] = or_(own["group_id"], events.c.group_id == "")
    if own:
        query = query.where(or_(IS_DELTA, and_(*own.values())))
    if endings_only:
        query = query.where(events.c.ending)
    if names:
        passes = func.coalesce(and_(*filters.conditions(names)), False)
        query = query.where(~exists().where(operations.c.seq == events.c.seq, not_(passes)))
    return Prepared(
        select(collect(query.order_by(revision).limit(bounds.PAGE_SIZE).subquery().c[0]))
    )
