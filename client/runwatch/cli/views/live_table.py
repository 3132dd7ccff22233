"""The live table of `watch`, `wait` and `demo`.

An event costs one dictionary update. A frame draws only the rows that fit on the screen.
"""

import copy
import heapq
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from runwatch._frontend import formatting
from runwatch.cli.views import terminal
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT, Event
from runwatch.v1.status_service_pb2 import Group

_URGENCY = {"awaiting_approval": 0, "running": 1, "starting": 2}
_ENDINGS_KEPT = 200


@dataclass(slots=True)
class _Row:
    operation: pb.Operation
    state: str
    created: float
    rank: tuple[int, float]
    points: Decimal
    # This is the cost at `priced_at`. It grows by `rate` an hour with no further event. That time
    # is monotonic, so that a step of the wall clock adds nothing.
    usd: Decimal
    rate: Decimal
    priced_at: float
    # Only a read tells of a silence or of missing workers, so an event leaves this empty.
    warning: str = ""

    @classmethod
    def of(cls, event: Event) -> "_Row":
        # A message that is part of a response would keep the whole response in memory.
        operation = copy.deepcopy(event.operation)
        state, created = formatting.state(operation), formatting.epoch(operation.created_at)
        age = max(0, time.time() - formatting.epoch(operation.updated_at))
        return cls(
            operation,
            state,
            created,
            rank=(_URGENCY.get(state, len(_URGENCY)), created),
            points=Decimal(operation.generation.settlement.net_charged_points or 0),
            usd=formatting.whole_cost(operation),
            rate=formatting.hourly_rate(operation),
            priced_at=time.monotonic() - (0 if event.cause == CAUSE_SNAPSHOT else age),
        )

    def usd_at(self, now: float) -> Decimal:
        if not self.rate:
            return self.usd
        return self.usd + self.rate * Decimal(max(0, now - self.priced_at)) / 3600


class LiveTable:
    """The latest state of each watched operation, which Rich draws five times a second."""

    def __init__(self, *, states: list[str] | None = None, scopes: bool = False) -> None:
        self._states, self._scopes = states, scopes
        self._lock = threading.Lock()
        self._group = Group()
        self._on_screen: list[_Row] = []
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self._unfinished: dict[tuple[str, str], _Row] = {}
            # These are the latest endings, in the order in which they came.
            self._endings: dict[tuple[str, str], _Row] = {}
            # The totals count each ending from this revision on, and those of the snapshot.
            self._first_revision = 0
            # This is what the totals count for an ending of the snapshot, or one with late spend.
            self._counted_usd: dict[tuple[str, str], Decimal] = {}
            self._ended: Counter[str] = Counter()
            self._ended_usd = self._ended_points = Decimal(0)

    @contextmanager
    def shown(self, console: Console, *, transient: bool = False) -> Iterator[None]:
        live = Live(
            self, console=console, refresh_per_second=5, transient=transient, redirect_stdout=False
        )
        # `with` would draw the first frame itself, and a Ctrl-C then leave the cursor hidden.
        try:
            live.start()
            yield
        finally:
            live.stop()

    def add(self, event: Event) -> None:
        operation, is_snapshot = event.operation, event.cause == CAUSE_SNAPSHOT
        key = (formatting.scope(operation), operation.id)
        with self._lock:
            self._unfinished.pop(key, None)
            if not (is_snapshot or self._first_revision):
                self._first_revision = event.revision
            if event.purged:
                return
            row = _Row.of(event)
            if self._states and row.state not in self._states:
                return
            if not operation.done:
                self._unfinished[key] = row
            elif not is_snapshot and 0 < operation.ended_revision < event.revision:
                self._update_ending(key, row)
            else:
                self._add_ending(key, row, is_snapshot)

    def _add_ending(self, key: tuple[str, str], row: _Row, is_snapshot: bool) -> None:
        self._endings[key] = row
        if len(self._endings) > _ENDINGS_KEPT:
            del self._endings[next(iter(self._endings))]
        self._ended[row.state] += 1
        self._ended_usd += row.usd
        self._ended_points += row.points
        if is_snapshot or row.operation.late_spend_usd:
            self._counted_usd[key] = row.usd

    def _update_ending(self, key: tuple[str, str], row: _Row) -> None:
        """Follows late spend and the end of a winding down, if the ending has been counted."""
        operation = row.operation
        if key in self._endings:
            self._endings[key] = row
        counted = key in self._counted_usd or operation.ended_revision >= self._first_revision
        if counted and operation.late_spend_usd:
            self._ended_usd += row.usd - self._counted_usd.get(key, Decimal(operation.cost_usd))
            self._counted_usd[key] = row.usd

    def show_limits(self, group: Group) -> None:
        self._group = group

    def on_screen(self) -> list[pb.Operation]:
        return [row.operation for row in self._on_screen]

    def refresh(self, operation: pb.Operation, warning: str) -> None:
        """Takes what changes without an event from a read, unless an event came between."""
        key = (formatting.scope(operation), operation.id)
        with self._lock:
            row = self._unfinished.get(key) or self._endings.get(key)
            if row and row.operation.revision == operation.revision:
                row.operation, row.warning = operation, warning

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        now = time.monotonic()
        with self._lock:
            unfinished, endings = list(self._unfinished.values()), list(self._endings.values())
            counts, usd, points = self._ended.copy(), self._ended_usd, self._ended_points
        counts.update(row.state for row in unfinished)
        limits = _limits(self._group)
        if not counts:
            yield Text("Nothing to show yet. Work appears here as it is created.", "dim")
            yield from limits
            return
        usd += sum(row.usd_at(now) for row in unfinished)
        points += sum(row.points for row in unfinished)
        rate = Decimal(sum(row.rate for row in unfinished))
        footer = [
            *terminal.counts(counts).wrap(console, options.max_width),
            _cost(usd, rate, points),
            *limits,
        ]

        rows = _choose(unfinished, endings, max(1, console.height - len(footer) - 3))
        self._on_screen = rows
        hidden = counts.total() - len(rows)
        cells = (self._cells(row, now, options) for row in rows)
        table = terminal.columns([self._headings(bool(rate), options), *cells], right=(4, 5, 6))
        for line in (*table, Text(f"and {hidden:,} more" if hidden else "", "dim"), *footer):
            line.truncate(options.max_width, overflow="ellipsis")
            yield line

    def _headings(self, has_rates: bool, options: ConsoleOptions) -> list[Text]:
        wide = options.max_width >= terminal.WIDE
        scope, rate = "SCOPE" * self._scopes, "RATE" * (has_rates and wide)
        names = (scope, "ID", "NAME", "STATE", "COST", rate, "TIME" * wide, "PROGRESS")
        return [Text(name, "dim") for name in names]

    def _cells(self, row: _Row, now: float, options: ConsoleOptions) -> list[Text]:
        operation, wide = row.operation, options.max_width >= terminal.WIDE
        until = formatting.epoch(operation.ended_at) if operation.done else time.time()
        until -= formatting.clock_steps(*operation.attempts)
        return [
            terminal.text(formatting.scope(operation) * self._scopes),
            terminal.clipped(operation.id, options.max_width // 2),
            terminal.clipped(operation.name or "-", options.max_width // 6),
            terminal.state(row.state, short=not wide),
            Text(formatting.short_cost(operation, row.usd_at(now))),
            Text(_rate(row) * wide),
            Text(formatting.length(until - row.created) * wide),
            _status(row, options),
        ]


def _choose(unfinished: list[_Row], endings: list[_Row], room: int) -> list[_Row]:
    """Picks the most urgent rows and the latest endings, ordered by creation so they stay put."""
    ended = min(len(endings), max(room // 4, room - len(unfinished)))
    rows = heapq.nsmallest(room - ended, unfinished, key=lambda row: row.rank)
    rows += endings[len(endings) - ended :]
    return sorted(rows, key=lambda row: (row.created, row.operation.id))


def _rate(row: _Row) -> str:
    return f"{formatting.dollars(row.rate)}/h" if row.rate else ""


def _status(row: _Row, options: ConsoleOptions) -> Text:
    # A narrow screen has no room for a column of rates.
    rate = _rate(row) * (options.max_width < terminal.WIDE)
    told = terminal.text(formatting.join(formatting.summary(row.operation), rate))
    if row.warning:
        return Text(", ").join(filter(None, (terminal.text(row.warning, "yellow"), told)))
    current, total = formatting.steps(row.operation)
    is_held_up = formatting.reason(row.operation) and not formatting.has_progress(row.operation)
    if not total or row.operation.done or is_held_up:
        return told
    width = options.max_width // 8
    filled = width * min(current, total) // total
    full, empty = "#-" if options.ascii_only else "━─"
    colour = terminal.COLOURS.get(row.state, "")
    return Text.assemble((full * filled, colour), (empty * (width - filled), "dim"), " ", told)


def _cost(usd: Decimal, rate: Decimal, points: Decimal) -> Text:
    charged = f" and {formatting.points(points)}" if points else ""
    rising = f", rising by {formatting.dollars(rate)} an hour" if rate else ""
    return Text.assemble("Cost ", (formatting.rounded_dollars(usd) + charged, "bold"), rising)


def _limits(group: Group) -> list[Text]:
    deleted = formatting.tally(group.deleted)
    facts = formatting.group_limits(group) | {"Deleted": deleted}
    return [Text(f"{name} {fact}") for name, fact in facts.items() if fact]
