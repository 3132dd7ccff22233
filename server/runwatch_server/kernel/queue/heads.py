"""Goes through the subqueues by their turns, to find those that have work for a claim."""

from collections import deque
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, false, select

from runwatch_server.common.selection import ACCOUNT_TAG, Scope, Selection
from runwatch_server.kernel.gates import RANKS_A_PRIORITY
from runwatch_server.kernel.interface import Gatekeeper
from runwatch_server.kernel.queue.search import MAY_PASS, OpenGates, QueueWindow
from runwatch_server.kernel.queue.subqueues import Subqueue, account_number, has_work, ranks_from
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.tables import GATED, READY, operations, queue, subqueues
from runwatch_server.sql.prepared import Prepared, among, unindexed
from runwatch_server.sql.scans import LARGEST_WINDOW, AskedWindow, Index, Scan, Window, within
from runwatch_server.sql.session import Session

# A step reads at most this many subqueues, and looks into at most this many.
_MOST_READ, _MOST_HEADS = 256, 128
_GROWTH = 4
# The query that reads subqueues judges all the work of those that have no more than this.
_SHALLOW = 8

_ALL = Index(subqueues, "turn")
_BY_SCOPE = Index(subqueues, *Scope._fields, "turn")
_BY_NAME = Index(subqueues, *Scope._fields, "name", "turn")
_BY_ACCOUNT = Index(subqueues, "account_number", "turn")


class Head(NamedTuple):
    """A subqueue, and the ranks of its first work that matches."""

    turn: int
    subqueue: Subqueue
    window: Window


class HeadSearch:
    """Its steps are bounded, and grow."""

    def __init__(
        self,
        selection: Selection,
        scopes: list[Scope] | None,
        gatekeeper: type[Gatekeeper],
        count: int,
        size: int,
        **limits: int,
    ) -> None:
        """A reader gives `limits`, as in QueueWindow.read, and then every index is tried."""
        self.heads: list[Head] = []
        self._selection, self._gatekeeper, self._limits = selection, gatekeeper, limits
        self._count, self._size = count, size
        broad = Scan(_ALL, [()]) if scopes is None else Scan(_BY_SCOPE, scopes)
        self._scans = within(scopes, _BY_NAME, selection.names) or [broad]
        if account := dict(selection.tags).get(ACCOUNT_TAG):
            self._scans.append(Scan(_BY_ACCOUNT, [(account_number(account),)]))
        self._asked: AskedWindow | None = None
        # Subqueues have been read through this turn. The pending ones are yet to be looked into.
        self._read_through: int | None = 0
        self._pending: deque[Head] = deque()

    @property
    def reach(self) -> int | None:
        return self._pending[0].turn - 1 if self._pending else self._read_through

    @property
    def is_done(self) -> bool:
        """Whether it has found the subqueue whose turn it is and a rival, or all that there are."""
        if (reach := self.reach) is None:
            return True
        return len(self.heads) > 1 and any(head.turn <= reach for head in self.heads)

    def ask(self, session: Session) -> AskedWindow:
        size = min(self._size, _MOST_READ)
        self._asked = AskedWindow(session, self._scans, self._read_through or 0, size)
        return self._asked

    def step(self, session: Session, gates: OpenGates) -> None:
        if not self._pending:
            self._pending += self._read_next(session, gates)
        count = min(max(self._count, 2), _MOST_HEADS, len(self._pending))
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
        turns, self._read_through = (self._asked or self.ask(session)).read()
        self._asked, selection = None, self._selection
        if not turns:
            return []
        filter, column, value = filters.lifelong(selection), "name", dict[str, object]()
        if selection.group_id:
            column, value = "group_id", {"value": selection.group_id}
        elif selection.kinds and len(selection.kinds) == 1 and selection.names is None:
            column, value = "kind", {"value": min(selection.kinds)}
        query = _promising(self._gatekeeper, column, frozenset(filter), gated=bool(gates.read()))
        rows = session.read(query, turns=turns, **value, **filter)
        found = ((turn, Subqueue(*rest)) for turn, *rest in sorted(rows))
        return [Head(turn, one, Window([], one.start)) for turn, one in found]

    def _look_into(self, session: Session, head: Head, gates: OpenGates, size: int) -> QueueWindow:
        workspace, environment, name, account, _ = head.subqueue
        selection = replace(self._selection, names=frozenset({name}))
        scopes, after = [Scope(workspace, environment)], head.window.reach or 0
        number, every_scan = account_number(account), bool(self._limits)
        return QueueWindow(
            session, selection, scopes, gates, after, size, number, every_scan=every_scan
        )


@cache
def _promising(
    gatekeeper: type[Gatekeeper], column: str, filter: frozenset[str], *, gated: bool
) -> Prepared:
    """Of some subqueues, those that may have work for a claim. `column` names the index to use."""
    own = subqueues.c
    value = own.name if column == "name" else bindparam("value")
    settled = [name for name in (*Scope._fields, "name") if name in filter]
    matches = [unindexed(queue.c.name) == own.name]
    if rest := filters.conditions(filter.difference(settled)):
        passes = select(operations.c.seq).where(operations.c.seq == queue.c.seq, *rest)
        matches.append(passes.correlate(queue).scalar_subquery().is_not(None))

    def may_have(status: int, *conditions: Any) -> ColumnElement[bool]:
        beyond = ranks_from(status, column, value).offset(_SHALLOW).scalar_subquery()
        return case((beyond.is_not(None), True), else_=has_work(status, column, value, *conditions))

    any_gated = may_have(GATED, *matches, MAY_PASS) if gated else false()
    has_free_slot = gatekeeper.has_free_slot(own.workspace, own.environment, own.account)
    return Prepared(
        select(own.turn, *own[Subqueue._fields]).where(
            among(own.turn, "turns"),
            *(among(unindexed(own[name]), name) for name in settled),
            case((has_free_slot, may_have(READY, *matches) | any_gated), else_=False),
        )
    )


def _within_priority(head: Head, window: Window) -> Head:
    end, reach = head.subqueue.start + RANKS_A_PRIORITY, window.reach
    ranks = [rank for rank in window.positions if rank < end]
    return head._replace(window=Window(ranks, reach if reach and reach < end else None))
