"""Finds one account's queued work that a claim could take. entries.py describes the queue."""

from typing import NamedTuple

from sqlalchemy import exists, select

from runwatch_server.common.selection import Scope, Selection
from runwatch_server.kernel.gates import LAST_RANK, Gate, seq_of
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.tables import GATED, READY, RESERVED, open_gates, queue
from runwatch_server.sql.prepared import Prepared, among, collect, having
from runwatch_server.sql.scans import AskedWindow, Index, Scan, Window, within
from runwatch_server.sql.session import Session

# Up to this many open gates are each looked behind. With more, the gated work itself is scanned.
_FEW_GATES = 4

_LEADING = ("status", "account_number")
_ALL = Index(queue, *_LEADING, "rank")
_BY_SCOPE = Index(queue, *_LEADING, *Scope._fields, "rank")
_BY_NAME = Index(queue, *_LEADING, *Scope._fields, "name", "rank")
_BY_KIND = Index(queue, *_LEADING, *Scope._fields, "kind", "rank")
_BY_GROUP = Index(queue, *_LEADING, *Scope._fields, "group_id", "rank")
_BY_GATE = Index(queue, *_LEADING, "gate", "rank")
_BY_GATE_AND_NAME = Index(queue, *_LEADING, "gate", "name", "rank")
_first_gates = select(*open_gates.c["head", "gate", "last"]).limit(_FEW_GATES + 1)
_ALL_GATES = Prepared(_first_gates.order_by(open_gates.c.head))
_GATES_OF_SCOPE = Prepared(
    _first_gates.where(*having(open_gates, *Scope._fields)).order_by(open_gates.c.head)
)
_listed = among(queue.c.seq, "seqs")
MAY_PASS = exists().where(open_gates.c.gate == queue.c.gate, open_gates.c.last >= queue.c.rank)
_AT_OPEN_GATES = Prepared(select(collect(queue.c.rank)).where(_listed, MAY_PASS))
_ENTRIES = Prepared(select(*queue.c["rank", "status", "due_at", "gate"]).where(_listed))


class Entry(NamedTuple):
    rank: int
    reserved: bool
    delayed: bool
    gate: Gate | None


def read_named(session: Session, selection: Selection) -> list[Entry]:
    """Returns the matching queued work of a selection that names ids, whatever its status."""
    named = filters.with_ids(session, selection)
    seqs = filters.matching(session, named, filters.lifelong(selection))
    rows = session.read(_ENTRIES, seqs=seqs) if seqs else []
    return [
        Entry(rank, status == RESERVED, due_at is not None, gate and Gate.parse(gate))
        for rank, status, due_at, gate in sorted(rows)
    ]


class OpenGates:
    """The first few open gates of some scopes, which are asked for when it is made."""

    def __init__(self, session: Session, scopes: list[Scope] | None) -> None:
        if scopes is None:
            self._answers = [session.ask(_ALL_GATES)]
        else:
            self._answers = [session.ask(_GATES_OF_SCOPE, **scope._asdict()) for scope in scopes]

    def read(self) -> list[tuple[int, str, int]]:
        return sorted(row for answer in self._answers for row in answer.rows)


class QueueWindow:
    """A scan of about `size` of an account's rows after a rank, whatever the backlog.

    It asks its first questions when it is made, so that they can be sent along with others.
    """

    def __init__(
        self,
        session: Session,
        selection: Selection,
        scopes: list[Scope] | None,
        gates: OpenGates,
        after: int,
        size: int,
        account_number: int = 0,
        *,
        every_scan: bool,
    ) -> None:
        self._session, self._selection, self._scopes = session, selection, scopes
        self._after, self._size, self._every_scan = after, size, every_scan
        self._gates, self._account_number = gates, account_number
        scans = _scans(selection, scopes, (READY, account_number))
        self._best_column = next(iter(scans))
        self._ready = self._ask([*scans.values()], after)

    def read(self, **limits: int) -> Window:
        """Returns the ranks that match. `limits` are further conditions of filters.py."""
        ranks, reach = self._ready.read()
        filter = filters.lifelong(self._selection) | limits
        if gates := self._gates.read():
            gated = self._read_gated(gates)
            reach = min((end for end in (reach, gated.reach) if end), default=None)
            ranks = sorted(r for r in ranks + gated.positions if reach is None or r <= reach)
        elif not self._every_scan and self._scopes is not None:
            # The one index that was scanned has settled these.
            for name in (*Scope._fields, self._best_column):
                filter.pop(name, None)
        if filter:
            passed = set(filters.matching(self._session, list(map(seq_of, ranks)), filter))
            ranks = [rank for rank in ranks if seq_of(rank) in passed]
        return Window(ranks, reach)

    def _ask(self, scans: list[Scan], after: int) -> AskedWindow:
        tried = scans if self._every_scan else scans[:1]
        return AskedWindow(self._session, tried, after, self._size)

    def _read_gated(self, gates: list[tuple[int, str, int]]) -> Window:
        leading = GATED, self._account_number
        scans = list(_scans(self._selection, self._scopes, leading).values())
        if len(gates) <= _FEW_GATES:
            prefixes = [(*leading, gate) for _, gate, _ in gates]
            behind = within(prefixes, _BY_GATE_AND_NAME, self._selection.names)
            scans.insert(bool(self._selection.group_id), (behind or [Scan(_BY_GATE, prefixes)])[0])
        # Nothing that waits before the first open gate's head can be taken.
        after = max(self._after, gates[0][0] - 1)
        ranks, reach = self._ask(scans, after).read()
        ends = {last for *_, last in gates}
        if len(gates) <= _FEW_GATES and reach is not None and reach >= max(ends):
            # All that waits further back is behind locks that are kept against it.
            reach = None
        all_may_pass = not self._every_scan and scans[0].index in (_BY_GATE, _BY_GATE_AND_NAME)
        if ranks and not (all_may_pass and ends == {LAST_RANK}):
            ranks = self._session.ask(_AT_OPEN_GATES, seqs=list(map(seq_of, ranks))).collected
        return Window(ranks, reach)


def _scans(
    selection: Selection, scopes: list[Scope] | None, leading: tuple[int, int]
) -> dict[str, Scan]:
    """The indexes that hold all of a selection, by the column that each settles, best first."""
    if scopes is None:
        return {"": Scan(_ALL, [leading])}
    prefixes = [(*leading, *scope) for scope in scopes]
    group = [selection.group_id] if selection.group_id else None
    choices = {
        "group_id": within(prefixes, _BY_GROUP, group),
        "name": within(prefixes, _BY_NAME, selection.names),
        "kind": within(prefixes, _BY_KIND, selection.kinds),
    }
    scans = {column: scan for column, found in choices.items() for scan in found}
    return scans or {"": Scan(_BY_SCOPE, prefixes)}
