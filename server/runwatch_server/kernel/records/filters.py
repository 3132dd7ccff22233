"""A Selection in SQL. It only tests given rows, which a search has found."""

from collections.abc import Collection
from functools import cache
from itertools import product
from typing import Any

from sqlalchemy import ColumnElement, Text, and_, bindparam, func, or_, select, type_coerce

from runwatch_server.common.selection import PARENT_TAG, ROOT_TAG, Scope, Selection
from runwatch_server.kernel.clock_steps import on_the_wall
from runwatch_server.kernel.records import members
from runwatch_server.kernel.records.loading import IS_OVER, keyed
from runwatch_server.kernel.tables import operations, tags, tallies
from runwatch_server.sql.prepared import Prepared, among, collect, having, unindexed
from runwatch_server.sql.scans import MOST_PREFIXES
from runwatch_server.sql.session import Session

# The values of a filter, by the names of the conditions that it needs.
Filter = dict[str, Any]

_columns = operations.c
_deadline = unindexed(_columns.deadline)
# No key holds a control character, so a key and its value can be joined by one.
_pair = type_coerce(tags.c.key + "\n" + tags.c.value, Text)
_tags_held = select(func.count()).where(tags.c.seq == _columns.seq, among(_pair, "tags"))


def _tag(key: str) -> ColumnElement[str]:
    query = select(tags.c.value).where(tags.c.seq == _columns.seq, unindexed(tags.c.key) == key)
    return query.correlate(operations).scalar_subquery()


_CONDITIONS: dict[str, ColumnElement[bool]] = {
    **{
        name: among(unindexed(_columns[name]), name)
        for name in ("workspace", "environment", "id", "group_id", "kind", "name", "state")
    },
    "ended_after": on_the_wall(_columns.ended_at) > bindparam("ended_after"),
    "ended_before": on_the_wall(_columns.ended_at) < bindparam("ended_before"),
    "changed_by": unindexed(_columns.revision) <= bindparam("changed_by"),
    "ended_by": unindexed(_columns.ended_revision) <= bindparam("ended_by"),
    "alive_at": and_(
        or_(_deadline.is_(None), _deadline > bindparam("alive_at")),
        members.no_tree_is_due(bindparam("alive_at")),
    ),
    "deletable": bindparam("deletable") == and_(IS_OVER, members.NOTHING_UNFINISHED_BELOW),
    "parent_id": _tag(PARENT_TAG) == bindparam("parent_id"),
    "root_id": func.coalesce(_tag(ROOT_TAG), _columns.id) == bindparam("root_id"),
    "roots_only": bindparam("roots_only") == _tag(PARENT_TAG).is_(None),
    "tags": _tags_held.correlate(operations).scalar_subquery() == bindparam("tag_count"),
}
_SCOPES = select(*tallies.c[Scope._fields]).where(
    *having(tallies, "group_id"), tallies.c.workspace != ""
)
_ALL_SCOPES = Prepared(_SCOPES.limit(MOST_PREFIXES + 1))
_SCOPES_OF_WORKSPACES = Prepared(
    _SCOPES.where(among(tallies.c.workspace, "workspaces")).limit(MOST_PREFIXES + 1)
)


def identity(selection: Selection) -> Filter:
    """The part of a filter that says where operations are and what they are called."""
    group_id = [selection.group_id] if selection.group_id else None
    scopes = {"workspace": selection.workspaces, "environment": selection.environments}
    return _lists(**scopes, id=selection.ids, group_id=group_id)


def lifelong(selection: Selection) -> Filter:
    """The part of a filter that gives the same answer throughout an operation's life."""
    filter = identity(selection) | _lists(kind=selection.kinds, name=selection.names)
    if selection.tags:
        filter |= {"tags": list(map("\n".join, selection.tags)), "tag_count": len(selection.tags)}
    for name in ("parent_id", "root_id", "roots_only"):
        if value := getattr(selection, name):
            filter[name] = value
    return filter


def whole(selection: Selection) -> Filter:
    times = {"ended_after": selection.ended_after, "ended_before": selection.ended_before}
    given = {name: time for name, time in times.items() if time is not None}
    return lifelong(selection) | _lists(state=selection.states) | given


def conditions(names: Collection[str]) -> list[ColumnElement[bool]]:
    return [condition for name, condition in _CONDITIONS.items() if name in names]


def matching(session: Session, seqs: list[int], filter: Filter) -> list[int]:
    """Returns those of the operations that pass the filter, in the same order."""
    if not seqs:
        return []
    passed = set(session.ask(_among_seqs(frozenset(filter)), seqs=seqs, **filter).collected)
    return [seq for seq in seqs if seq in passed]


def with_ids(session: Session, selection: Selection, column: str = "seq") -> list[Any]:
    """Returns a column of the operations that have the selection's ids, in its scopes."""
    ids, scopes = selection.ids or (), named_scopes(selection)
    if scopes is not None and len(scopes) == 1:
        return session.ask(_among_keys(column), keys=[(*scopes[0], id) for id in ids]).collected
    filter = _lists(workspace=selection.workspaces, environment=selection.environments)
    return session.ask(_among_ids(column, frozenset(filter)), ids=list(ids), **filter).collected


def named_scopes(selection: Selection) -> list[Scope] | None:
    """The selection's scopes, if it lists them all and they are few."""
    workspaces, environments = selection.workspaces, selection.environments
    if workspaces is None or environments is None:
        return None
    few = len(workspaces) * len(environments) <= MOST_PREFIXES
    return [Scope(*pair) for pair in product(workspaces, environments)] if few else None


def read_scopes(session: Session, selection: Selection) -> list[Scope] | None:
    """The scopes in which the selection may have operations, if they are few."""
    if (named := named_scopes(selection)) is not None:
        return named
    group_id, environments = selection.group_id, selection.environments
    if selection.workspaces is None:
        rows = session.read(_ALL_SCOPES, group_id=group_id)
    else:
        workspaces = list(selection.workspaces)
        rows = session.read(_SCOPES_OF_WORKSPACES, group_id=group_id, workspaces=workspaces)
    if len(rows) > MOST_PREFIXES:
        return None
    return [Scope(*row) for row in rows if environments is None or row[1] in environments]


def _lists(**sets: Collection[Any] | None) -> Filter:
    return {name: list(values) for name, values in sets.items() if values is not None}


@cache
def _among_seqs(names: frozenset[str]) -> Prepared:
    seq = _columns.seq
    return Prepared(select(collect(seq)).where(among(seq, "seqs"), *conditions(names)))


@cache
def _among_keys(column: str) -> Prepared:
    return Prepared(select(collect(_columns[column])).select_from(keyed("keys")))


@cache
def _among_ids(column: str, names: frozenset[str]) -> Prepared:
    query = select(collect(_columns[column])).where(among(_columns.id, "ids"))
    return Prepared(query.where(*conditions(names)))
