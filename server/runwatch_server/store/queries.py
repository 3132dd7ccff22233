"""Reads of operations. Each asks the database, never a cache, so it is Fresh on any replica."""

from collections import Counter
from dataclasses import replace

from sqlalchemy import Connection, bindparam, case, select

from runwatch._errors import NotFound
from runwatch.v1.status_service_pb2 import Group
from runwatch_server import lifecycle, limits, money
from runwatch_server.record_pb2 import Record
from runwatch_server.selection import FINAL, UNFINISHED, Key, Scope, Selection
from runwatch_server.store import filters
from runwatch_server.store.log import HEAD, Head
from runwatch_server.store.pages import Page, read_page, small
from runwatch_server.store.prepared import Prepared
from runwatch_server.store.tables import inputs, operations
from runwatch_server.words import state_name

_columns = operations.c
_HAS_KEY = [_columns[name] == bindparam(name) for name in Key._fields]
_BY_KEY = Prepared(
    select(_columns.seq, _columns.record, inputs.c.value)
    .outerjoin(inputs, inputs.c.seq == _columns.seq)
    .where(*_HAS_KEY)
)
# Most watches are of one operation, and building their queries would cost more than all else.
_SEQ_BY_KEY = Prepared(select(_columns.seq).where(*_HAS_KEY))
_SNAPSHOT_BY_KEY = Prepared(
    select(_columns.record).where(*_HAS_KEY, _columns.revision <= bindparam("as_of"))
)
_UNFINISHED_BY_KEY = Prepared(
    HEAD.add_columns(select(_columns.ended_revision.is_(None)).where(*_HAS_KEY).scalar_subquery())
)


def read_operation(connection: Connection, key: Key) -> tuple[int, Record, bytes | None]:
    """Its seq, its record and its serialised input."""
    workspace, environment, id = key
    row = _BY_KEY.first(connection, workspace=workspace, environment=environment, id=id)
    if row is None:
        raise not_found(connection, key)
    seq, record, input = row
    return seq, Record.FromString(record), input


def not_found(connection: Connection, key: Key) -> NotFound:
    return _unknown_id(connection, Selection.of_operation(key), key.id)


def require_ids(connection: Connection, selection: Selection) -> None:
    if key := selection.sole_key:
        if _SEQ_BY_KEY.first(connection, **key._asdict()) is None:
            raise not_found(connection, key)
    elif selection.ids:
        named = Selection(selection.workspaces, selection.environments, selection.ids)
        query, _ = filters.on_operations(select(_columns.id), named)
        if missing := selection.ids.difference(connection.scalars(query)):
            raise _unknown_id(connection, named, min(missing))


def read_list(connection: Connection, selection: Selection, before_seq: int, size: int) -> Page:
    """Records, the latest created first."""
    query, order = filters.on_operations(select(_columns.seq, small(_columns.record)), selection)
    query = query.where(order < before_seq).order_by(order.desc()).limit(size + 1)
    return read_page(connection, query, _columns.seq, _columns.record, size)


def read_snapshot(connection: Connection, selection: Selection, as_of: int, after_seq: int) -> Page:
    """Records that are as they were at revision `as_of`; the others will arrive as events."""
    if key := selection.sole_key:
        found = _SNAPSHOT_BY_KEY.run(connection, as_of=as_of, **key._asdict())
        return Page([record for (record,) in found.all()], None)
    query, order = filters.on_operations(select(_columns.seq, small(_columns.record)), selection)
    # A link may be renewed after the ending, and that event would not be sent.
    last_change = _columns.ended_revision if selection.endings_only else _columns.revision
    query = query.where(order > after_seq, last_change <= as_of)
    query = query.order_by(order).limit(limits.PAGE_SIZE + 1)
    return read_page(connection, query, _columns.seq, _columns.record, limits.PAGE_SIZE)


def read_unfinished(connection: Connection, selection: Selection) -> tuple[Head, bool]:
    """In one statement: the head, and whether anything selected, in any state, is unfinished."""
    if key := selection.sole_key:
        found = _UNFINISHED_BY_KEY.run(connection, **key._asdict())
    else:
        selection = replace(selection, states=UNFINISHED)
        query, _ = filters.on_operations(select(_columns.seq), selection)
        found = connection.execute(HEAD.add_columns(query.exists()))
    *head, unfinished = found.one()
    return Head(*head), bool(unfinished)


def read_group(connection: Connection, scope: Scope, group_id: str, now: int) -> Group:
    growing = case((_columns.cost_usd.is_(None), _columns.record))
    query, _ = filters.on_operations(
        select(_columns.state, _columns.cost_usd, _columns.net_points, growing),
        Selection.of_group(scope, group_id),
    )
    counts: Counter[int] = Counter()
    dollars = points = 0
    for state, cost_usd, net_points, record in connection.execute(query):
        counts[state] += 1
        cost_usd = cost_usd or lifecycle.view(Record.FromString(record), now).cost_usd
        dollars += money.read_dollars(cost_usd)
        points += money.read_points(net_points) if net_points else 0
    if not counts:
        raise NotFound(f"there is no group {group_id} in {'/'.join(scope)}", field="group_id")
    return Group(
        group_id=group_id,
        done=counts.keys() <= FINAL,
        total=counts.total(),
        counts={state_name(state): count for state, count in counts.items()},
        cost_usd=money.write_dollars(dollars),
        net_charged_points=money.write_points(points),
    )


def _unknown_id(connection: Connection, scopes: Selection, id: str) -> NotFound:
    workspaces, environments = scopes.workspaces, scopes.environments
    where = "these scopes"
    if workspaces and environments and len(workspaces) == len(environments) == 1:
        where = "/".join([*workspaces, *environments])
    message = f"there is no operation {id} in {where}"
    members, _ = filters.on_operations(
        select(_columns.seq), Selection(workspaces, environments, group_id=id)
    )
    if connection.scalar(members.limit(1)):
        message += "; that is the id of a group, so use GetGroup or filter by group_id"
    return NotFound(message, metadata={"id": id})
