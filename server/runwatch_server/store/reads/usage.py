"""Adds up usage, exactly, a bounded slice at a time.

Most operations have all their cost on one day of the period, and SQL adds up their totals. The
others are taken item by item, and a machine's time is split at midnight.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from runwatch._errors import too_much
from runwatch._money import write_dollars, write_points
from runwatch.v1.usage_service_pb2 import GetOverviewResponse, UsageRow
from runwatch_server.common import bounds
from runwatch_server.common.calendar import Calendar, date_of
from runwatch_server.common.formatting import kind_name, state_name
from runwatch_server.common.selection import Scope, Selection, TallyKey
from runwatch_server.common.times import DAY, LATEST, assign
from runwatch_server.lifecycle import cost
from runwatch_server.lifecycle.tally import Tally
from runwatch_server.store.parts.tallies import read_tally
from runwatch_server.store.parts.usage import COST_BITS, QUARTER
from runwatch_server.store.prepared import Prepared, having
from runwatch_server.store.reads import filters, usage_queries
from runwatch_server.store.session import Session
from runwatch_server.store.tables import spending

TIME_WORDS = ("day", "month")
# These say something of an item, where the other words label a whole operation.
_ITEM_WORDS = (*TIME_WORDS, "spend_key")
_OPERATIONS_AT_ONCE = 500
_STEPS_A_SLICE = 4000

_QUARTERS = Prepared(
    select(spending.c.fixed, spending.c.rate).where(
        *having(spending, *Scope._fields), spending.c.quarter >= bindparam("first")
    )
)

Keys = tuple[str, ...]


class Period(NamedTuple):
    start: int
    end: int
    calendar: Calendar


class UsageReport:
    """A sliced read. Its work is a generator, which pauses wherever a slice should end."""

    _session: Session

    def __init__(
        self, selection: Selection, period: Period, words: Sequence[str], now: int
    ) -> None:
        # The cost, the points and the number of operations, by the values of the words.
        self.sums: defaultdict[Keys, list[int]] = defaultdict(lambda: [0, 0, 0])
        self.total = [0, 0, 0]
        self._selection, self._period, self._words, self._now = selection, period, words, now
        self._labels = [word for word in words if word not in _ITEM_WORDS]
        self._by_time = any(word in TIME_WORDS for word in words)
        self._work = self._add_up()

    def step(self, session: Session) -> bool:
        self._session = session
        return next(self._work, True) is True

    def row(self, keys: Keys | None) -> UsageRow:
        """Returns one row, or the total."""
        exact, points, operations = self.total if keys is None else self.sums[keys]
        return UsageRow(
            keys=dict(zip(self._words, keys or (), strict=False)),
            cost_usd=cost.rounded(exact),
            net_charged_points=write_points(points),
            operations=operations,
        )

    def _add_up(self) -> Generator[None, None, None]:
        start, end, calendar = self._period
        scopes = filters.read_scopes(self._session, self._selection)
        values = usage_queries.parameters(self._selection, self._labels)
        shape = frozenset(values), tuple(word.partition(":")[0] for word in self._labels)
        # The zone's offsets are worked out only since usage began. Backdated work goes by items.
        began = self._session.ask(usage_queries.FIRST).scalar or end
        summed_from = LATEST if "spend_key" in self._words else max(start, began - 31 * DAY, DAY)
        offsets = []
        if self._by_time:
            offsets = calendar.offsets(min(summed_from, end), end)
        for place, (since, offset) in enumerate(offsets):
            values |= {f"from{place}": since, f"offset{place}": offset}
        values |= {"start": start, "end": end, "summed_from": summed_from}
        sql = usage_queries.statements(*shape, len(offsets), scopes is not None)
        for lane in usage_queries.lanes(scopes):
            after = 0
            while after < usage_queries.LAST_SEQ:
                reach = self._session.ask(sql.reach, after=after, **lane).scalar
                window = {
                    **values,
                    **lane,
                    "after": after,
                    "reach": reach or usage_queries.LAST_SEQ,
                }
                counted, after = self.total[2], window["reach"]
                self._add_sums(self._session.read(sql.sums, **window))
                seqs = []
                if self.total[2] - counted < usage_queries.WINDOW:
                    seqs = sorted(self._session.ask(sql.others, **window).collected)
                for first in range(0, len(seqs), _OPERATIONS_AT_ONCE):
                    yield
                    some = seqs[first : first + _OPERATIONS_AT_ONCE]
                    labels = self._session.read(sql.labels, seqs=some, **values)
                    yield from self._add_items({seq: found for seq, *found in labels})
                if reach:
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
            rows = self._session.read(usage_queries.ITEMS, seqs=[*labels], seq=seq, number=number)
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
            if len(rows) < usage_queries.ITEMS_AT_ONCE:
                return
            yield

    def _pieces(self, at: int, until: int | None) -> Iterator[tuple[int, int]]:
        """Yields the days on which an item counts, each with what to multiply its amount by."""
        start, end, calendar = self._period
        stop = max(at, self._now) if until == LATEST else until
        if stop is None or stop == at:
            if start <= at < end:
                yield calendar.day(at) if self._by_time else 0, int(stop is None)
            return
        start, stop = max(start, at), min(end, stop)
        if self._by_time:
            yield from calendar.split(start, stop)
        elif start < stop:
            yield 0, stop - start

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


def read_overview(session: Session, scope: Scope, since: int, now: int) -> GetOverviewResponse:
    tally = read_tally(session, TallyKey("", *scope)) or Tally()
    first = min(since, now) // QUARTER
    changes = session.read(_QUARTERS, **scope._asdict(), first=first)
    fixed, rate = (sum(int(change[place]) for change in changes) for place in (0, 1))
    # The machines that were up before `since` have been costing the rest of today's rate.
    exact = fixed + rate * now + (tally.rate - rate) * (now - first * QUARTER)
    overview = GetOverviewResponse(
        counts={state_name(state): count for state, count in tally.counts.items()},
        cost_usd=cost.rounded(exact),
        cost_per_hour=write_dollars(tally.rate),
    )
    assign(overview.at, now)
    return overview
