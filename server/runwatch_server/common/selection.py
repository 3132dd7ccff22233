"""Which operations, or which of their events, a call is about."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from runwatch.shared.states import FINAL, UNFINISHED
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Filter, Operation
from runwatch_server.common.record_pb2 import Record

# An account, a parent and a root are searched for like tags, under keys that no real tag can have.
ACCOUNT_TAG, PARENT_TAG, ROOT_TAG = "", "\tparent", "\troot"
OWNER_COLUMNS = ("group_id", "workspace", "environment")


class Scope(NamedTuple):
    workspace: str
    environment: str


class Key(NamedTuple):
    workspace: str
    environment: str
    id: str

    @property
    def scope(self) -> Scope:
        return Scope(self.workspace, self.environment)


class Owner(NamedTuple):
    """Something that operations count towards. It has totals, and may have limits.

    Its id is a group's, or is empty for a whole scope. A tree, which is a parent and all below it,
    has a slash and that parent's seq, since no id of a caller's holds a slash.
    """

    id: str
    workspace: str
    environment: str

    @classmethod
    def of_tree(cls, seq: int, scope: tuple[str, str]) -> Self:
        return cls(f"/{seq}", *scope)

    @property
    def is_tree(self) -> bool:
        return self.id.startswith("/")

    @property
    def scope(self) -> Scope:
        return Scope(self.workspace, self.environment)

    @property
    def columns(self) -> dict[str, str]:
        return dict(zip(OWNER_COLUMNS, self, strict=True))


def owners_of(record: Record) -> tuple[Owner, ...]:
    """The trees and the groups that an operation counts towards. Its first child adds a tree."""
    if not is_in_tree(record):
        return groups_of(record)
    below = [tree] if (tree := tree_of(record)) else []
    return (*ancestors_of(record), *below, *groups_of(record))


def is_in_tree(record: Record) -> bool:
    return record.has_children or bool(record.operation.parent_id)


def tree_of(record: Record) -> Owner | None:
    """The tree of an operation and all below it, if it has had a child."""
    return Owner.of_tree(record.seq, _scope(record)) if record.has_children else None


def ancestors_of(record: Record) -> list[Owner]:
    """The trees of an operation's ancestors, from the root down."""
    scope = _scope(record)
    return [Owner.of_tree(ancestor.seq, scope) for ancestor in record.ancestors]


def groups_of(record: Record) -> tuple[Owner, ...]:
    """An operation's own group and then those of its ancestors, once each."""
    operation = record.operation
    own = (Owner(operation.group_id, *_scope(record)),) if operation.group_id else ()
    return tuple(dict.fromkeys([*own, *groups_above(record)])) if operation.parent_id else own


def groups_above(record: Record) -> list[Owner]:
    """The groups of an operation's ancestors, once each."""
    ids = dict.fromkeys(ancestor.group_id for ancestor in record.ancestors)
    return [Owner(id, *_scope(record)) for id in ids if id]


def _scope(record: Record) -> tuple[str, str]:
    scope = record.operation.scope
    return scope.workspace, scope.environment


def searchable_tags(operation: Operation) -> dict[str, str]:
    """An operation's tags, with its account, its parent and its root."""
    stored = operation.tags
    tags = {key: stored[key] for key in stored}
    if operation.account:
        tags[ACCOUNT_TAG] = operation.account
    if operation.parent_id:
        tags |= {PARENT_TAG: operation.parent_id, ROOT_TAG: operation.root_id}
    return tags


@dataclass(frozen=True, slots=True)
class Selection:
    """A validated Filter within scopes. None matches anything; an empty set, nothing.

    kernel/records/filters.py says the same in SQL.
    """

    workspaces: frozenset[str] | None = None
    environments: frozenset[str] | None = None
    ids: frozenset[str] | None = None
    kinds: frozenset[int] | None = None
    states: frozenset[int] | None = None
    names: frozenset[str] | None = None
    group_id: str = ""
    tags: frozenset[tuple[str, str]] = frozenset()
    parent_id: str = ""
    root_id: str = ""
    roots_only: bool = False
    # These two apply to operations, and not to events.
    ended_after: int | None = None
    ended_before: int | None = None
    # These two apply to events alone.
    endings_only: bool = False
    # This leaves out the event that takes an operation out of `states`.
    arrivals_only: bool = False

    @classmethod
    def of_filter(cls, filter: Filter) -> Self:
        """Takes a valid filter, apart from its times, for any scope."""
        tags = dict(filter.tags) | ({ACCOUNT_TAG: filter.account} if filter.account else {})
        states: frozenset[int] | None = frozenset(filter.states) or None
        if filter.HasField("done"):
            wanted = FINAL if filter.done else UNFINISHED
            states = wanted if states is None else states & wanted
        return cls(
            ids=frozenset(filter.ids) or None,
            kinds=frozenset(filter.kinds) or None,
            states=states,
            names=frozenset(filter.names) or None,
            group_id=filter.group_id,
            tags=frozenset(tags.items()),
            parent_id=filter.parent_id,
            root_id=filter.root_id,
            roots_only=filter.roots_only,
        )

    @classmethod
    def of_scope(cls, scope: Scope) -> Self:
        return cls(frozenset({scope.workspace}), frozenset({scope.environment}))

    @classmethod
    def of_group(cls, scope: Scope, group_id: str) -> Self:
        return cls(frozenset({scope.workspace}), frozenset({scope.environment}), group_id=group_id)

    @classmethod
    def of_operation(cls, key: Key) -> Self:
        return cls(frozenset({key.workspace}), frozenset({key.environment}), frozenset({key.id}))

    @property
    def sole_key(self) -> Key | None:
        """The key of the one operation that it names, if it asks nothing else."""
        parts = [*(self.workspaces or ()), *(self.environments or ()), *(self.ids or ())]
        if len(parts) == 3 and self == self.of_operation(key := Key(*parts)):
            return key
        return None

    @property
    def can_judge_tombstones(self) -> bool:
        in_trees = self.parent_id or self.root_id or self.roots_only
        return self.names is None and not (self.group_id or self.tags or in_trees)

    def with_id(self, id: str) -> "Selection":
        """Selects whatever has this id in the same scopes."""
        return Selection(self.workspaces, self.environments, frozenset({id}))

    def matches(self, event: Event) -> bool:
        operation = event.operation
        return (
            (not self.endings_only or operation.ended_revision == event.revision)
            and (self.workspaces is None or operation.scope.workspace in self.workspaces)
            and (self.environments is None or operation.scope.environment in self.environments)
            and (self.ids is None or operation.id in self.ids)
            and (
                self.states is None
                or operation.state in self.states
                or (not self.arrivals_only and event.previous_state in self.states)
            )
            and (self.kinds is None or operation.kind in self.kinds)
            # A tombstone has lost what the rest asks about, so it might have matched.
            and (event.purged or self._describes(operation))
        )

    def _describes(self, operation: Operation) -> bool:
        return (
            (self.names is None or operation.name in self.names)
            and (not self.group_id or operation.group_id == self.group_id)
            and (not self.tags or self.tags <= searchable_tags(operation).items())
            and (not self.parent_id or operation.parent_id == self.parent_id)
            and (not self.root_id or (operation.root_id or operation.id) == self.root_id)
            and not (self.roots_only and operation.parent_id)
        )
