"""Finds, for a purge, what operations that no longer exist have left in other tables.

Each search yields the seqs of those that match a selection, a bounded window at a time.
"""

from collections.abc import AsyncIterator
from functools import lru_cache

from sqlalchemy import ColumnElement, bindparam, case, select

from runwatch.v1.event_pb2 import Event
from runwatch_server.common import bounds
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.common.times import EARLIEST, LATEST
from runwatch_server.features.usage import queries
from runwatch_server.features.usage.index import IN_WINDOW, Windows
from runwatch_server.features.usage.tables import usage
from runwatch_server.features.webhooks.tables import outbox
from runwatch_server.kernel.log import event_log
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.tables import events, operations
from runwatch_server.sql.prepared import Prepared, collect, having, unindexed
from runwatch_server.sql.session import Session

_WINDOW = 4096
_OUTBOX_WINDOW = 200


def _is_gone(seq: ColumnElement[int]) -> ColumnElement[bool]:
    return ~select(operations.c.seq).where(operations.c.seq == seq).exists()


_revision = events.c.revision
_EVENTS = Prepared(
    select(_revision, events.c.seq)
    .where(_revision > bindparam("after"), _revision <= bindparam("through"))
    .where(*(unindexed(events.c[name]) == bindparam(name) for name in Scope._fields))
    .where(_is_gone(events.c.seq))
    .order_by(_revision)
    .limit(bounds.PAGE_SIZE)
)
_OUTBOX = Prepared(
    select(outbox.c.number, outbox.c.seq, case((_is_gone(outbox.c.seq), outbox.c.data)))
    .where(*having(outbox, *Scope._fields), outbox.c.number > bindparam("after"))
    .order_by(outbox.c.number)
    .limit(_OUTBOX_WINDOW)
)


async def in_usage(store: Store, selection: Selection, scope: Scope) -> AsyncIterator[list[int]]:
    values, windows = queries.parameters(selection, []), Windows(scope, EARLIEST, LATEST)

    def read_window(session: Session) -> list[int]:
        query = _in_usage(frozenset(values))
        return sorted(session.ask(query, **values, **windows.advance(session)).collected)

    while not windows.finished:
        yield await store.read(read_window)


async def in_log(
    store: Store, selection: Selection, scope: Scope, last: int
) -> AsyncIterator[list[int]]:
    """Looks as far as the revision `last`."""

    def read_window(session: Session, after: int) -> tuple[list[int], int]:
        head = session.read_head()
        after = head.past_gap(max(after, head.floor))
        through = after + _WINDOW
        rows = session.read(_EVENTS, after=after, through=through, **scope._asdict())
        bodies = event_log.read_bodies(session, [revision for revision, _ in rows])
        seqs = {
            seq
            for (_, seq), (_, body) in zip(rows, bodies, strict=False)
            if not (event := Event.FromString(body)).purged and selection.matches(event)
        }
        if len(bodies) < len(rows) or len(rows) == bounds.PAGE_SIZE:
            through = bodies[-1][0]
        return sorted(seqs), through

    position = 0
    while position < last:
        seqs, position = await store.read(read_window, position)
        yield seqs


async def in_outbox(store: Store, selection: Selection, scope: Scope) -> AsyncIterator[list[int]]:
    def read_window(session: Session, after: int) -> tuple[list[int], int | None]:
        rows = session.read(_OUTBOX, after=after, **scope._asdict())
        told = ((seq, Event.FromString(data)) for _, seq, data in rows if seq and data)
        seqs = {seq for seq, event in told if selection.matches(event)}
        return sorted(seqs), rows[-1][0] if len(rows) == _OUTBOX_WINDOW else None

    position: int | None = 0
    while position is not None:
        seqs, position = await store.read(read_window, position)
        yield seqs


@lru_cache(maxsize=16)
def _in_usage(names: frozenset[str]) -> Prepared:
    conditions = *IN_WINDOW, *queries.conditions(names), _is_gone(usage.c.seq)
    return Prepared(select(collect(usage.c.seq)).where(*conditions))
