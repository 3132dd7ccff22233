"""Finds a claim's candidates: the first work with no account, and that of the next subqueues."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import bindparam, select

from runwatch_server.common.selection import Scope, Selection
from runwatch_server.kernel.gates import RANKS_A_PRIORITY
from runwatch_server.kernel.interface import Gatekeeper
from runwatch_server.kernel.queue.search import OpenGates, QueueWindow
from runwatch_server.kernel.queue.subqueues import Subqueue, account_number, has_work
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.tables import GATED, READY, subqueues
from runwatch_server.sql.prepared import Prepared, among
from runwatch_server.sql.scans import LARGEST_WINDOW, AskedWindow, Index, Scan, Window, within
from runwatch_server.sql.session import Session

# The writer scans this many rows beyond those wanted, and leaves a longer search to a reader.
SPARE_CANDIDATES = 15
# A reader finds more, since other claims may take some of them first.
_SPARE_SEARCHED = 63
_STEPS_IN_THE_WRITER, _GROWTH = 3, 4
# A step looks into at most this many subqueues.
_MOST_HEADS = 128

_ALL = Index(subqueues, "turn")
_BY_SCOPE = Index(subqueues, *Scope._fields, "turn")
_BY_NAME = Index(subqueues, *Scope._fields, "name", "turn")
_values = {"name": subqueues.c.name, "kind": bindparam("value"), "group_id": bindparam("value")}
_WITH_WORK = {
    column: Prepared(
        select(subqueues.c.turn, *subqueues.c[Subqueue._fields]).where(
            among(subqueues.c.turn, "turns"),
            has_work(READY, column, value) | has_work(bindparam("status"), column, value),
        )
    )
    for column, value in _values.items()
}


class Head(NamedTuple):
    """A subqueue, and the ranks of its first work that matches."""

    turn: int
    subqueue: Subqueue
    window: Window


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
        self, session: Session, selection: Selection, scopes: list[Scope] | None, count: int
    ) -> None:
        size = count + SPARE_CANDIDATES
        self._session, self._gates = session, OpenGates(session, scopes)
        self._plain = QueueWindow(
            session, selection, scopes, self._gates, 0, size, every_scan=False
        )
        self._named = _SubqueueSearch(selection, scopes, count, size)
        self._named.ask(session)

    def read(self, gatekeeper: Gatekeeper, now: int) -> Candidates:
        for _ in range(_STEPS_IN_THE_WRITER):
            if not self._named.is_done:
                self._named.step(self._session, gatekeeper, self._gates, now)
        return Candidates(self._plain.read(), self._named.heads, self._named.reach)


class QueueSearch:
    """A sliced read of the first work that a claim could take, outside the writer."""

    def __init__(
        self, selection: Selection, gatekeeper: type[Gatekeeper], now: int, count: int = 1
    ) -> None:
        self._selection, self._gatekeeper = selection, gatekeeper
        self._now, self._count = now, count
        self._plain = Window([], 0)
        self._named: _SubqueueSearch | None = None

    @property
    def candidates(self) -> Candidates:
        assert self._named
        return Candidates(self._plain, self._named.heads, self._named.reach)

    def step(self, session: Session) -> bool:
        selection, now, wanted = self._selection, self._now, self._count + _SPARE_SEARCHED
        gates = OpenGates(session, scopes := filters.read_scopes(session, selection))
        named = self._named = self._named or _SubqueueSearch(
            selection, scopes, self._count + SPARE_CANDIDATES, LARGEST_WINDOW, alive_at=now
        )
        if not self._plain.positions and (after := self._plain.reach) is not None:
            size = LARGEST_WINDOW
            asked = QueueWindow(session, selection, scopes, gates, after, size, every_scan=True)
            # Work whose time has run out is left to the timers, which may have much of it to end.
            self._plain = _first(asked.read(alive_at=now), wanted)
        if not named.is_done:
            named.step(session, self._gatekeeper.for_reading(session), gates, now)
        return named.is_done and (bool(self._plain.positions) or self._plain.reach is None)


class _SubqueueSearch:
    """Goes through the subqueues by their turns, in bounded steps that grow."""

    def __init__(
        self, selection: Selection, scopes: list[Scope] | None, count: int, size: int, **limits: int
    ) -> None:
        """A reader gives `limits`, as in QueueWindow.read, and then every index is tried."""
        self.heads: list[Head] = []
        self._selection, self._count, self._size, self._limits = selection, count, size, limits
        broad = Scan(_ALL, [()]) if scopes is None else Scan(_BY_SCOPE, scopes)
        self._scans = within(scopes, _BY_NAME, selection.names) or [broad]
        self._asked: AskedWindow | None = None
        # Subqueues have been read through this turn. The pending ones are yet to be looked into.
        self._read_through: int | None = 0
        self._pending: deque[Head] = deque()

    @property
    def reach(self) -> int | None:
        return self._pending[0].turn - 1 if self._pending else self._read_through

    @property
    def is_done(self) -> bool:
        """Whether it has found the subqueue whose turn it is, or that there is none."""
        return (reach := self.reach) is None or any(head.turn <= reach for head in self.heads)

    def ask(self, session: Session) -> AskedWindow:
        self._asked = AskedWindow(session, self._scans, self._read_through or 0, self._size)
        return self._asked

    def step(self, session: Session, gatekeeper: Gatekeeper, gates: OpenGates, now: int) -> None:
        if not self._pending and (found := self._read_next(session, gates)):
            gatekeeper.expect([head.subqueue.gate for head in found])
            self._pending += (one for one in found if gatekeeper.is_open(one.subqueue.gate, now))
        count = min(self._count, _MOST_HEADS, len(self._pending))
        heads = [self._pending.popleft() for _ in range(count)]
        asked = [self._look_into(session, head, gates, self._size // count) for head in heads]
        unfinished = []
        for head, window in zip(heads, asked, strict=True):
            found_in = _within_priority(head, window.read(**self._limits))
            if found_in.window.positions:
                self.heads.append(found_in)
            elif found_in.window.reach:
                unfinished.append(found_in)
        self._pending.extendleft(reversed(unfinished))
        self._count = min(self._count * _GROWTH, _MOST_HEADS)
        self._size = min(self._size * _GROWTH, LARGEST_WINDOW)

    def _read_next(self, session: Session, gates: OpenGates) -> list[Head]:
        """Leaves out, in one query, most of the subqueues that have nothing for the claim."""
        turns, self._read_through = (self._asked or self.ask(session)).read()
        self._asked, selection = None, self._selection
        if not turns:
            return []
        column, value = "name", dict[str, object]()
        if selection.group_id:
            column, value = "group_id", {"value": selection.group_id}
        elif selection.kinds and len(selection.kinds) == 1 and selection.names is None:
            column, value = "kind", {"value": min(selection.kinds)}
        status = GATED if gates.read() else READY
        rows = session.read(_WITH_WORK[column], turns=turns, status=status, **value)
        found = ((turn, Subqueue(*rest)) for turn, *rest in sorted(rows))
        return [Head(turn, one, Window([], one.start)) for turn, one in found if self._wants(one)]

    def _wants(self, subqueue: Subqueue) -> bool:
        wanted = self._selection.workspaces, self._selection.environments, self._selection.names
        return all(some is None or one in some for one, some in zip(subqueue, wanted, strict=False))

    def _look_into(self, session: Session, head: Head, gates: OpenGates, size: int) -> QueueWindow:
        workspace, environment, name, account, _ = head.subqueue
        selection = replace(self._selection, names=frozenset({name}))
        scopes, after = [Scope(workspace, environment)], head.window.reach or 0
        number, every_scan = account_number(account), bool(self._limits)
        return QueueWindow(
            session, selection, scopes, gates, after, size, number, every_scan=every_scan
        )


def _within_priority(head: Head, window: Window) -> Head:
    end, reach = head.subqueue.start + RANKS_A_PRIORITY, window.reach
    ranks = [rank for rank in window.positions if rank < end]
    return head._replace(window=Window(ranks, reach if reach and reach < end else None))


def _first(window: Window, count: int) -> Window:
    ranks = window.positions
    return window if len(ranks) <= count else Window(ranks[:count], ranks[count - 1])
