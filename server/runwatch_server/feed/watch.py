"""A watch is a cursor into the log. It reads at its own pace, so it holds up no one."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from runwatch.shared.errors import LogReplaced, StoreUnavailable
from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT, Event
from runwatch.v1.operation_pb2 import Operation
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.common.selection import Key, Owner, Selection
from runwatch_server.common.times import Now
from runwatch_server.feed.feed import Feed
from runwatch_server.feed.subscription import Guard, Subscription
from runwatch_server.kernel.log import event_log, tombstones
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.filters import named_scopes
from runwatch_server.kernel.records.search import AnyUnfinished, PageOfOperations, Search, View
from runwatch_server.kernel.signals import ANY_GROUP, owner_channel
from runwatch_server.kernel.store import Store
from runwatch_server.sql.counter import Head
from runwatch_server.sql.session import Session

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


class _Target(NamedTuple):
    """The head as it was read, and whether the watch should end there."""

    revision: int
    finishing: bool
    jumped_to: int


async def stream_events(
    watch: Watch, feed: Feed, store: Store, guard: Guard
) -> AsyncIterator[RawWatchResponse]:
    selection = watch.selection
    read = store.look_up if 0 < len(selection.ids or ()) <= _FEW else store.read
    now = asyncio.get_running_loop().time
    purges = feed.purges
    with Subscription(feed, guard) as subscription, _response_cache():
        topic = subscription.join(selection)
        endings = None
        if watch.until_done:
            endings = subscription.join(replace(selection, states=None, endings_only=True))
        # A group's size, or its closing, can end the watch without an event.
        resizings = [subscription.listen(name) for name in _group_channels(watch)]
        head = await read(_open, watch)
        feed.notice_rewrite(head)
        log_id, cursor = head.log_id, watch.after_revision
        events: list[bytes] = []

        if watch.snapshot is not None:
            cursor, position = head.revision, 0
            while True:
                events, following = await _read_snapshot(store, watch.snapshot, cursor, position)
                subscription.check()
                if following is None:
                    break
                position = following
                yield RawWatchResponse(events=events, log_id=log_id)

        # The watch is synced once delivered through `target`; it ends there if `finishing`.
        resized = [channel.latest for channel in resizings]
        target, finishing, jumped_to = await _read_target(store, watch)
        if watch.snapshot is not None and jumped_to != head.jumped_to:
            raise StoreUnavailable("the database failed over during the snapshot; watch again")
        synced, respond_at, sent_through = False, 0.0, cursor
        catch_up = event_log.CatchUp(selection, log_id)
        while True:
            caught_up = cursor >= target
            if events or (caught_up and not synced) or now() >= respond_at:
                synced, sent_through = synced or caught_up, cursor
                # A snapshot leaves out work whose change follows before `synced`. A restore or a
                # failover could lose that change, so there is no earlier place to resume from.
                resumable = synced or watch.snapshot is None
                if not selection.can_judge_tombstones:
                    events = list(map(tombstones.without_amounts, events))
                yield _response(cursor if resumable else None, synced, log_id, *events)
                events, respond_at = [], now() + watch.idle_seconds
            if caught_up:
                if finishing:
                    return
                seen, resized = resized, [channel.latest for channel in resizings]
                if endings is not None and (endings.latest > target or seen != resized):
                    target, finishing, _ = await _read_target(store, watch)
                elif topic.latest <= cursor:
                    await subscription.sleep(respond_at)
            subscription.check()
            if purges != feed.purges:
                purges = feed.purges
                _response.cache_clear()

            through = target if finishing else max(target, feed.head)
            if through <= cursor:
                events = []
            elif topic.since <= cursor and through <= feed.head:
                events, cursor = topic.read(cursor, through)
            else:
                try:
                    events, cursor = await store.read(catch_up.read, cursor, through)
                except LogReplaced:
                    # Until it is synced, a snapshot waits for events that may now be lost.
                    if watch.snapshot is not None and not synced:
                        raise
                    # A failover may have lost only revisions that this watcher never heard of.
                    (await store.look_up(Session.read_head)).require_cursor(sent_through, log_id)
                    events, cursor = [], sent_through
                    target, finishing, _ = await _read_target(store, watch)


def _group_channels(watch: Watch) -> list[str]:
    if not (watch.until_done and (group_id := watch.selection.group_id)):
        return []
    if (scopes := named_scopes(watch.selection)) is None:
        return [ANY_GROUP]
    return [owner_channel(Owner(group_id, *scope)) for scope in scopes]


@lru_cache(maxsize=1)
def _response(revision: int | None, synced: bool, log_id: str, *events: bytes) -> RawWatchResponse:
    """The watchers of a topic wake one after another, and mostly send the same."""
    return RawWatchResponse(events=events, revision=revision, synced=synced, log_id=log_id)


@contextmanager
def _response_cache() -> Iterator[None]:
    """Empties the cache when a watch ends, since no watch may be left to notice a purge."""
    try:
        yield
    finally:
        _response.cache_clear()


def _open(session: Session, watch: Watch) -> Head:
    head = session.read_head()
    if watch.snapshot is None:
        head.require_cursor(watch.after_revision, watch.log_id)
    queries.require_ids(session, watch.selection)
    if watch.selection.root_id:
        queries.require_root(session, watch.selection)
    return head


async def _read_target(store: Store, watch: Watch) -> _Target:
    if not watch.until_done:
        head = await store.look_up(Session.read_head)
        return _Target(head.revision, False, head.jumped_to)
    if key := watch.selection.sole_key:
        return await store.look_up(_read_target_of_one, key)
    unfinished = AnyUnfinished(watch.selection)
    await store.read_in_slices(unfinished)
    return _Target(unfinished.head.revision, not unfinished.found, unfinished.head.jumped_to)


def _read_target_of_one(session: Session, key: Key) -> _Target:
    """Most watches are of one operation, and this spares them a snapshot and a search."""
    head = session.read_head()
    revisions = queries.find_revisions(session, key)
    if revisions is None:
        # It was deleted, perhaps after an ending that the first head lacks.
        head = session.read_head()
        return _Target(head.revision, True, head.jumped_to)
    _, ending = revisions
    return _Target(max(head.revision, ending or 0), ending is not None, head.jumped_to)


async def _read_snapshot(
    store: Store, selection: Selection, as_of: int, position: int
) -> tuple[list[bytes], int | None]:
    """Returns a page of the operations that are as they were at `as_of`, and where to go on.

    Those that have changed since will arrive as events.
    """
    following = None
    if key := selection.sole_key:
        found = await store.look_up(_read_one, key, store.clock.read(), store.view)
        operations = [one for one in found if one.revision <= as_of]
    else:
        # A link may be renewed after the ending, and that event would not be sent.
        limit = {"ended_by" if selection.endings_only else "changed_by": as_of}
        search = Search(selection, position, limits=limit)
        page = PageOfOperations(search, bounds.PAGE_SIZE, store.clock.read, store.view)
        await store.read_in_slices(page)
        operations, following = page.operations, page.position
    events = (Event(revision=o.revision, cause=CAUSE_SNAPSHOT, operation=o) for o in operations)
    return [event.SerializeToString() for event in events], following


def _read_one(session: Session, key: Key, now: Now, view: View) -> list[Operation]:
    record = queries.find_record(session, key)
    if record and queries.needs_snapshot(record):
        session.begin_snapshot()
        record = queries.find_record(session, key)
    return [] if record is None else view(session, [record], now)
