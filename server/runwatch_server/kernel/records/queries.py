"""Reads of one operation or one group, by its key."""

from sqlalchemy import Text, bindparam, func, select

from runwatch.shared.errors import NotFound, invalid
from runwatch.v1.operation_pb2 import STATE_QUEUED
from runwatch.v1.status_service_pb2 import Group
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key, Owner, Scope, Selection
from runwatch_server.common.times import Now
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.records.loading import LEASE, WITH_LEASES, has_key, keyed, parse_record
from runwatch_server.kernel.records.tallies import read_tally
from runwatch_server.kernel.tables import inputs, operations
from runwatch_server.sql.prepared import Prepared, small
from runwatch_server.sql.session import Session

_HAS_KEY = has_key(*(bindparam(name, type_=Text) for name in Key._fields))
_RECORD = select(operations.c.record, *LEASE).outerjoin(*WITH_LEASES).where(_HAS_KEY)
_RECORD_BY_KEY = Prepared(_RECORD)
_WITH_INPUT = Prepared(
    _RECORD.add_columns(inputs.c.value).outerjoin(inputs, inputs.c.seq == operations.c.seq)
)
# A batch reads this much ahead at most, in records and in inputs each.
_BATCH_BYTES = 4 * bounds.MIB
_WITH_INPUTS = Prepared(
    select(
        operations.c.id,
        func.length(operations.c.record),
        small(operations.c.record, bindparam("share")),
        *LEASE,
        func.length(inputs.c.value),
        small(inputs.c.value, bindparam("share")),
    ).select_from(
        keyed("keys").outerjoin(*WITH_LEASES).outerjoin(inputs, inputs.c.seq == operations.c.seq)
    )
)
_REVISIONS = Prepared(select(operations.c.seq, operations.c.ended_revision).where(_HAS_KEY))


def read_operation(session: Session, key: Key) -> tuple[Record, bytes | None]:
    """Returns an operation's record and its serialised input."""
    rows = session.read(_WITH_INPUT, **key._asdict())
    if not rows:
        raise not_found(session, key)
    ((*stored, input),) = rows
    return parse_record(*stored), input


def read_operations(
    session: Session, scope: Scope, ids: list[str]
) -> tuple[list[tuple[Record, bytes | None]], list[str]]:
    """Returns the records and inputs that fit a page, and the ids of the others that exist."""
    keys, share = [(*scope, id) for id in ids], _BATCH_BYTES // max(1, len(ids))
    rows = {id: rest for id, *rest in session.read(_WITH_INPUTS, keys=keys, share=share)}
    existing = [id for id in ids if id in rows]
    found: list[tuple[Record, bytes | None]] = []
    room = bounds.PAGE_BYTES
    for id in existing:
        if room < 0:
            break
        size, data, *lease, input_size, input = rows[id]
        room -= size + (input_size or 0)
        if data is None or (input_size and input is None):
            found.append(read_operation(session, Key(*scope, id)))
        else:
            found.append((parse_record(data, *lease), input))
    return found, existing[len(found) :]


def find_record(session: Session, key: Key) -> Record | None:
    rows = session.read(_RECORD_BY_KEY, **key._asdict())
    return parse_record(*rows[0]) if rows else None


def needs_snapshot(record: Record) -> bool:
    """Whether rows that are read after the record could contradict it.

    A tree's totals count the operation itself, and a lock may have been taken by it.
    """
    operation = record.operation
    return record.has_children or (operation.state == STATE_QUEUED and bool(operation.locks))


def find_revisions(session: Session, key: Key) -> tuple[int, int | None] | None:
    """Returns the revisions that created and ended an operation, without reading its record."""
    rows = session.read(_REVISIONS, **key._asdict())
    return rows[0] if rows else None


def read_seq(session: Session, key: Key) -> int:
    if revisions := find_revisions(session, key):
        return revisions[0]
    raise not_found(session, key)


def not_found(session: Session, key: Key) -> NotFound:
    return _unknown_id(session, Selection.of_operation(key), key.id)


def require_root(session: Session, selection: Selection) -> None:
    """Refuses a filter whose root has a parent, since it would match nothing in silence."""
    seqs = filters.with_ids(session, selection.with_id(selection.root_id))
    if seqs and not filters.matching(session, seqs, {"roots_only": True}):
        problem = f"names {selection.root_id}, which has a parent; use its root_id, or parent_id"
        raise invalid("filter.root_id", problem)


def require_ids(session: Session, selection: Selection) -> None:
    for id in filter(None, (selection.parent_id, selection.root_id)):
        require_ids(session, selection.with_id(id))
    if key := selection.sole_key:
        read_seq(session, key)
    elif selection.ids and (
        missing := selection.ids - {*filters.with_ids(session, selection, "id")}
    ):
        raise _unknown_id(session, selection, min(missing))


def read_group(session: Session, scope: Scope, group_id: str, now: Now) -> Group:
    tally = read_tally(session, key := Owner(group_id, *scope))
    if tally is None:
        raise unknown_group(key)
    return tally.to_group(group_id, now)


def unknown_group(key: Owner) -> NotFound:
    return NotFound(f"there is no group {key.id} in {'/'.join(key.scope)}", field="group_id")


def _unknown_id(session: Session, within: Selection, id: str) -> NotFound:
    named = filters.named_scopes(within) or []
    where = "/".join(named[0]) if len(named) == 1 else "these scopes"
    message = f"there is no operation {id} in {where}"
    as_group = Selection(within.workspaces, within.environments, group_id=id)
    scopes = filters.read_scopes(session, as_group) or []
    if any(read_tally(session, Owner(id, *scope)) for scope in scopes):
        message += "; that is the id of a group, so use GetGroup or filter by group_id"
    return NotFound(message, metadata={"id": id})
