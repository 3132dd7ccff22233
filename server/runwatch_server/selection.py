"""Which operations, or which of their events, a call is about."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import Event

FINAL = frozenset({pb.STATE_SUCCEEDED, pb.STATE_FAILED, pb.STATE_CANCELLED, pb.STATE_TIMED_OUT})
UNFINISHED = frozenset(pb.State.values()) - FINAL - {pb.STATE_UNSPECIFIED}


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


@dataclass(frozen=True, slots=True)
class Selection:
    """A validated Filter within scopes. None matches anything; an empty set, nothing.

    store/filters.py says the same in SQL.
    """

    workspaces: frozenset[str] | None = None
    environments: frozenset[str] | None = None
    ids: frozenset[str] | None = None
    kinds: frozenset[int] | None = None
    states: frozenset[int] | None = None
    names: frozenset[str] | None = None
    group_id: str = ""
    tags: frozenset[tuple[str, str]] = frozenset()
    # Rows only.
    ended_after: int | None = None
    ended_before: int | None = None
    # Events only.
    endings_only: bool = False
    # Leave out the event that takes an operation out of `states`.
    arrivals_only: bool = False

    @classmethod
    def of_group(cls, scope: Scope, group_id: str) -> Self:
        return cls(frozenset({scope.workspace}), frozenset({scope.environment}), group_id=group_id)

    @classmethod
    def of_operation(cls, key: Key) -> Self:
        return cls(frozenset({key.workspace}), frozenset({key.environment}), frozenset({key.id}))

    @property
    def sole_key(self) -> Key | None:
        """Set if it names one operation and asks nothing else of it."""
        parts = [*(self.workspaces or ()), *(self.environments or ()), *(self.ids or ())]
        if len(parts) == 3 and self == self.of_operation(key := Key(*parts)):
            return key
        return None

    def matches(self, event: Event) -> bool:
        operation = event.operation
        return (
            (not self.endings_only or operation.ended_revision == event.revision)
            and (self.workspaces is None or operation.scope.workspace in self.workspaces)
            and (self.environments is None or operation.scope.environment in self.environments)
            and (self.ids is None or operation.id in self.ids)
            and (self.kinds is None or operation.kind in self.kinds)
            and (self.names is None or operation.name in self.names)
            and (not self.group_id or operation.group_id == self.group_id)
            and (
                self.states is None
                or operation.state in self.states
                or (not self.arrivals_only and event.previous_state in self.states)
            )
            and (not self.tags or all(operation.tags.get(k) == v for k, v in self.tags))
        )
