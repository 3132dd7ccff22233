"""From a request's Filter and Scope to a Selection."""

from runwatch.v1.operation_pb2 import Filter, Kind, Scope, State
from runwatch_server import limits
from runwatch_server.access import Caller, require_id
from runwatch_server.rpc.checks import fields, specs
from runwatch_server.selection import FINAL, UNFINISHED, Selection

_KINDS: dict[int, str] = {number: name for name, number in Kind.items() if number}
_STATES: dict[int, str] = {number: name for name, number in State.items() if number}


def select(filter: Filter, scope: Scope, caller: Caller, *, listing: bool = False) -> Selection:
    for name in ("ids", "kinds", "states", "names"):
        fields.count(getattr(filter, name), limits.BATCH_ITEMS, f"filter.{name}")
    for position, id in enumerate(filter.ids):
        require_id(id, f"filter.ids[{position}]")
    for position, kind in enumerate(filter.kinds):
        fields.choice(kind, _KINDS, f"filter.kinds[{position}]")
    for position, state in enumerate(filter.states):
        fields.choice(state, _STATES, f"filter.states[{position}]")
    for position, name in enumerate(filter.names):
        fields.label(name, f"filter.names[{position}]")
    specs.check_tags(filter.tags, "filter.tags")

    states: frozenset[int] | None = frozenset(filter.states) or None
    if filter.HasField("done"):
        wanted = FINAL if filter.done else UNFINISHED
        states = wanted if states is None else states & wanted
    endings: dict[str, int] = {}
    for bound in ("ended_after", "ended_before"):
        if filter.HasField(bound):
            if not listing:
                raise fields.invalid(f"filter.{bound}", "works only in List")
            endings[bound] = fields.moment(getattr(filter, bound), f"filter.{bound}")
    return Selection(
        workspaces=caller.workspaces.many(scope.workspace),
        environments=caller.environments.many(scope.environment),
        ids=frozenset(filter.ids) or None,
        kinds=frozenset(filter.kinds) or None,
        states=states,
        names=frozenset(filter.names) or None,
        group_id=filter.group_id and require_id(filter.group_id, "filter.group_id"),
        tags=frozenset(filter.tags.items()),
        ended_after=endings.get("ended_after"),
        ended_before=endings.get("ended_before"),
    )
