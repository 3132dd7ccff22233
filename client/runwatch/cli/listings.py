"""Operations and events, one to a line."""

import sys
from collections.abc import Iterable, Sequence
from itertools import islice

from rich.text import Text

from runwatch.cli import screen, words
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Operation

# Columns are aligned a page at a time, so that a list of any length needs little memory.
_PAGE = 1000
_WIDE = 100


def show_operations(operations: Iterable[Operation], *, scopes: bool) -> None:
    width = screen.console().width if sys.stdout.isatty() else sys.maxsize
    wide = width >= _WIDE
    headings = ["SCOPE" * scopes, "ID", "KIND" * wide, "NAME", "STATE", "COST", "AGE", "DETAIL"]
    rows = (_row(operation, scopes, width) for operation in operations)
    top = [[Text(heading, "dim") for heading in headings]]
    while page := list(islice(rows, _PAGE)):
        screen.show(screen.columns(top + page, right=(5, 6)), cut=True)
        top = []


def _row(operation: Operation, scopes: bool, width: int) -> list[Text]:
    name, state = screen.text(operation.name or "-"), screen.state(words.state(operation))
    name.truncate(width // 6, overflow="ellipsis")
    return [
        screen.text(words.scope(operation) * scopes),
        screen.text(operation.id),
        Text(words.kind(operation) * (width >= _WIDE)),
        name,
        state if width >= _WIDE else screen.short_state(words.state(operation)),
        Text(words.short_cost(operation)),
        Text(words.age(operation.created_at).removesuffix(" ago")),
        screen.text(words.summary(operation)),
    ]


def show_history(events: Sequence[Event]) -> None:
    rows = [
        [
            Text(words.local_time(event.operation.updated_at), "dim"),
            Text(words.cause(event)),
            screen.text(event.actor),
            screen.state(words.state(event.operation)),
            Text(words.short_cost(event.operation)),
            screen.text(words.summary(event.operation)),
        ]
        for event in events
    ]
    screen.show(screen.columns(rows, right=(4,)))


def event_line(event: Event, *, scopes: bool) -> str:
    operation = event.operation
    where = f"{words.scope(operation)}/" * scopes
    when = words.local_time(operation.updated_at)
    return f"{when}  {words.cause(event):8}  {where}{operation_line(operation)}"


def operation_line(operation: Operation) -> str:
    parts = (words.state(operation), words.cost(operation), operation.name, words.summary(operation))
    return "  ".join([operation.id, *filter(None, parts)])
