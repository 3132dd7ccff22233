"""Finds, for a purge, what operations that no longer exist have left in other tables."""

from functools import lru_cache

from sqlalchemy import bindparam, case, select

from runwatch.v1.event_pb2 import Event
from runwatch_server.common import bounds
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.features.usage import usage_queries
from runwatch_server.features.usage.tables import usage
from runwatch_server.features.usage.usage_index import IN_WINDOW, Windows
from runwatch_server.features.webhooks.tables import outbox
from runwatch_server.kernel.log import event_log
from runwatch_server.kernel.tables import events, operations
from runwatch_server.sql.prepared import Prepared, collect, having, unindexed
from runwatch_server.sql.session import Session

_WINDOW = 4096
_OUTBOX_WINDOW = 200

_revision = events.c.revision
_ORPHANED_EVENTS = Prepared(
    select(_revision, events.c.seq)
    .where(_revision > bindparam("after"), _revision <= bindparam("through"))
    .where(*(unindexed(events.c[name]) == bindparam(name) for name in Scope._fields))
    .where(~select(operations.c.seq).where(operations.c.seq == events.c.seq).exists())
    .order_by(_revision)
    .limit(bounds.PAGE_SIZE)
)
_ORPHANED_OUTBOX = Prepared(
    select(
        outbox.c.number,
        outbox.c.seq,
        case(
            (
                ~select(operations.c.seq).where(operations.c.seq == outbox.c.seq).exists(),
                outbox.c.data,
            )
        ),
    )
    .where(*having(outbox, *Scope._fields), outbox.c.number > bindparam("after"))
    .order_by(outbox.c.number)
    .limit(_OUTBOX_WINDOW)
)


def in_usage(session: Session, selection: Selection, windows: Windows) -> list[int]:
    """Returns the matching seqs in the next window of usage."""
    values = usage_queries.parameters(selection, [])
    found = session.ask(_orphaned_usage(frozenset(values)), **values, **windows.advance(session))
    return sorted(found.collected)


def in_log(
    session: Session, selection: Selection, scope: Scope, after: int, last: int
) -> tuple[list[int], int | None]:
    """Returns those in a window of the log up to `last`, and where to go on, if at all."""
    head = session.read_head()
    after = head.past_gap(max(after, head.floor))
    through = after + _WINDOW
    rows = session.read(_ORPHANED_EVENTS, after=after, through=through, **scope._asdict())
    bodies = event_log.read_bodies(session, [revision for revision, _ in rows])
    seqs = {
        seq
        for (_, seq), (_, body) in zip(rows, bodies, strict=False)
        if not (event := Event.FromString(body)).purged and selection.matches(event)
    }
    if len(bodies) < len(rows) or len(rows) == bounds.PAGE_SIZE:
        through = bodies[-1][0]
    return sorted(seqs), through if through < last else None


def in_outbox(
    session: Session, selection: Selection, scope: Scope, after: int
) -> tuple[list[int], int | None]:
    """Does the same for a window of what webhooks were told."""
    rows = session.read(_ORPHANED_OUTBOX, after=after, **scope._asdict())
    seqs = {
        seq for _, seq, data in rows if seq and data and selection.matches(Event.FromString(data))
    }
    return sorted(seqs), rows[-1][0] if len(rows) == _OUTBOX_WINDOW else None


@lru_cache(maxsize=16)
def _orphaned_usage(names: frozenset[str]) -> Prepared:
    seq = usage.c.seq
    gone = ~select(operations.c.seq).where(operations.c.seq == seq).exists()
    return Prepared(select(collect(seq)).where(*IN_WINDOW, *usage_queries.conditions(names), gone))
