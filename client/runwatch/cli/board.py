"""The live table of `watch`, `wait` and `demo`.

An event costs one dictionary update. A frame draws only the rows that fit on the screen.
"""

import heapq
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from runwatch.cli import screen, words
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT, Event

_URGENCY = {"awaiting_approval": 0, "running": 1, "starting": 2}
_ENDINGS_KEPT = 200


@dataclass(slots=True)
class _Row:
    operation: pb.Operation
    state: str
    created: float
    rank: tuple[int, float]
    points: Decimal
    # The cost at `priced_at`. It grows by `rate` an hour with no further event.
    usd: Decimal
    rate: Decimal
    priced_at: float

    @classmethod
    def of(cls, event: Event) -> "_Row":
        # A message that is part of a response would keep the whole response in memory.
        operation = pb.Operation()
        operation.CopyFrom(event.operation)
        state, created = words.state(operation), words.epoch(operation.created_at)
        fresh = event.cause == CAUSE_SNAPSHOT
        return cls(
            operation,
            state,
            created,
            rank=(_URGENCY.get(state, len(_URGENCY)), created),
            points=Decimal(operation.generation.settlement.net_charged_points or 0),
            usd=Decimal(operation.cost_usd),
            rate=words.hourly_rate(operation),
            priced_at=time.time() if fresh else words.epoch(operation.updated_at),
        )

    def usd_at(self, now: float) -> Decimal:
        if not self.rate:
            return self.usd
        return self.usd + self.rate * Decimal(max(0, now - self.priced_at)) / 3600


class Board:
    def __init__(self, *, states: list[str] | None = None, scopes: bool = False) -> None:
        self._states, self._scopes = states, scopes
        self._lock = threading.Lock()
        self._unfinished: dict[tuple[str, str], _Row] = {}
        self._endings: deque[_Row] = deque(maxlen=_ENDINGS_KEPT)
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
        operation = event.operation
        if event.cause != CAUSE_SNAPSHOT and 0 < operation.ended_revision < event.revision:
            return  # A link was renewed; the ending has been counted.
        key, row = (words.scope(operation), operation.id), _Row.of(event)
        with self._lock:
            self._unfinished.pop(key, None)
            if self._states and row.state not in self._states:
                return
            if operation.done:
                self._endings.append(row)
                self._ended[row.state] += 1
                self._ended_usd += row.usd
                self._ended_points += row.points
            else:
                self._unfinished[key] = row

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        now = time.time()
        with self._lock:
            unfinished, endings = list(self._unfinished.values()), list(self._endings)
            counts, usd, points = self._ended.copy(), self._ended_usd, self._ended_points
        counts.update(row.state for row in unfinished)
        if not counts:
            yield Text("Nothing to show yet. Work appears here as it is created.", "dim")
            return
        usd += sum(row.usd_at(now) for row in unfinished)
        points += sum(row.points for row in unfinished)
        rate = Decimal(sum(row.rate for row in unfinished))
        footer = [*screen.counts(counts).wrap(console, options.max_width), _cost(usd, rate, points)]

        rows = _choose(unfinished, endings, max(1, console.height - len(footer) - 3))
        hidden = counts.total() - len(rows)
        table = screen.columns(
            [_headings(self._scopes, options), *(self._cells(row, now, options) for row in rows)],
            right=(4, 5),
        )
        for line in (*table, Text(f"and {hidden:,} more" if hidden else "", "dim"), *footer):
            line.truncate(options.max_width, overflow="ellipsis")
            yield line

    def _cells(self, row: _Row, now: float, options: ConsoleOptions) -> list[Text]:
        operation, wide = row.operation, options.max_width >= screen.WIDE
        until = words.epoch(operation.ended_at) if operation.done else now
        return [
            screen.text(words.scope(operation) * self._scopes),
            screen.clipped(operation.id, options.max_width // 2),
            screen.clipped(operation.name or "-", options.max_width // 6),
            screen.state(row.state) if wide else screen.short_state(row.state),
            Text(words.short_cost(operation, row.usd_at(now))),
            Text(words.length(until - row.created) * wide),
            _status(row, options),
        ]


def _headings(scopes: bool, options: ConsoleOptions) -> list[Text]:
    wide = options.max_width >= screen.WIDE
    names = ("SCOPE" * scopes, "ID", "NAME", "STATE", "COST", "TIME" * wide, "PROGRESS")
    return [Text(name, "dim") for name in names]


def _choose(unfinished: list[_Row], endings: list[_Row], room: int) -> list[_Row]:
    """The most urgent and the latest endings, in order of creation so that rows stay put."""
    ended = min(len(endings), max(room // 4, room - len(unfinished)))
    rows = heapq.nsmallest(room - ended, unfinished, key=lambda row: row.rank)
    rows += endings[len(endings) - ended :]
    return sorted(rows, key=lambda row: (row.created, row.operation.id))


def _status(row: _Row, options: ConsoleOptions) -> Text:
    told = screen.text(words.summary(row.operation))
    current, total = words.steps(row.operation)
    if not total or row.operation.done or words.reason(row.operation):
        return told
    width = options.max_width // 8
    filled = width * min(current, total) // total
    full, empty = "#-" if options.ascii_only else "━─"
    colour = screen.COLOURS.get(row.state, "")
    return Text.assemble((full * filled, colour), (empty * (width - filled), "dim"), " ", told)


def _cost(usd: Decimal, rate: Decimal, points: Decimal) -> Text:
    spent = words.rounded_dollars(usd) + (f" and {words.points(points)}" if points else "")
    rising = f", rising by {words.dollars(rate)} an hour" if rate else ""
    return Text.assemble("Cost ", (spent, "bold"), rising)
