"""What Compare can order by, and each row's value for that."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self, TypeVar

from google.protobuf.struct_pb2 import Value

from runwatch.shared import elapsed
from runwatch.shared.errors import invalid
from runwatch.shared.money import read_dollars, read_points
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.output_service_pb2 import Comparison, MetricSummary
from runwatch_server.common import bounds
from runwatch_server.rpc.validation import fields

T = TypeVar("T")
SortValue = float | tuple[int, int] | str | None

STATISTICS = ("last", "min", "max")
_NAMED = (*STATISTICS, "result", "input", "tag")
_PLAIN = ("", "result", "input", "cost", "duration", "state", "id")
_CHOICES = (
    "last:NAME, min:NAME, max:NAME, result:KEY, input:KEY, tag:KEY, cost, duration, state or id"
)


class Order(NamedTuple):
    source: str
    # The name of a metric, or a key.
    name: str
    descending: bool

    @classmethod
    def parse(cls, order_by: str, descending: bool) -> Self:
        source, _, name = order_by.partition(":")
        source, name = source.strip().lower(), fields.label(name, "order_by")
        if source not in (_NAMED if name.strip() else _PLAIN):
            raise invalid("order_by", f"is {order_by[:100]!r}; it must be {_CHOICES}")
        return cls(source, name, descending)

    def value_of(self, row: Comparison, wall: int) -> SortValue:
        if self.source in STATISTICS and self.name in row.metrics:
            return self.value_of_metric(row.metrics[self.name])
        return self.value_of_operation(row.operation, wall)

    def value_of_metric(self, summary: MetricSummary) -> SortValue:
        return _sortable(getattr(summary, self.source))

    def value_of_operation(self, operation: Operation, wall: int) -> SortValue:
        match self.source:
            case "result" | "input":
                return _scalar_at(getattr(operation, self.source), self.name)
            case "cost":
                return _cost(operation)
            case "tag" if self.name in operation.tags:
                return _sortable(operation.tags[self.name])
            case "duration" if operation.attempts:
                return elapsed.running(operation, wall)
            case "state":
                return operation.state
            case "id":
                return operation.id
        return None

    def sorted(self, valued: Iterable[tuple[T, SortValue]]) -> list[T]:
        """Equal values keep their order."""
        numbers, texts, others = [], [], []
        for item, value in valued:
            if value is None:
                others.append(item)
            elif isinstance(value, str):
                texts.append((value, item))
            else:
                numbers.append((value, item))
        for kind in (numbers, texts):
            kind.sort(key=lambda pair: pair[0], reverse=self.descending)
        return [item for _, item in numbers + texts] + others


def _cost(operation: Operation) -> tuple[int, int]:
    """The dollars and the points of an operation and all below it."""
    if operation.HasField("tree"):
        return read_dollars(operation.tree.cost_usd), read_points(operation.tree.net_charged_points)
    dollars = read_dollars(operation.cost_usd) + read_dollars(operation.late_spend_usd)
    return dollars, read_points(operation.generation.settlement.net_charged_points)


def _sortable(value: float | str) -> SortValue:
    """Tags, and in JSON a Decimal, NaN or an infinity, are numbers that are stored as text."""
    try:
        number = float(value)
    except ValueError:
        return value
    return None if math.isnan(number) else number


def _scalar_at(value: Value, key: str) -> SortValue:
    if key:
        # A name may itself hold dots, so the longest one that the object has is followed.
        name, members = key, value.struct_value.fields
        while name and name not in members:
            name = name.rpartition(".")[0]
        return _scalar_at(members[name], key[len(name) + 1 :]) if name else None
    match value.WhichOneof("kind"):
        case "number_value":
            return _sortable(value.number_value)
        case "bool_value":
            return value.bool_value
        case "string_value":
            return _sortable(value.string_value[: bounds.LABEL_LENGTH])
    return None
