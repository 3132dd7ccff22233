"""Cancelling work and deciding on approvals."""

from runwatch._snapshots.operation import Group, Operation
from runwatch._transport.caller import Caller
from runwatch.v1 import run_pb2
from runwatch.v1 import status_service_pb2 as pb


async def cancel(caller: Caller, id: str, *, reason: str = "", on_behalf_of: str = "") -> Operation:
    """Asks for the work to stop, without waiting for that. Finished work is left as it is."""
    request = pb.CancelRequest(
        id=id, reason=reason, on_behalf_of=on_behalf_of, scope=caller.scope()
    )
    return Operation((await caller.call("Cancel", request)).operation)


async def cancel_group(
    caller: Caller, group: str, *, reason: str = "", on_behalf_of: str = ""
) -> Group:
    """Cancels every unfinished operation that is in the group now."""
    request = pb.CancelGroupRequest(
        group_id=group, reason=reason, on_behalf_of=on_behalf_of, scope=caller.scope()
    )
    return Group((await caller.call("CancelGroup", request)).group)


async def approve(
    caller: Caller, id: str, *, key: str, comment: str = "", on_behalf_of: str = ""
) -> Operation:
    """Lets a run go on. `key` names the question, so the answer cannot land on a later one."""
    return await _decide(caller, id, key, run_pb2.DECISION_APPROVED, comment, on_behalf_of)


async def reject(
    caller: Caller, id: str, *, key: str, comment: str = "", on_behalf_of: str = ""
) -> Operation:
    """Fails a run that awaits the approval `key`."""
    return await _decide(caller, id, key, run_pb2.DECISION_REJECTED, comment, on_behalf_of)


async def _decide(
    caller: Caller,
    id: str,
    key: str,
    decision: run_pb2.Decision.ValueType,
    comment: str,
    on_behalf_of: str,
) -> Operation:
    request = pb.DecideRequest(
        id=id,
        key=key,
        decision=decision,
        comment=comment,
        on_behalf_of=on_behalf_of,
        scope=caller.scope(),
    )
    return Operation((await caller.call("Decide", request)).operation)
