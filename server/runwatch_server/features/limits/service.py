"""GetGroup and CancelGroup of runwatch.v1.StatusService, and SetGroup of its WorkerService."""

from collections.abc import Sequence

from runwatch.shared.errors import invalid
from runwatch.v1 import operation_pb2
from runwatch.v1 import status_service_pb2 as pb
from runwatch.v1.operation_pb2 import GroupLimits
from runwatch.v1.worker_service_pb2 import SetGroupRequest, SetGroupResponse
from runwatch_server.common import bounds
from runwatch_server.common.access import Permission, require_id
from runwatch_server.common.formatting import quoted
from runwatch_server.common.selection import Owner
from runwatch_server.features.limits.writes import (
    close_group,
    park_descendants,
    park_members,
    set_limits,
)
from runwatch_server.feed.long_poll import Seen, wait_for
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.tallies import read_tally
from runwatch_server.kernel.signals import owner_channel
from runwatch_server.kernel.writes.control import cancel_members
from runwatch_server.lifecycle.tally import Tally
from runwatch_server.rpc.call import Call, wait_seconds
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, specs

_CLEARABLE = (*GroupLimits.DESCRIPTOR.fields_by_name, "closed")


class LimitsService:
    @needs(Permission.READ)
    async def GetGroup(self, request: pb.GetGroupRequest, call: Call) -> pb.GetGroupResponse:
        owner = _group(call, request.scope, request.group_id)
        until = call.wait_until(wait_seconds(request.wait_seconds))

        async def look() -> Seen[pb.Group]:
            return Seen(group := await _read(call, owner), group.done)

        group = await wait_for(call.backend.feed, [owner_channel(owner)], call.guard, until, look)
        return pb.GetGroupResponse(group=group)

    @needs(Permission.SUBMIT)
    async def SetGroup(self, request: SetGroupRequest, call: Call) -> SetGroupResponse:
        owner, store = _group(call, request.scope, request.group_id), call.backend.store
        clear = _check_limits(request.limits, request.clear)
        change = owner, request.limits, clear, call.principal, call.actor
        while not await store.write(set_limits(*change)):
            pass
        while await store.write(park_members(owner)):
            pass
        position = 0 if request.limits.budget_usd else None
        while position is not None:
            position = await store.write(park_descendants(owner, position))
        tally = await store.look_up(read_tally, owner) or Tally()
        return SetGroupResponse(group=tally.to_group(owner.id, store.clock.read()))

    @needs(Permission.CANCEL)
    async def CancelGroup(
        self, request: pb.CancelGroupRequest, call: Call
    ) -> pb.CancelGroupResponse:
        owner, store = _group(call, request.scope, request.group_id), call.backend.store
        command = specs.check_cancel(request, call.actor)
        if request.close:
            await store.write(close_group(owner, command.actor))
        await cancel_members(store, owner, command)
        return pb.CancelGroupResponse(group=await _read(call, owner))


def _group(call: Call, asked: operation_pb2.Scope, group_id: str) -> Owner:
    scope = call.principal.scope(asked)
    return Owner(require_id(group_id, "group_id"), *scope)


async def _read(call: Call, group: Owner) -> pb.Group:
    store = call.backend.store
    return await store.look_up(queries.read_group, group.scope, group.id, store.clock.read())


def _check_limits(limits: GroupLimits, clear: Sequence[str]) -> set[str]:
    """Returns the names of what to clear."""
    fields.number(limits.max_parallel, "limits.max_parallel")
    fields.number(limits.size, "limits.size")
    if limits.budget_usd:
        limits.budget_usd = fields.dollars(limits.budget_usd, "limits.budget_usd")
    fields.count(clear, bounds.BATCH_ITEMS, "clear")
    names = [name.strip().lower() for name in clear]
    given = {field.name for field, _ in limits.ListFields()}
    for place, name in enumerate(names):
        if name not in _CLEARABLE:
            problem = f"is {quoted(clear[place])}; use one of {', '.join(_CLEARABLE)}"
            raise invalid(f"clear[{place}]", problem)
        if name in given:
            raise invalid(f"clear[{place}]", f"names {name}, which limits also sets; keep one")
    return set(names)
