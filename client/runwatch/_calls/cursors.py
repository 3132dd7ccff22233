"""Cursors: places in the log, as text.

`LOG:N` is the place after revision N. `LOG:N:snapshot` is a place within a snapshot of endings:
take the snapshot again and leave out what ended at or before N. That works even when those
endings are older than the events that the server keeps.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from runwatch._models.operation import Event
from runwatch.shared.errors import LogReplaced, invalid
from runwatch.v1 import event_pb2
from runwatch.v1.status_service_pb2 import WatchResponse

_FORM = re.compile(r"(?:([^:\s]+):)?([0-9]{1,18})(:snapshot)?")


class Cursor(NamedTuple):
    log_id: str
    revision: int
    within_snapshot: bool


def read(after: str | int | None) -> Cursor | None:
    if after is None or not (text := str(after).strip("\ufeff \t\r\n")):
        return None
    if not (match := _FORM.fullmatch(text)):
        raise invalid("after", f"is {text[:100]!r}; pass an event's cursor, or a revision")
    return Cursor(match[1] or "", int(match[2]), bool(match[3]))


def events_of(response: WatchResponse, endings_only: bool, start: Cursor | None) -> Iterator[Event]:
    """Yields a response's events in the log's order, so that a watch can resume after any one."""

    def place(event: event_pb2.Event) -> int:
        return event.operation.ended_revision if endings_only else event.revision

    log_id, events = response.log_id, sorted(response.events, key=place)
    if start and start.within_snapshot:
        if start.log_id != log_id:
            raise LogReplaced("the cursor is from another database; watch without one")
        events = [event for event in events if place(event) > start.revision]
    for event in events[:-1]:
        within = endings_only and event.cause == event_pb2.CAUSE_SNAPSHOT
        yield Event(event, f"{log_id}:{place(event)}{':snapshot' if within else ''}")
    if events:
        yield Event(events[-1], f"{log_id}:{response.revision}")
