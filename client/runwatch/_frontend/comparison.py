"""The table of a comparison: which columns tell the members apart, and each member's values."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from runwatch._calls import compare
from runwatch._transport import rpc
from runwatch._transport.caller import Caller
from runwatch.shared import elapsed
from runwatch.shared.errors import invalid
from runwatch.shared.proto_json import from_json
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.output_service_pb2 import CompareRequest, Comparison

STATISTICS = ("last", "min", "max")
_LABELS = ("input", "name", "tag")
_MOST_NAMED = 20


class Column(NamedTuple):
    """A column, which is spelt as an order is: `min:loss`, `input:optimizer.lr` or `cost`."""

    source: str
    name: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        source, _, name = text.partition(":")
        return cls(source.strip().lower(), name)

    def __str__(self) -> str:
        return f"{self.source}:{self.name}" if self.name else self.source


class Row(NamedTuple):
    message: Comparison
    values: dict[Column, Any]


@dataclass
class Table:
    order: Column
    # These are the rows to show, while the columns cover all that were read.
    rows: list[Row] = field(default_factory=list)
    total: int = 0
    _columns: set[Column] = field(default_factory=set)
    _differing: set[Column] = field(default_factory=set)

    @property
    def labels(self) -> list[Column]:
        """The inputs that differ between members, then the name and the tags if those do."""
        return sorted(self._differing | ({self.order} if self.order.source in _LABELS else set()))

    @property
    def measures(self) -> list[Column]:
        """The metric or result by which the rows are ordered, then each other metric's last."""
        source, name = self.order
        first = [self.order] if source in (*STATISTICS, "result") else []
        lasts = {column for column in self._columns if column.source == "last"}
        return first + sorted(lasts - ({Column("last", name)} if source in STATISTICS else set()))

    def _add(self, message: Comparison, most: int | None) -> None:
        labels = _labels(message.operation)
        values = labels | _measures(message, self.order)
        if self.rows:
            # As JSON, true differs from 1.
            first = self.rows[0].values
            self._differing.update(
                column
                for column in (first.keys() | labels.keys()) - self._differing
                if column.source in _LABELS
                and json.dumps(first.get(column)) != json.dumps(labels.get(column))
            )
        self._columns.update(values)
        if most is None or len(self.rows) < most:
            self.rows.append(Row(message, values))

    def _require_order(self) -> None:
        """Refuses an order for which no member has a value, since the first would seem the best."""
        source, name = self.order
        if source in (*STATISTICS, *_LABELS, "result") and self.order not in self._columns:
            # Like the server, it takes spaces around a name for a slip unless a member has them.
            self.order = Column(source, name.strip())
            if self.rows and self.order not in self._columns:
                what = "metric" if source in STATISTICS else source
                others = sorted(str(one) for one in self._columns if one.source == source)
                known = f"they have {some(others)}" if others else f"none has any {what} so far"
                raise invalid("order_by", f"is {str(self.order)!r}, which no member has; {known}")


async def read(caller: Caller, request: CompareRequest, most: int | None) -> Table:
    """Takes the columns from the first `most` rows, or from the whole first answer if it has more.

    The best few often share an input, which is worth showing where those behind them differ.
    """
    first = await caller.call(rpc.COMPARE, request)
    if most is not None:
        # It takes two rows to see a difference.
        del first.remaining_ids[max(0, max(most, 2) - len(first.rows)) :]
    table = Table(Column.parse(request.order_by), total=first.total)
    async for message in compare.rows(caller, request, first):
        table._add(message, most)
    table._require_order()
    return table


def some(names: Collection[str]) -> str:
    """Lists names for a message, which must stay short however many there are."""
    first = [f"{name:.100}" for name in list(names)[:_MOST_NAMED]]
    more = len(names) - len(first)
    return ", ".join(first) + (f" and {more:,} more" if more else "")


def duration(operation: Operation) -> float | None:
    """Returns the seconds by which the server orders, which are those that the work has run."""
    return elapsed.running(operation, time.time_ns() // 1000) / 1e6 if operation.attempts else None


def _labels(operation: Operation) -> dict[Column, Any]:
    """`exec` stores no arguments, so its jobs may differ only in their names or tags."""
    return {
        **{
            Column("input", key): value for key, value in compare.leaves(from_json(operation.input))
        },
        Column("name"): operation.name,
        **{Column("tag", key): value for key, value in operation.tags.items()},
    }


def _measures(message: Comparison, order: Column) -> dict[Column, Any]:
    result = from_json(message.operation.result) if order.source == "result" else None
    return {Column("result", key): value for key, value in compare.leaves(result)} | {
        Column(statistic, name): getattr(summary, statistic)
        for name, summary in message.metrics.items()
        for statistic in {"last", order.source}.intersection(STATISTICS)
    }
