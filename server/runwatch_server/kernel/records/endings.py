"""Finds the finished operations of a selection, the latest ending first, a slice at a time."""

from dataclasses import replace

from sqlalchemy import select

from runwatch.shared.states import FINAL
from runwatch_server.common import times
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.kernel import clock_steps
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.records.search import Search
from runwatch_server.kernel.tables import operations
from runwatch_server.sql.prepared import Prepared, among, collect
from runwatch_server.sql.scans import (
    LARGEST_WINDOW,
    PairIndex,
    Scan,
    Window,
    pack,
    read_window,
    unpack,
    within,
)
from runwatch_server.sql.session import Session

_columns = operations.c
_finished = [_columns.ended_at.is_not(None)]
_ALL = PairIndex(operations, "ended_at", "seq", where=_finished)
_BY_STATE = PairIndex(operations, *Scope._fields, "state", "ended_at", "seq", where=_finished)
_POSITIONS = Prepared(
    select(collect(_columns.ended_at), collect(_columns.seq)).where(among(_columns.seq, "seqs"))
)


class EndingSearch:
    """A position among the endings, which moves back with each call of `advance`.

    No index holds a group, a tag or a name in this order. So if the first window does not fill the
    page, a search in order of creation runs beside the scan of endings, and the one that finishes
    first gives the answer. A small selection is then found quickly however long ago it ended.
    """

    def __init__(self, selection: Selection, revision: int, after: tuple[int, int] | None) -> None:
        """It finds what had ended by `revision`. `after` is a page's last `ended_at` and seq."""
        states = FINAL if selection.states is None else selection.states & FINAL
        self.finished = not states
        self._selection = replace(selection, states=states)
        self._revision, self._limits = revision, {"ended_by": revision}
        self._filter = filters.whole(self._selection) | self._limits
        self._position = pack(*(after or (times.LATEST, 0)))
        self._earliest = self._size = 0
        self._by_creation: Search | None = None
        # The latest positions that the search in order of creation has found so far.
        self._latest: list[int] = []
        self._ended_at: dict[int, int] = {}

    def advance(self, session: Session, wanted: int) -> list[int]:
        """Returns the matching seqs in the next window, which grows while too few match."""
        if self.finished:
            return []
        first, self._size = not self._size, min(max(wanted, 4 * self._size), LARGEST_WINDOW)
        if first:
            self._narrow_to_period(session)
        window = None if first else self._sort_selection(session, wanted)
        if window is None:
            window = self._scan(session)
        self.finished = window.reach is None or window.reach < self._earliest
        self._position = window.reach or self._position
        ended_at = {seq: at for at, seq in map(unpack, window.positions)}
        seqs = filters.matching(session, list(ended_at), self._filter)
        self._ended_at |= {seq: ended_at[seq] for seq in seqs}
        return seqs

    def ended_at(self, seq: int) -> int:
        """The stored time at which an operation ended, if this search has returned it."""
        return self._ended_at[seq]

    def _narrow_to_period(self, session: Session) -> None:
        after, before = self._selection.ended_after, self._selection.ended_before
        # Those are wall times, so they are widened by every offset that stored time has had.
        least, greatest = clock_steps.offset_range(session)
        self._earliest = pack((times.EARLIEST if after is None else after) + least, 0)
        if before is not None:
            self._position = min(self._position, pack(before + greatest, 0))

    def _scan(self, session: Session) -> Window:
        scopes = filters.read_scopes(session, self._selection)
        (scan,) = within(scopes, _BY_STATE, self._selection.states) or [Scan(_ALL, [()])]
        # Most work ends in one state, so each prefix is read far enough to fill the window alone.
        rows = min(self._size * len(scan.prefixes), LARGEST_WINDOW)
        positions, reach = read_window(session, [scan], self._position, rows, descending=True)
        if len(positions) > self._size:
            positions, reach = positions[: self._size], positions[self._size - 1]
        return Window(positions, reach)

    def _sort_selection(self, session: Session, wanted: int) -> Window | None:
        """Reads on in order of creation, and returns the next window once it has read all."""
        search = self._by_creation = self._by_creation or Search(
            self._selection, self._revision + 1, descending=True, limits=self._limits
        )
        if seqs := search.advance(session, wanted):
            found = _ALL.positions(session.ask(_POSITIONS, seqs=seqs))
            ahead = (at for at in found if at < self._position)
            self._latest = sorted([*self._latest, *ahead], reverse=True)[:LARGEST_WINDOW]
        if not search.finished:
            return None
        latest, self._latest, self._by_creation = self._latest, [], None
        # The scan has moved on meanwhile, and may have passed some or all of them.
        reach = min(latest[-1], self._position) if len(latest) == LARGEST_WINDOW else None
        return Window([at for at in latest if at < self._position], reach)
