"""Waits until one operation is admitted past a lock, a limit, a retry's delay or a dead holder."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.caller import SHORTEST_TRY, Caller
from runwatch._transport.threads import THREADS, in_thread
from runwatch._worker import acquisition, other_holder
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.stop_guard import StopGuard
from runwatch.shared.errors import AlreadyDone, CallError, WrongState
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.worker_service_pb2 import ClaimRequest, Lease

logger = logging.getLogger("runwatch")


def obstacle(operation: Operation) -> str:
    """Says which limit blocks an operation, or who holds it."""
    blocker, group = operation.blocker, operation.group_id
    if blocker is None or operation._message.blocker.no_worker:
        return other_holder.describe(operation) if operation.holder else ""
    if operation.queue_reason == "budget":
        return f"{blocker.group_id or group} has reached its budget"
    if operation.queue_reason == "winding_down" and operation.winding_down_until:
        return "its stalled attempt has yet to stop"
    if operation.queue_reason == "winding_down":
        return f"its original, {blocker.holder_id}, is winding down"
    if blocker.kept:
        return f"{blocker.lock} is kept for {blocker.holder_id}"
    if blocker.lock:
        stopping = ", which is winding down" if blocker.winding_down else ""
        return f"{blocker.lock} is held by {blocker.holder_id or 'other work'}{stopping}"
    if not blocker.max_parallel:
        return f"account {blocker.account} is paused" if blocker.account else f"{group} is paused"
    where = f"for account {blocker.account}" if blocker.account else f"in {group}"
    return f"{blocker.active} of {blocker.max_parallel} running {where}"


async def wait(
    caller: Caller, queued: Operation, lease: Lease, on_blocked: Callable[[Operation], object]
) -> ClaimState:
    """Claims the operation as soon as it can, through any outage, and renews its reservation.

    `on_blocked` is called whenever another kind of limit blocks it. It raises AlreadyDone if the
    operation ends meanwhile, and WrongState if somebody else takes it.

    If the operation has a holder, it calls `on_blocked` too, and first waits for that lease to run
    out. It raises WrongState as soon as the holder is heard from.
    """
    waiting = _wait(caller, queued, lease, on_blocked)
    if caller.runtime is not THREADS or threading.current_thread() is not threading.main_thread():
        return await waiting
    # Ctrl-C is a usual end to this wait. Raised while gRPC sets up a call, it would leave a
    # channel that can never be closed.
    answer = in_thread(waiting)
    try:
        return await THREADS.result(answer)
    finally:
        answer.cancel()


async def _wait(
    caller: Caller, queued: Operation, lease: Lease, on_blocked: Callable[[Operation], object]
) -> ClaimState:
    scope, id = queued._message.scope, queued.id
    guard = StopGuard(caller, Filter(ids=[id]), scope)
    patient = replace(guard.caller, retry_for=math.inf)
    template, told = ClaimRequest(filter=Filter(ids=[id]), lease=lease, scope=scope), None
    if queued.holder:
        on_blocked(queued)
        queued = await other_holder.outlast(patient, queued)
    while queued.state == "queued":
        if obstacle(queued) and told != (told := queued.queue_reason):
            on_blocked(queued)
        template.while_reason = queued._message.queue_reason
        answer = await acquisition.claim_once(caller, template, math.inf, idle=True, poller=patient)
        if isinstance(answer, ClaimState):
            return answer
        queued = Operation(answer.operation)
    await guard.check_after(queued)
    if queued.done:
        why = queued.cancel_detail.reason if queued.cancel_detail else ""
        raise AlreadyDone(
            f"{id} ended as {queued.state} before its turn came{f' ({why})' if why else ''}"
        )
    raise WrongState(f"{id} was taken by another worker while this one waited for its turn")


async def withdraw(caller: Caller, queued: Operation, reason: str) -> None:
    """Cancels work that was created to wait for admission, unless another worker has it by now.

    If that fails, the work is cancelled all the same, when its reservation runs out.
    """
    if not queued.reserved_by or queued.attempt > 1:
        return
    id, scope = queued.id, queued._message.scope
    with suppress(CallError):
        answer = await caller.call_once(
            rpc.GET, status.GetRequest(id=id, scope=scope), SHORTEST_TRY
        )
        found = answer.operation
        # A claim that was granted just as the wait ended has put the work back into the queue.
        taken_by = [attempt.worker for attempt in found.attempts if found.attempt == 1]
        if queued.reserved_by in (found.reserved_by, *taken_by):
            request = status.CancelRequest(id=id, reason=reason, scope=scope)
            await caller.call_once(rpc.CANCEL, request, SHORTEST_TRY)


async def wait_as_tracked(caller: Caller, queued: Operation, lease: Lease) -> ClaimState:
    def tell(blocked: Operation) -> None:
        logger.warning("%s waits for its turn: %s", blocked.id, obstacle(blocked))

    try:
        state = await wait(caller, queued, lease, tell)
    except CallError:
        raise
    except BaseException:
        await caller.runtime.shielded(withdraw(caller, queued, "interrupted before its turn"))
        raise
    return await acquisition.start(state)
