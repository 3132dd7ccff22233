"""Finds out whether the holder of work that was asked for by its id has died."""

from datetime import timedelta

from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.caller import Caller
from runwatch._worker import sessions
from runwatch.shared.errors import AlreadyDone, CallError, WrongState
from runwatch.v1.status_service_pb2 import GetRequest

# A renewal makes no event, so the operation has to be read again and again.
_POLL_SECONDS = 0.5


def may_be_dead(operation: Operation) -> bool:
    """Whether the work has a holder, other than this process."""
    return operation.holder is not None and not sessions.is_held_here(operation._message)


def refusal(found: Operation) -> CallError:
    """Says why work that exists cannot be run under its id."""
    if found.failure and found.failure.code == "worker_lost":
        return AlreadyDone(
            f"{found.id} has failed, since its worker was lost on the last attempt; go on with "
            f"`runwatch rerun {found.id} --from-checkpoint`, and allow more attempts next time",
            field="id",
        )
    return (AlreadyDone if found.done else WrongState)(
        f"{found.id} exists and is {found.state}; track this work under another id", field="id"
    )


def describe(held: Operation) -> str:
    assert held.holder
    lease = (held.holder.expires_at - held.holder.last_heard_at) / timedelta(seconds=1)
    return f"{held.holder.worker} holds it; if that has died, its lease ends within {lease:.0f} s"


async def outlast(caller: Caller, held: Operation) -> Operation:
    """Returns the operation once it is queued again, and raises if its holder is heard from."""
    request, found = GetRequest(id=held.id, scope=held._message.scope), held
    heard_at = held._message.holder.last_heard_at
    while found.holder and found._message.holder.last_heard_at == heard_at:
        await caller.runtime.sleep(_POLL_SECONDS)
        found = Operation((await caller.call(rpc.GET, request)).operation)
    # Work that is reserved has a holder who is alive, and about to try again.
    if found.state != "queued" or found.reserved_by:
        raise refusal(found)
    return found
