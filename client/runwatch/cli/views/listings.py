"""Operations and events, one to a line."""

import json
from collections.abc import Iterable
from itertools import islice

from rich.text import Text

from runwatch._frontend import formatting, silence
from runwatch._models import operation as models
from runwatch.cli.views import spreadsheet, terminal
from runwatch.cli.views.changes import ChangeDescriber
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Operation

_EXPORTED = (
    "id",
    "kind",
    "name",
    "state",
    "group_id",
    "account",
    "created_at",
    "started_at",
    "ended_at",
    "attempt",
    "cost_usd",
    "adjustment_usd",
)


def show_operations(
    operations: Iterable[Operation], *, scopes: bool, by_ending: bool = False
) -> None:
    width = terminal.width()
    wide = width >= terminal.WIDE
    age, since = ("ENDED", "ended_at") if by_ending else ("AGE", "created_at")
    headings = ["SCOPE" * scopes, "ID", "KIND" * wide, "NAME", "STATE", "COST", age, "DETAIL"]
    rows = (
        [
            terminal.text(formatting.scope(operation) * scopes),
            terminal.clipped(operation.id, width // 2),
            Text(formatting.kind(operation) * wide),
            terminal.clipped(operation.name or "-", width // 6),
            terminal.state(formatting.state(operation), short=not wide),
            Text(formatting.short_cost(operation)),
            Text(formatting.age(getattr(operation, since)).removesuffix(" ago")),
            terminal.text(
                formatting.join(silence.warning(operation), formatting.summary(operation))
            ),
        ]
        for operation in operations
    )
    terminal.show_table(headings, rows, "no operation matches", right=(5, 6), cut=True)


def export_operations(operations: Iterable[models.Operation]) -> None:
    more = ("net_charged_points", "refunded_later_points", "failure_code", "tags")
    headings = [*_EXPORTED, *more, "workspace", "environment", "late_spend_usd"]
    spreadsheet.show([*headings, "parent_id", "root_id"], map(_cells, operations))


def _cells(operation: models.Operation) -> list[spreadsheet.Cell]:
    settlement = operation.generation.settlement if operation.generation else None
    return [
        *(getattr(operation, name) for name in _EXPORTED),
        settlement.net_charged_points if settlement else None,
        settlement.refunded_later_points if settlement else None,
        operation.failure.code if operation.failure else None,
        json.dumps(dict(operation.tags), ensure_ascii=False) if operation.tags else None,
        operation.scope.workspace,
        operation.scope.environment,
        operation.late_spend_usd,
        operation.parent_id,
        operation.root_id,
    ]


def show_history(events: Iterable[models.Event]) -> None:
    changes, narrow = ChangeDescriber(), terminal.width() < terminal.WIDE
    rows = (_event_row(event.proto, changes, narrow) for event in events)
    while page := list(islice(rows, terminal.PAGE)):
        terminal.show(terminal.columns(page, right=(4,)))


def _event_row(event: Event, changes: ChangeDescriber, narrow: bool) -> list[Text]:
    operation = event.operation
    when = formatting.local_time(operation.updated_at)
    return [
        Text(when[5:19].replace("T", " ") if narrow else when, "dim"),
        Text(formatting.cause(event)),
        terminal.text(formatting.person(event.actor, event.on_behalf_of)),
        terminal.state(formatting.state(operation), short=narrow),
        Text(formatting.short_cost(operation)),
        terminal.text(changes.describe(event)),
    ]


def event_line(event: Event, changes: ChangeDescriber, *, scopes: bool) -> str:
    when = formatting.local_time(event.operation.updated_at)
    # A tombstone has lost its times.
    when = "-".ljust(len(when)) if event.purged else when
    line = _line(event.operation, changes.describe(event), scopes)
    return f"{when}  {formatting.cause(event):8}  {line}"


def operation_line(operation: Operation, *, scopes: bool) -> str:
    return _line(operation, formatting.summary(operation), scopes)


def _line(operation: Operation, detail: str, scopes: bool) -> str:
    id = f"{formatting.scope(operation)}/{operation.id}" if scopes else operation.id
    state, cost = formatting.state(operation), formatting.cost(operation)
    facts = (f"{id:8}", f"{state:9}", f"{cost:9}", operation.name, detail)
    return "  ".join(filter(None, facts)).rstrip()
