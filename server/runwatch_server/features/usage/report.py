"""Adds up usage, exactly, a bounded slice at a time.

Most operations have all their cost on one day of the period, and SQL adds up their totals. The
others are taken item by item, and a machine's time is split at midnight.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from runwatch.shared.errors import too_much
from runwatch.shared.money import write_dollars, write_points
from runwatch.v1.usage_service_pb2 import GetOverviewResponse, UsageRow
from runwatch_server.common import bounds
from runwatch_server.common.formatting import kind_name, state_name
from runwatch_server.common.selection import Owner, Scope, Selection
from runwatch_server.common.times import DAY, LATEST, Now, assign
from runwatch_server.features.usage import index, queries
from runwatch_server.features.usage.calendar import Calendar, date_of
from runwatch_server.features.usage.part import COST_BITS, QUARTER
from runwatch_server.features.usage.tables import spending
from runwatch_server.kernel import clock_steps
from runwatch_server.kernel.clock_steps import Span
from runwatch_server.kernel.records.tallies import read_tally
from runwatch_server.kernel.store import PausingRead
from runwatch_server.lifecycle import cost
from runwatch_server.lifecycle.tally import Tally
from runwatch_server.sql.prepared import Prepared, having
from runwatch_server.sql.session import Session

TIME_WORDS = ("day", "month")
# These say something of an item, where the other words label a whole operation.
_ITEM_WORDS = (*TIME_WORDS, "spend_key")
_OPERATIONS_AT_ONCE = 500
_STEPS_A_SLICE = 4000
_QUERIES_A_SLICE = 8
OVERVIEW_DAYS = 32

_QUARTERS = Prepared(
    select(*spending.c["start", "fixed", "rate"]).where(
        *having(spending, *Scope._fields), spending.c.start >= bindparam("first")
    )
)

Keys = tuple[str, ...]


class Period(NamedTuple):
    """The stretch of wall time that a report covers, and the calendar of its days."""

    start: int
    end: int
    calendar: Calendar


class UsageReport(PausingRead):
    def __init__(
        self, selection: Selection, period: Period, words: Sequence[str], now: int
    ) -> None:
        # The cost, the points and the number of operations, by the values of the words.
        self.sums: defaultdict[Keys, list[int]] = defaultdict(lambda: [0, 0, 0])
        self.total = [0, 0, 0]
        self._selection, self._period, self._words, self._now = selection, period, words, now
        self._labels = [word for word in words if word not in _ITEM_WORDS]
        self._by_time = any(word in TIME_WORDS for word in words)
        self._queries = 0

    def row(self, keys: Keys | None) -> UsageRow:
        """Returns one row, or the total."""
        exact, points, operations = self.total if keys is None else self.sums[keys]
        return UsageRow(
            keys=dict(zip(self._words, keys or (), strict=False)),
            cost_usd=cost.rounded(exact),
            net_charged_points=write_points(points),
            operations=operations,
        )

    def _work(self) -> Iterator[None]:
        start, end, _ = self._period
        if not (spans := clock_steps.read_spans(self._session, start, end, self._now)):
            return
        self._spans = spans
        self._values = queries.parameters(self._selection, self._labels)
        kinds = tuple(word.partition(":")[0] for word in self._labels)
        self._statements = partial(queries.statements, frozenset(self._values), kinds)
        # The zone's offsets are worked out only since usage began. Backdated work goes by items.
        began = self._session.ask(queries.FIRST).scalar or self._now
        self._summed_from = LATEST if "spend_key" in self._words else began - 31 * DAY
        last, following = None, Scope("", "")
        while last != following:
            last = following
            scopes, following = index.scopes_after(self._session, self._selection, last)
            for scope in scopes:
                for span in spans:
                    yield from self._add_anchored(scope, span)
                crossings = index.Crossings(scope, spans, self._now)
                while not crossings.finished:
                    yield from self._add_rows(crossings.advance(self._session))
                    yield from self._count_query()
            yield from self._count_query()

    def _add_anchored(self, scope: Scope, span: Span) -> Iterator[None]:
        summed_from = max(self._summed_from, span.start, DAY + max(0, span.offset))
        values = self._values | {"summed_from": summed_from, "end": span.end}
        offsets = []
        if self._by_time:
            on_the_wall = min(summed_from, span.end) - span.offset, span.end - span.offset
            offsets = self._period.calendar.offsets(*on_the_wall)
        for place, (since, offset) in enumerate(offsets):
            values |= {f"from{place}": since + span.offset, f"offset{place}": offset - span.offset}
        sql = self._statements(len(offsets))
        windows = index.Windows(scope, span.start, span.end)
        while not windows.finished:
            window, counted = values | windows.advance(self._session), self.total[2]
            self._add_sums(self._session.read(sql.sums, **window))
            summed, others = self.total[2] - counted, []
            if summed < index.WINDOW:
                others = self._session.ask(sql.others, **window).collected
            yield from self._add_rows(sorted(others))
            yield from self._count_query(full=summed > _OPERATIONS_AT_ONCE or not windows.finished)

    def _add_rows(self, seqs: list[int]) -> Iterator[None]:
        hull = {"first": self._spans[0].start, "last": self._spans[-1].end}
        for first in range(0, len(seqs), _OPERATIONS_AT_ONCE):
            yield
            some = seqs[first : first + _OPERATIONS_AT_ONCE]
            rows = self._session.read(self._statements(0).labels, seqs=some, **self._values, **hull)
            yield from self._add_items({seq: labels for seq, *labels in rows})

    def _count_query(self, *, full: bool = False) -> Iterator[None]:
        """Ends a slice after one query that met many rows, or after several that met few."""
        self._queries += 1
        if full or self._queries >= _QUERIES_A_SLICE:
            self._queries = 0
            yield

    def _add_sums(self, rows: list[tuple[Any, ...]]) -> None:
        for *labels, day, count, high, middle, low, points in rows:
            exact = (((int(high) << COST_BITS) + int(middle)) << COST_BITS) + int(low)
            self._add(self._keys(labels, day, ""), exact, int(points), count)
            self.total[2] += count

    def _add_items(self, labels: dict[int, list[Any]]) -> Iterator[None]:
        seq = number = current = steps = 0
        counted: set[Keys] = set()
        while True:
            rows = self._session.read(queries.ITEMS, seqs=[*labels], seq=seq, number=number)
            for seq, number, at, until, spend_key, amount, points in rows:  # noqa: B007
                for day, length in self._pieces(at, until):
                    if seq != current:
                        current, counted = seq, set()
                        self.total[2] += 1
                    keys = self._keys(labels[seq], day, spend_key)
                    self._add(keys, int(amount) * length, points, keys not in counted)
                    counted.add(keys)
                    if (steps := steps + 1) % _STEPS_A_SLICE == 0:
                        yield
            if len(rows) < queries.ITEMS_AT_ONCE:
                return
            yield

    def _pieces(self, at: int, until: int | None) -> Iterator[tuple[int, int]]:
        """Yields the days on which an item counts, each with what to multiply its amount by."""
        calendar, spans = self._period.calendar, self._spans
        stop = max(at, self._now) if until == LATEST else until
        for place in range(bisect_right(spans, at, key=attrgetter("end")), len(spans)):
            start, end, offset = spans[place]
            if stop is None or stop == at:
                if start <= at:
                    yield calendar.day(at - offset) if self._by_time else 0, int(stop is None)
                return
            if start >= stop:
                return
            start, end = max(start, at), min(end, stop)
            if self._by_time:
                yield from calendar.split(start - offset, end - offset)
            else:
                yield 0, end - start

    def _keys(self, labels: Sequence[Any], day: int, spend_key: str) -> Keys:
        values: dict[str, Any] = dict(zip(self._labels, labels, strict=True), spend_key=spend_key)
        if "kind" in values:
            values["kind"] = kind_name(values["kind"])
        if self._by_time:
            date = values["day"] = date_of(day)
            values["month"] = date[:7]
        return tuple(map(values.__getitem__, self._words))

    def _add(self, keys: Keys, exact: int, points: int, operations: int) -> None:
        sums = self.sums[keys]
        sums[0] += exact
        sums[1] += points
        sums[2] += operations
        self.total[0] += exact
        self.total[1] += points
        if len(self.sums) > bounds.USAGE_ROWS:
            problem = f"makes over {bounds.USAGE_ROWS:,} rows; use fewer keys or a shorter period"
            raise too_much("group_by", problem)


def read_overview(session: Session, scope: Scope, since: int, now: Now) -> GetOverviewResponse:
    tally = read_tally(session, Owner("", *scope)) or Tally()
    first = min(since, now.wall) // QUARTER * QUARTER
    spans = clock_steps.read_spans(session, first, LATEST, now.stored)
    # A clock that was once far ahead must not make this read all history.
    spans = [span for span in spans if span.end > now.stored - 2 * OVERVIEW_DAYS * DAY]
    first = spans[0].start if spans else now.stored
    changes = session.read(_QUARTERS, **scope._asdict(), first=first)

    def cost_from(at: int) -> int:
        fixed, rate = (sum(int(row[place]) for row in changes if row[0] >= at) for place in (1, 2))
        # The machines that were up before then have been costing the rest of today's rate.
        return fixed + rate * now.stored + (tally.rate - rate) * (now.stored - at)

    # The end of one span is usually the start of the next, and the two then cancel out.
    starts = {span.start for span in spans}
    ends = {span.end for span in spans if span.end <= now.stored}
    exact = sum(map(cost_from, starts - ends)) - sum(map(cost_from, ends - starts))
    overview = GetOverviewResponse(
        counts={state_name(state): count for state, count in tally.counts.items()},
        cost_usd=cost.rounded(exact),
        cost_per_hour=write_dollars(tally.rate),
    )
    assign(overview.at, now.wall)
    return overview
