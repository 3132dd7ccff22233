"""Operations and events, one to a line."""

import sys
from collections.abc import Iterable
from itertools import islice

from rich.text import Text

from runwatch.cli import screen, words
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Operation

# Columns are aligned a page at a time, so that a list of any length needs little memory.
_PAGE = 1000


def show_operations(operations: Iterable[Operation], *, scopes: bool) -> bool:
    """False if there were none."""
    width = screen.console().width if sys.stdout.isatty() else sys.maxsize
    wide = width >= screen.WIDE
    headings = ["SCOPE" * scopes, "ID", "KIND" * wide, "NAME", "STATE", "COST", "AGE", "DETAIL"]
    rows = (_row(operation, scopes, width) for operation in operations)
    top = [[Text(heading, "dim") for heading in headings]]
    while page := list(islice(rows, _PAGE)):
        screen.show(screen.columns(top + page, right=(5, 6)), cut=True)
        top = []
    return not top


def _row(operation: Operation, scopes: bool, width: int) -> list[Text]:
    return [
        screen.text(words.scope(operation) * scopes),
        screen.clipped(operation.id, width // 2),
        Text(words.kind(operation) * (width >= screen.WIDE)),
        screen.clipped(operation.name or "-", width // 6),
        (screen.state if width >= screen.WIDE else screen.short_state)(words.state(operation)),
        Text(words.short_cost(operation)),
        Text(words.age(operation.created_at).removesuffix(" ago")),
        screen.text(words.summary(operation)),
    ]


def show_history(events: Iterable[Event]) -> None:
    narrow = sys.stdout.isatty() and screen.console().width < screen.WIDE
    rows = (_event_row(event, narrow) for event in events)
    while page := list(islice(rows, _PAGE)):
        screen.show(screen.columns(page, right=(4,)))


def _event_row(event: Event, narrow: bool) -> list[Text]:
    operation = event.operation
    when = words.local_time(operation.updated_at)
    return [
        Text(when[5:19].replace("T", " ") if narrow else when, "dim"),
        Text(words.cause(event)),
        screen.text(event.actor),
        (screen.short_state if narrow else screen.state)(words.state(operation)),
        Text(words.short_cost(operation)),
        screen.text(words.summary(operation)),
    ]


def event_line(event: Event, *, scopes: bool) -> str:
    when = words.local_time(event.operation.updated_at)
    return f"{when}  {words.cause(event):8}  {operation_line(event.operation, scopes=scopes)}"


def operation_line(operation: Operation, *, scopes: bool) -> str:
    id = f"{words.scope(operation)}/{operation.id}" if scopes else operation.id
    facts = (f"{id:8}", f"{words.state(operation):9}", f"{words.cost(operation):9}", operation.name)
    return "  ".join(filter(None, (*facts, words.summary(operation)))).rstrip()
