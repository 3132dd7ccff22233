"""Finds the rows of usage that a period holds. part.py describes the indexes."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam, literal_column, select, tuple_

from runwatch_server.common.selection import Scope, Selection
from runwatch_server.common.times import EARLIEST
from runwatch_server.features.usage.part import RADII
from runwatch_server.features.usage.tables import usage
from runwatch_server.kernel.clock_steps import Span
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.tables import tallies
from runwatch_server.sql.prepared import Prepared, having
from runwatch_server.sql.session import Session

# One query adds up this many operations, whose points still fit into 64 bits.
WINDOW = 8192
_AT_ONCE = 500

_in_scope = having(usage, *Scope._fields)
_anchor, _radius, _seq = usage.c["anchor", "radius", "seq"]
_place = tuple_(_anchor, _seq)
_after = _place > tuple_(bindparam("after_anchor"), bindparam("after_seq"))
IN_WINDOW = (
    *_in_scope,
    _after,
    _place <= tuple_(bindparam("through_anchor"), bindparam("through_seq")),
)
_WINDOW_END = Prepared(
    select(_anchor, _seq)
    .where(*_in_scope, _after, _anchor < bindparam("end"))
    .order_by(_anchor, _seq)
    .offset(bindparam("skipped"))
    .limit(1)
)
# These orders, like those of scans, leave the planner only the one index. PostgreSQL would not
# end its scan at an upper bound on the anchor, so the caller stops at the first row past that.
_NEARBY = Prepared(
    select(_anchor, _seq, _radius)
    .where(*_in_scope, _radius != literal_column("0"))
    .where(tuple_(_radius, _anchor, _seq) > tuple_(*map(bindparam, ("radius", "first", "seq"))))
    .order_by(_radius, _anchor, _seq)
    .limit(bindparam("size"))
)


def marked(flag: ColumnElement[bool], *columns: ColumnElement[Any], size: int) -> Prepared:
    """A query for a scope's rows after a seq, by the partial index of those with this flag."""
    environment = usage.c.environment
    return Prepared(
        select(*columns)
        .where(*having(usage, "workspace"), environment <= bindparam("environment"))
        .where(tuple_(environment, _seq) > tuple_(bindparam("environment"), bindparam("seq")))
        # SQLite uses a partial index only if its condition is spelt the same.
        .where(literal_column(str(flag)))
        .order_by(environment, _seq)
        .limit(size)
    )


_OPEN_ENDED = marked(usage.c.open_ended, _anchor, _seq, size=_AT_ONCE)
_scope = tallies.c[Scope._fields]
_SCOPES = Prepared(
    select(*_scope)
    .where(*having(tallies, "group_id"))
    .where(tuple_(*_scope) > tuple_(*map(bindparam, Scope._fields)))
    .order_by(*_scope)
    .limit(_AT_ONCE)
)


def scopes_after(session: Session, selection: Selection, last: Scope) -> tuple[list[Scope], Scope]:
    """Returns some of a selection's scopes, and where to go on, which is `last` at the end."""
    if (named := filters.named_scopes(selection)) is not None:
        return named, last
    found = [Scope(*row) for row in session.read(_SCOPES, group_id="", **last._asdict())]
    workspaces, environments = selection.workspaces, selection.environments
    wanted = [
        scope
        for scope in found
        if (workspaces is None or scope.workspace in workspaces)
        and (environments is None or scope.environment in environments)
    ]
    return wanted, found[-1] if len(found) == _AT_ONCE else last


class Windows:
    """Cuts the rows that are anchored in a stretch of time into windows, for IN_WINDOW."""

    def __init__(self, scope: Scope, start: int, end: int) -> None:
        self.finished = False
        self._scope, self._end = scope, end
        self._reached: tuple[int, int] = (start, 0)

    def advance(self, session: Session) -> dict[str, Any]:
        anchor, seq = self._reached
        window = {**self._scope._asdict(), "after_anchor": anchor, "after_seq": seq}
        rows = session.read(_WINDOW_END, **window, end=self._end, skipped=WINDOW - 1)
        self.finished = not rows
        anchor, seq = self._reached = rows[0] if rows else (self._end, 0)
        return window | {"through_anchor": anchor, "through_seq": seq}


class Crossings:
    """Finds the rows that are anchored outside a period and may reach into it.

    A row's radius only grows, and one that stops being open-ended has a radius that covers it. So
    in the order in which the indexes are read here, no row can slip past between two slices.
    """

    def __init__(self, scope: Scope, spans: Sequence[Span], now: int) -> None:
        self._scope = scope._asdict()
        self._ranges: list[tuple[int, int]] = []
        for start, end, _ in spans:
            if self._ranges and self._ranges[-1][1] == start:
                start = self._ranges.pop()[0]
            self._ranges.append((start, end))
        self._seen: set[int] = set()
        # Each is a query that is still to be asked, with its parameters, and the last is next.
        self._todo = [*self._searches(now)][::-1]

    @property
    def finished(self) -> bool:
        return not self._todo

    def advance(self, session: Session) -> list[int]:
        """Returns some seqs, each of them only once."""
        seqs: list[int] = []
        for _ in range(2 * len(RADII) + 1):
            if self.finished or len(seqs) >= _AT_ONCE:
                break
            query, values = self._todo.pop()
            rows = session.read(query, **self._scope, **values)
            if query is _NEARBY:
                rows = [
                    row[:2] for row in rows if row[2] == values["radius"] and row[0] < values["end"]
                ]
            if len(rows) == values["size"]:
                following = {"first": rows[-1][0], "seq": rows[-1][1], "size": _AT_ONCE}
                self._todo.append((query, values | following))
            seqs += [seq for at, seq in rows if seq not in self._seen and not self._holds(at)]
            self._seen.update(seqs)
        return seqs

    def _searches(self, now: int) -> Iterator[tuple[Prepared, dict[str, int]]]:
        if any(start > EARLIEST or end <= now for start, end in self._ranges):
            yield _OPEN_ENDED, {"seq": 0, "size": _AT_ONCE}
        for radius, length in enumerate(RADII, 1):
            # There is usually no such row, so one is asked for before any more are.
            first_row = {"radius": radius, "seq": 0, "size": 1}
            for start, end in self._ranges:
                if start > EARLIEST:
                    yield _NEARBY, first_row | {"first": start - length, "end": start}
                if end <= now:
                    yield _NEARBY, first_row | {"first": end, "end": end + length}

    def _holds(self, at: int) -> bool:
        place = bisect_right(self._ranges, at, key=lambda range: range[0])
        return place > 0 and at < self._ranges[place - 1][1]
