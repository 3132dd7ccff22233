"""Finds the operations of a selection in order of creation, a bounded slice at a time."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from sqlalchemy import bindparam, func, select, tuple_

from runwatch.shared.states import UNFINISHED
from runwatch.v1.operation_pb2 import Operation
from runwatch_server.common import bounds, times
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import PARENT_TAG, ROOT_TAG, Owner, Scope, Selection
from runwatch_server.kernel import clock_steps
from runwatch_server.kernel.records import filters, members
from runwatch_server.kernel.records.loading import read_records
from runwatch_server.kernel.records.tallies import read_tally
from runwatch_server.kernel.tables import operations, tags
from runwatch_server.sql.counter import Head
from runwatch_server.sql.prepared import Prepared, collect
from runwatch_server.sql.scans import LARGEST_WINDOW, Index, Scan, Window, read_window, within
from runwatch_server.sql.session import Session

_columns = operations.c
_unfinished = [_columns.ended_revision.is_(None)]
_ALL = Index(operations, "seq")
_UNFINISHED = Index(operations, "seq", where=_unfinished)
_BY_SCOPE = Index(operations, *Scope._fields, "seq")
_BY_NAME = Index(operations, *Scope._fields, "name", "seq")
_BY_STATE = Index(operations, *Scope._fields, "state", "seq")
_BY_GROUP = Index(operations, "group_id", *Scope._fields, "seq")
_BY_TAG = Index(tags, "key", "value", "seq")
_TAG_SCANS = 8

_ended = (
    select(_columns.ended_at, _columns.seq)
    .where(
        _columns.ended_at >= bindparam("at"),
        tuple_(_columns.ended_at, _columns.seq) > tuple_(bindparam("at"), bindparam("seq")),
        _columns.ended_at < bindparam("before"),
    )
    .order_by(_columns.ended_at, _columns.seq)
    .limit(LARGEST_WINDOW)
    .subquery()
)
_ENDED = Prepared(select(collect(_ended.c.ended_at), collect(_ended.c.seq), func.count()))
_LAST = 2**62


# It gives records as a read shows them.
View = Callable[[Session, Sequence[Record], times.Now], list[Operation]]


class Search:
    """A position in a selection, which moves on with each call of `advance`."""

    def __init__(
        self,
        selection: Selection,
        position: int,
        *,
        descending: bool = False,
        limits: filters.Filter | None = None,
    ) -> None:
        """`limits` are further conditions of filters.py."""
        self.position = position
        self.finished = False
        self._selection = selection
        self._filter = filters.whole(selection) | (limits or {})
        self._descending = descending
        self._size = 0
        self._endings: _Endings | None = None

    def advance(self, session: Session, wanted: int) -> list[int]:
        """Returns the matching seqs in the next window, which grows while too few match."""
        first, self._size = not self._size, min(max(wanted, 4 * self._size), LARGEST_WINDOW)
        if first and self._filter.keys() & {"ended_after", "ended_before"}:
            self._endings = _Endings(session, self._selection)
        if self._endings and self._endings.advance(session):
            lowest, highest = self._endings.span
            self.position = min(self.position, highest + 1)
            if self.position <= lowest:
                self.finished = True
                return []
        if self._selection.ids is not None:
            window = self._window_of(filters.with_ids(session, self._selection))
        else:
            window = self._scan(session, first=first)
        self.position, self.finished = window.reach or self.position, window.reach is None
        return filters.matching(session, window.positions, self._filter)

    def _scan(self, session: Session, *, first: bool) -> Window:
        selection = self._selection
        scopes = filters.read_scopes(session, selection)
        top = selection.parent_id or selection.root_id
        tops = filters.with_ids(session, selection.with_id(top)) if top else []
        scans = _scans(selection, scopes, tops)
        # The likeliest scan usually fills the page, so the others join from the second window.
        tried = scans[:1] if first else scans
        window = read_window(session, tried, self.position, self._size, descending=self._descending)
        if len(tops) == 1:
            # What is older belongs to deleted work whose id has been used again.
            window = window._replace(positions=[seq for seq in window.positions if seq > tops[0]])
        if not selection.root_id:
            return window
        # A root is not listed under its own id, so it joins the window in which it falls.
        sign, reach = -1 if self._descending else 1, window.reach
        roots = self._window_of(tops).positions
        seqs = {*window.positions, *(s for s in roots if reach is None or sign * s <= sign * reach)}
        return Window(sorted(seqs, reverse=self._descending), reach)

    def _window_of(self, seqs: list[int]) -> Window:
        sign = -1 if self._descending else 1
        ahead = sorted(sign * seq for seq in seqs if sign * seq > sign * self.position)
        positions = [sign * seq for seq in ahead[:LARGEST_WINDOW]]
        return Window(positions, positions[-1] if len(ahead) > LARGEST_WINDOW else None)


class _Endings:
    """Works out between which seqs the operations lie that ended within a List's times.

    It runs beside the search, which can then skip what is newer and stop at what is older.
    """

    def __init__(self, session: Session, selection: Selection) -> None:
        after, before = selection.ended_after, selection.ended_before
        # Those are wall times, so they are widened by every offset that stored time has had.
        least, greatest = clock_steps.offset_range(session)
        start = (times.EARLIEST if after is None else after) + least
        self.span = (_LAST, 0)
        self._position: tuple[int, int] | None = (start, _LAST)
        self._before = (times.LATEST if before is None else before) + greatest

    def advance(self, session: Session) -> bool:
        """Reads one more window of endings, and returns whether `span` is known."""
        if self._position is not None:
            at, seq = self._position
            ((ends, seqs, count),) = session.read(_ENDED, at=at, seq=seq, before=self._before)
            seqs = json.loads(seqs)
            self.span = min([self.span[0], *seqs]), max([self.span[1], *seqs])
            self._position = (
                max(zip(json.loads(ends), seqs, strict=True)) if count == LARGEST_WINDOW else None
            )
        return self._position is None


class OrderedSearch(Protocol):
    finished: bool

    def advance(self, session: Session, wanted: int) -> list[int]: ...


class PageOfOperations:
    """A sliced read of one page, which is cut by count and by bytes."""

    def __init__(
        self, search: OrderedSearch, size: int, now: Callable[[], times.Now], view: View
    ) -> None:
        self.operations: list[Operation] = []
        # The seq to go on after, or None if nothing is left.
        self.position: int | None = None
        self._search, self._size, self._now, self._view = search, size, now, view
        self._room = bounds.PAGE_BYTES
        self._last = 0

    def step(self, session: Session) -> bool:
        # A later time would count machines that have been stopped since the snapshot began.
        now, wanted = self._now(), self._size - len(self.operations)
        seqs = self._search.advance(session, wanted + 1)
        taken: list[Record] = []
        if seqs[:wanted]:
            taken, self._room = read_records(
                session, seqs[:wanted], self._room, at_least_one=not self.operations
            )
            self.operations += self._view(session, taken, now)
            self._last = seqs[len(taken) - 1] if taken else self._last
        if len(taken) < len(seqs):
            self.position = self._last
            return True
        return self._search.finished


class AnyUnfinished:
    """A sliced read of the head, and of whether anything selected was unfinished at that head.

    Finished work stays finished and new work gets higher seqs, so the last slice settles both.
    A group that has yet to reach its size counts as unfinished.
    """

    head: Head
    found = False

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._search = Search(replace(selection, states=UNFINISHED), 0)

    def step(self, session: Session) -> bool:
        self.found = bool(self._search.advance(session, 8))
        if last := self.found or self._search.finished:
            self.head = session.read_head()
            self.found = self.found or self._group_awaits_members(session)
        return last

    def _group_awaits_members(self, session: Session) -> bool:
        selection = self._selection
        if not selection.group_id or selection.ids:
            return False
        scopes = filters.read_scopes(session, selection) or ()
        found = (read_tally(session, Owner(selection.group_id, *scope)) for scope in scopes)
        return any(tally and tally.awaits_members for tally in found)


def _scans(selection: Selection, scopes: list[Scope] | None, tops: list[int]) -> list[Scan]:
    """The indexes that hold all of a selection, those likely to hold the least else first.

    `tops` are the seqs of the operations that it names as a parent or a root.
    """
    states = selection.states
    unfinished = states is not None and states <= UNFINISHED
    by_state = within(scopes, _BY_STATE, states)
    scans = []
    if unfinished and tops and scopes is not None and len(scopes) == 1:
        scans.append(Scan(members.BY_OWNER, [Owner.of_tree(tops[0], scopes[0])]))
    above = (PARENT_TAG, selection.parent_id), (ROOT_TAG, selection.root_id)
    scans += [Scan(_BY_TAG, [tag]) for tag in above if tag[1]]
    if selection.group_id and scopes is not None:
        prefixes = [(selection.group_id, *scope) for scope in scopes]
        scans.append(Scan(members.UNFINISHED_BY_GROUP if unfinished else _BY_GROUP, prefixes))
    if unfinished:
        scans += by_state or [Scan(_UNFINISHED, [()])]
    scans += [Scan(_BY_TAG, [tag]) for tag in sorted(selection.tags)[:_TAG_SCANS]]
    scans += within(scopes, _BY_NAME, selection.names)
    if not unfinished:
        scans += by_state
    return [*scans, Scan(_ALL, [()]) if scopes is None else Scan(_BY_SCOPE, scopes)]
