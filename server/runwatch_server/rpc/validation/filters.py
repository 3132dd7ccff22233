"""Validates a request's Filter and Scope, and turns them into a Selection."""

from dataclasses import replace

from runwatch.shared.errors import invalid
from runwatch.v1.operation_pb2 import Filter, Kind, Scope, State
from runwatch_server.common import bounds
from runwatch_server.common.access import Principal, require_id
from runwatch_server.common.selection import Selection
from runwatch_server.kernel.records import queries
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.validation import fields, specs


async def select(filter: Filter, scope: Scope, call: Call, *, listing: bool = False) -> Selection:
    selection = check(filter, scope, call.principal, listing=listing)
    if selection.root_id:
        await call.backend.store.read(queries.require_root, selection)
    return selection


def check(
    filter: Filter, scope: Scope, principal: Principal, *, listing: bool = False
) -> Selection:
    """Does the part of `select` that needs no database."""
    fields.ids(filter.ids, "filter.ids")
    for name in ("kinds", "states", "names"):
        fields.count(getattr(filter, name), bounds.BATCH_ITEMS, f"filter.{name}")
    for position, kind in enumerate(filter.kinds):
        fields.choice(kind, Kind, f"filter.kinds[{position}]")
    for position, state in enumerate(filter.states):
        fields.choice(state, State, f"filter.states[{position}]")
    for position, name in enumerate(filter.names):
        fields.label(name, f"filter.names[{position}]")
    specs.check_tags(filter.tags, "filter.tags")
    fields.label(filter.account, "filter.account")
    for name in ("group_id", "parent_id", "root_id"):
        if id := getattr(filter, name):
            require_id(id, f"filter.{name}")
    if filter.parent_id and filter.roots_only:
        raise invalid("filter.roots_only", "leaves out all children, and parent_id asks for some")

    endings: dict[str, int] = {}
    for bound in ("ended_after", "ended_before"):
        if filter.HasField(bound):
            if not listing:
                raise invalid(f"filter.{bound}", "works only in List")
            endings[bound] = fields.moment(getattr(filter, bound), f"filter.{bound}")
    return replace(
        Selection.of_filter(filter),
        workspaces=principal.workspaces.many(scope.workspace),
        environments=principal.environments.many(scope.environment),
        ended_after=endings.get("ended_after"),
        ended_before=endings.get("ended_before"),
    )
