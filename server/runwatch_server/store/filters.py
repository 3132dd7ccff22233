"""A Selection in SQL."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Table, exists, func, select, tuple_
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from runwatch_server.selection import FINAL, UNFINISHED, Selection
from runwatch_server.store.prepared import AnySelect
from runwatch_server.store.tables import events, operations, tags

Condition = ColumnElement[bool]

# PostgreSQL takes seconds to plan a join of 64, so further tags are counted in one subquery.
_JOINED_TAGS = 4
# Each costs a subquery.
_SEPARATE_QUEUES = 32


class _Unindexed(FunctionElement[Any]):
    """Keeps SQLite, which has no statistics here, from starting its search at this column."""

    inherit_cache = True


@compiles(_Unindexed)
def _plain(element: _Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(element.clauses, **options)


@compiles(_Unindexed, "sqlite")
def _hidden(element: _Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    return f"+{compiler.process(element.clauses, **options)}"


def on_operations(
    query: AnySelect, selection: Selection, *, queued: bool = False
) -> tuple[AnySelect, ColumnElement[int]]:
    """Narrows a query. Also gives the column by which its index is in order of creation."""
    columns, states = operations.c, selection.states
    lead = _leading_columns(selection, queued)
    few = "id" in lead or ("group_id" in lead and not _in_one_scope(selection))
    order: ColumnElement[int] = _Unindexed(columns.seq) if few else columns.seq
    values: dict[str, Collection[Any] | None] = {
        **_identity(selection),
        "kind": selection.kinds,
        "name": selection.names,
        "state": None if states in (FINAL, UNFINISHED) else states,
    }
    for name, allowed in values.items():
        if allowed is not None:
            column = columns[name] if name in lead else _Unindexed(columns[name])
            query = query.where(_one_of(column, allowed))

    if queued:
        query = query.where(columns.claimable_at.is_not(None))
    if states == FINAL:
        query = query.where(columns.ended_revision.is_not(None))
    elif states is not None and states <= UNFINISHED:
        query = query.where(columns.ended_revision.is_(None))

    wanted = sorted(selection.tags)
    for position, (key, value) in enumerate(wanted[:_JOINED_TAGS]):
        tag = tags.alias()
        has_tag = (tag.c.seq == columns.seq, tag.c.key == key, tag.c.value == value)
        if position == 0 and "tags" in lead:
            query, order = query.select_from(tag).where(*has_tag), tag.c.seq
        else:
            query = query.where(exists().where(*has_tag))
    if others := wanted[_JOINED_TAGS:]:
        tag = tags.alias()
        pair = tuple_(tag.c.key, tag.c.value)
        held = select(func.count()).where(tag.c.seq == columns.seq, pair.in_(others))
        query = query.where(held.scalar_subquery() == len(others))

    if selection.ended_after is not None:
        # Bounds the scan, which would otherwise pass over all of history to fill its page.
        ended = operations.alias()
        first = select(func.min(ended.c.seq + 0)).where(ended.c.ended_at > selection.ended_after)
        query = query.where(
            order >= first.scalar_subquery(), _Unindexed(columns.ended_at) > selection.ended_after
        )
    if selection.ended_before is not None:
        query = query.where(_Unindexed(columns.ended_at) < selection.ended_before)
    return query, order


def queues(selection: Selection) -> list[Selection]:
    """Splits a claim's selection by name or kind, so that it need not pass over other work."""
    lead = _leading_columns(selection, queued=True)
    if selection.names and "name" in lead:
        return [replace(selection, names=frozenset({name})) for name in selection.names]
    if selection.kinds and "kind" in lead:
        return [replace(selection, kinds=frozenset({kind})) for kind in selection.kinds]
    return [selection]


def on_events(selection: Selection) -> list[Condition]:
    """As much of it as the log's columns can tell."""
    conditions = _in_table(events, selection)
    return [*conditions, events.c.ending] if selection.endings_only else conditions


def decides_events(selection: Selection) -> bool:
    """Whether every event that passes `on_events` matches."""
    beyond_columns = (selection.kinds, selection.states, selection.names, selection.tags or None)
    return all(wanted is None for wanted in beyond_columns)


def _leading_columns(selection: Selection, queued: bool) -> set[str]:
    """The index to search by: that of the field that is likely to leave the fewest rows."""
    scope = {"workspace", "environment"}
    states = selection.states
    if selection.ids is not None:
        return scope | {"id"}
    if selection.group_id:
        return scope | {"group_id"}
    # With several values in an index's prefix, its rows are no longer in order of creation.
    one_scope, one_name = _in_one_scope(selection), len(selection.names or ()) == 1
    if states is not None and states <= UNFINISHED:
        if one_scope and len(states) == 1:
            if queued and 0 < len(selection.names or ()) <= _SEPARATE_QUEUES:
                return scope | {"name"}
            return scope | {"kind" if queued and selection.kinds else "state"}
        return set()
    if selection.tags:
        return {"tags"}
    return scope | {"name" if one_name else "state"} if one_scope else set()


def _in_one_scope(selection: Selection) -> bool:
    return len(selection.workspaces or ()) == len(selection.environments or ()) == 1


def _identity(selection: Selection) -> dict[str, Collection[str] | None]:
    return {
        "workspace": selection.workspaces,
        "environment": selection.environments,
        "id": selection.ids,
        "group_id": [selection.group_id] if selection.group_id else None,
    }


def _in_table(table: Table, selection: Selection) -> list[Condition]:
    wanted = _identity(selection).items()
    return [_one_of(table.c[name], allowed) for name, allowed in wanted if allowed is not None]


def _one_of(column: ColumnElement[Any], allowed: Collection[Any]) -> Condition:
    return column == next(iter(allowed)) if len(allowed) == 1 else column.in_(list(allowed))
