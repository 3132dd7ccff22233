"""A watch is a cursor into the log. It reads at its own pace, so it holds up no one."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from functools import lru_cache

from sqlalchemy import Connection

from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT, Event
from runwatch_server import lifecycle
from runwatch_server.feed.feed import Feed, Guard, Subscription
from runwatch_server.record_pb2 import RawWatchResponse, Record
from runwatch_server.selection import Selection
from runwatch_server.store import log, queries
from runwatch_server.store.store import Store

# Up to this many ids, a query is as quick as a read by key.
_FEW = 8


@dataclass(frozen=True, slots=True)
class Watch:
    selection: Selection
    # The rows to begin with. Without a snapshot, it resumes after `after_revision`.
    snapshot: Selection | None
    after_revision: int
    log_id: str
    until_done: bool
    idle_seconds: float


async def stream(
    watch: Watch, feed: Feed, store: Store, guard: Guard
) -> AsyncIterator[RawWatchResponse]:
    selection = watch.selection
    read = store.look_up if 0 < len(selection.ids or ()) <= _FEW else store.read
    now = asyncio.get_running_loop().time
    with Subscription(feed, guard) as subscription:
        topic = subscription.join(selection)
        endings = None
        if watch.until_done:
            endings = subscription.join(replace(selection, states=None, endings_only=True))
        head = await read(_open, watch)
        log_id, cursor = head.log_id, watch.after_revision
        events: list[bytes] = []

        if watch.snapshot is not None:
            cursor, position = head.revision, 0
            while True:
                events, following = await read(
                    _snapshot_events, watch.snapshot, cursor, position, store.now()
                )
                subscription.check()
                if following is None:
                    break
                position = following
                yield RawWatchResponse(events=events, log_id=log_id)

        # The watch is synced once delivered through `target`; it ends there if `finishing`.
        target, finishing = await read(_read_target, watch)
        synced, speak_at = False, 0.0
        while True:
            caught_up = cursor >= target
            if events or (caught_up and not synced) or now() >= speak_at:
                synced = synced or caught_up
                yield _response(cursor, synced, log_id, *events)
                speak_at = now() + watch.idle_seconds
            if caught_up:
                if finishing:
                    return
                if endings is not None and endings.latest > target:
                    target, finishing = await read(_read_target, watch)
                elif topic.latest <= cursor:
                    await subscription.sleep(speak_at)
            subscription.check()

            through = target if finishing else max(target, feed.head)
            if through <= cursor:
                events = []
            elif topic.since <= cursor and through <= feed.head:
                events, cursor = topic.read(cursor, through)
            else:
                events, cursor = await store.read(
                    log.read_matching, selection, cursor, through, log_id
                )


@lru_cache(maxsize=1)
def _response(revision: int, synced: bool, log_id: str, *events: bytes) -> RawWatchResponse:
    """The watchers of a topic wake one after another, and mostly send the same."""
    return RawWatchResponse(events=events, revision=revision, synced=synced, log_id=log_id)


def _open(connection: Connection, watch: Watch) -> log.Head:
    head = log.read_head(connection)
    if watch.snapshot is None:
        head.require_cursor(watch.after_revision, watch.log_id)
    queries.require_ids(connection, watch.selection)
    return head


def _read_target(connection: Connection, watch: Watch) -> tuple[int, bool]:
    if not watch.until_done:
        return log.read_head(connection).revision, False
    head, unfinished = queries.read_unfinished(connection, watch.selection)
    return head.revision, not unfinished


def _snapshot_events(
    connection: Connection, selection: Selection, as_of: int, position: int, now: int
) -> tuple[list[bytes], int | None]:
    page = queries.read_snapshot(connection, selection, as_of, position)
    operations = (lifecycle.view(Record.FromString(record), now) for record in page.items)
    events = [
        Event(revision=found.revision, cause=CAUSE_SNAPSHOT, operation=found).SerializeToString()
        for found in operations
    ]
    return events, page.position
