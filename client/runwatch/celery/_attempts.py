"""Brings an operation to the attempt that Celery is running.

Each process reports for itself, so a retry may reach the server before the failure that caused it,
and a redelivery finds the operation still held by a process that has died.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from runwatch._transport import rpc
from runwatch._transport.caller import Caller, new_request_id
from runwatch._worker import updates
from runwatch.celery._specs import MOST_ATTEMPTS, TAGS
from runwatch.shared.errors import AlreadyDone, IdTaken, NotAllowed, WrongState
from runwatch.shared.tags import SCHEDULER_TAG
from runwatch.v1 import worker_service_pb2 as pb
from runwatch.v1.operation_pb2 import STATE_QUEUED, Filter, Operation
from runwatch.v1.status_service_pb2 import GetRequest
from runwatch.v1.update_pb2 import Update

# An execution that asked for a retry was alive, and may need this long to reconnect and say so.
_RETRY_SECONDS = 5.0
# Any other holder has most likely died, but it may be about to report that it put the task back.
_HOLDER_SECONDS = 1.0
# This outlasts the lease of a dead holder, which a token without `cancel` has to wait for.
_LONGEST_WAIT = 45.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5

_LOST = updates.fail("worker_lost", "Celery delivered the task again", retryable=True)
_UNREPORTED = updates.fail("retry", "Celery retried the task; its worker did not say why", True)


async def claim(
    caller: Caller,
    spec: pb.OperationSpec,
    lease: pb.Lease,
    session: pb.Session,
    retries: int,
    is_overtaken: Callable[[Operation], bool],
) -> pb.ClaimResponse:
    """Claims the attempt that follows `retries` retries.

    The answer has no token if the operation has ended, or if `is_overtaken` says so.
    """
    created = await (create(caller, spec) if retries else create(caller, spec, lease, session))
    found = created.operation
    if created.claim_token:
        return pb.ClaimResponse(operation=found, claim_token=created.claim_token)
    expected, since = found.attempt, time.monotonic()
    while not (found.done or is_overtaken(found)):
        if found.attempt > expected:
            # Earlier executions are catching up, so the next of them gets its full time.
            expected, since = found.attempt, time.monotonic()
        if (waited := time.monotonic() - since) > _LONGEST_WAIT:
            raise WrongState(f"{found.id} stays held by another worker, or blocked by a limit")
        is_behind = found.attempt <= min(retries, MOST_ATTEMPTS - 1)
        is_overdue = waited > (_RETRY_SECONDS if is_behind else _HOLDER_SECONDS)
        pause = min(_SHORTEST_PAUSE + waited / 2, _LONGEST_PAUSE)
        if found.state == STATE_QUEUED and not is_behind:
            request = pb.ClaimRequest(
                filter=Filter(ids=[found.id]),
                lease=lease,
                session=session,
                request_id=new_request_id(),
            )
            if (claimed := await caller.call_in_scope(rpc.CLAIM, request)).claim_token:
                return claimed
        elif is_overdue and found.attempt < MOST_ATTEMPTS:
            with suppress(NotAllowed):
                await force(caller, found, _UNREPORTED if found.state == STATE_QUEUED else _LOST)
                expected, pause = found.attempt + 1, 0
        await caller.runtime.sleep(pause)
        found = await _get(caller, found.id)
    return pb.ClaimResponse(operation=found)


def retries_of(operation: Operation) -> int:
    """Counts the retries that are recorded. The other attempts were lost with their workers."""
    return sum(one.failure.code not in ("", _LOST.fail.code) for one in operation.attempts)


async def create(
    caller: Caller,
    spec: pb.OperationSpec,
    lease: pb.Lease | None = None,
    session: pb.Session | None = None,
) -> pb.CreateResponse:
    """Creates the operation, or finds it. A retry or a replacement may differ from its spec."""
    request = pb.CreateRequest(spec=spec, lease=lease, session=session)
    if lease is not None:
        request.request_id = new_request_id()
    try:
        return await caller.call_in_scope(rpc.CREATE, request)
    except IdTaken:
        found = await _get(caller, spec.id)
        if found.tags.get(SCHEDULER_TAG) != TAGS[SCHEDULER_TAG]:
            raise
        return pb.CreateResponse(operation=found)


async def force(caller: Caller, found: Operation, failure: Update) -> None:
    """Fails the attempt that was found, whoever holds it, unless it is over by now."""
    request = pb.ReportRequest(
        id=found.id,
        scope=found.scope,
        updates=[failure],
        attempt=found.attempt,
        force=True,
        request_id=new_request_id(),
    )
    with suppress(AlreadyDone, WrongState):
        await caller.call(rpc.REPORT, request)


async def _get(caller: Caller, id: str) -> Operation:
    return (await caller.call_in_scope(rpc.GET, GetRequest(id=id))).operation
