"""Which operations, or which of their events, a call is about."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from runwatch.shared.states import FINAL, UNFINISHED
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Filter, Operation

# An account is searched for like a tag, under a key that no real tag can have.
ACCOUNT_TAG = ""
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

    Its id is a group's, or is empty for a whole scope. No id of a caller's holds a slash, so
    another kind of owner can have ids of its own.
    """

    id: str
    workspace: str
    environment: str

    @property
    def scope(self) -> Scope:
        return Scope(self.workspace, self.environment)

    @property
    def columns(self) -> dict[str, str]:
        return dict(zip(OWNER_COLUMNS, self, strict=True))


def owners_of(operation: Operation) -> tuple[Owner, ...]:
    """The chain of an operation's owners below its scope, which is the same all its life."""
    if not (group_id := operation.group_id):
        return ()
    scope = operation.scope
    return (Owner(group_id, scope.workspace, scope.environment),)


def searchable_tags(operation: Operation) -> dict[str, str]:
    """An operation's tags, with its account."""
    stored = operation.tags
    tags = {key: stored[key] for key in stored}
    if operation.account:
        tags[ACCOUNT_TAG] = operation.account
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
        )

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
        return self.names is None and not self.group_id and not self.tags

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
        )
