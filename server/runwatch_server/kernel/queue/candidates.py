"""Finds a claim's candidates: the first work with no account, and that of the next subqueues."""

from collections.abc import Sequence
from dataclasses import dataclass

from runwatch_server.common.selection import Scope, Selection
from runwatch_server.kernel.interface import Gatekeeper
from runwatch_server.kernel.queue.heads import Head, HeadSearch
from runwatch_server.kernel.queue.search import OpenGates, QueueWindow
from runwatch_server.kernel.records import filters
from runwatch_server.sql.scans import LARGEST_WINDOW, Window
from runwatch_server.sql.session import Session

# The writer scans this many rows beyond those wanted, and leaves a longer search to a reader.
SPARE_CANDIDATES = 15
# A reader finds more, since other claims may take some of them first.
_SPARE_SEARCHED = 63
_STEPS_IN_THE_WRITER = 3


@dataclass(frozen=True, slots=True)
class Candidates:
    # The ranks of work with no account.
    plain: Window
    heads: Sequence[Head] = ()
    # Every subqueue with matching work whose turn is up to here is among them. None means all.
    reach: int | None = None

    def __bool__(self) -> bool:
        return bool(self.plain.positions or self.heads)


class AskedCandidates:
    """The writer's look at the head of the queue. It asks its first questions when it is made."""

    def __init__(
        self,
        session: Session,
        selection: Selection,
        scopes: list[Scope] | None,
        gatekeeper: type[Gatekeeper],
        count: int,
    ) -> None:
        size = count + SPARE_CANDIDATES
        self._session, self._gates = session, OpenGates(session, scopes)
        self._plain = QueueWindow(
            session, selection, scopes, self._gates, 0, size, every_scan=False
        )
        self._named = HeadSearch(selection, scopes, gatekeeper, count, size)
        self._named.ask(session)

    def read(self) -> Candidates:
        for _ in range(_STEPS_IN_THE_WRITER):
            if not self._named.is_done:
                self._named.step(self._session, self._gates)
        return Candidates(self._plain.read(), self._named.heads, self._named.reach)


class QueueSearch:
    """A sliced read of the first work that a claim could take, outside the writer."""

    def __init__(
        self, selection: Selection, gatekeeper: type[Gatekeeper], now: int, count: int = 1
    ) -> None:
        self._selection, self._gatekeeper = selection, gatekeeper
        self._now, self._count = now, count
        self._plain = Window([], 0)
        self._named: HeadSearch | None = None

    @property
    def candidates(self) -> Candidates:
        assert self._named
        return Candidates(self._plain, self._named.heads, self._named.reach)

    def step(self, session: Session) -> bool:
        selection, now, wanted = self._selection, self._now, self._count + _SPARE_SEARCHED
        gates = OpenGates(session, scopes := filters.read_scopes(session, selection))
        named = self._named = self._named or HeadSearch(
            selection,
            scopes,
            self._gatekeeper,
            self._count + SPARE_CANDIDATES,
            LARGEST_WINDOW,
            alive_at=now,
        )
        if not self._plain.positions and (after := self._plain.reach) is not None:
            size = LARGEST_WINDOW
            asked = QueueWindow(session, selection, scopes, gates, after, size, every_scan=True)
            # Work whose time has run out is left to the timers, which may have much of it to end.
            self._plain = _first(asked.read(alive_at=now), wanted)
        if not named.is_done:
            named.step(session, gates)
        return named.is_done and (bool(self._plain.positions) or self._plain.reach is None)


def _first(window: Window, count: int) -> Window:
    ranks = window.positions
    return window if len(ranks) <= count else Window(ranks[:count], ranks[count - 1])
