"""The three ways to get a claim: from the queue, from another holder, or by creating the work."""

import copy
import os
import socket

from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.caller import Caller, new_request_id, wait_seconds
from runwatch._values.relatives import narrowed
from runwatch._values.scalars import Seconds, to_duration
from runwatch._worker import heartbeat, other_holder, parents, updates
from runwatch._worker.claim_state import ClaimState
from runwatch.shared.errors import ClaimLost
from runwatch.shared.limits import BATCH_ITEMS
from runwatch.v1 import worker_service_pb2 as pb
from runwatch.v1.operation_pb2 import KIND_JOB, Scope


def new_lease(worker: str, length: Seconds) -> pb.Lease:
    return pb.Lease(worker=worker, duration=to_duration(length, "lease"))


def _new_claim_request(template: pb.ClaimRequest) -> pb.ClaimRequest:
    """Returns a request whose claim must pass `heartbeat.confirm` before its work begins."""
    request = copy.deepcopy(template)
    request.request_id, request.lease.confirm = new_request_id(), True
    request.lease.worker = request.lease.worker or _process_name()
    return request


def new_batch_claim_request(
    template: pb.ClaimRequest, scope: Scope, count: int
) -> pb.BatchClaimRequest:
    """Returns a request for up to `count` claims. However often it is sent, it is granted once."""
    one = _new_claim_request(template)
    return pb.BatchClaimRequest(
        filter=one.filter,
        lease=one.lease,
        scope=scope,
        max_count=min(count, BATCH_ITEMS),
        request_id=one.request_id,
    )


def _process_name() -> str:
    # This is read at each claim, since a forked child has a name of its own.
    return f"{socket.gethostname()}:{os.getpid()}"


async def claim(
    caller: Caller, template: pb.ClaimRequest, deadline: float, *, poller: Caller | None = None
) -> ClaimState | None:
    """Returns a confirmed claim, or None if no work has matched by `deadline`.

    The claim's calls are made by `caller`, and so is the wait for it unless there is a `poller`.
    """
    poller = poller or caller
    while True:
        try:
            claimed = await poller.long_poll(rpc.CLAIM, _new_claim_request(template), deadline)
        except ClaimLost:
            # An earlier try got a claim whose answer was lost, and that claim has run out.
            continue
        if claimed.claim_token:
            if await heartbeat.confirm(state := heartbeat.hold(caller, claimed)):
                return state
        elif not wait_seconds(deadline):
            return None


async def attach(caller: Caller, token: str) -> ClaimState:
    return heartbeat.hold(caller, await caller.call(rpc.CLAIM, pb.ClaimRequest(claim_token=token)))


async def create(caller: Caller, template: pb.CreateRequest) -> ClaimState | Operation:
    """Creates an operation and claims it in the same step. A job is also started.

    If a limit blocks it, or it has a holder that may be dead, the operation is returned for
    `admission.wait`.
    """
    request = new_create_request(caller, template)
    created = await parents.create(caller, rpc.CREATE, request)
    if not created.claim_token:
        found = Operation(created.operation)
        if found.state == "queued" or other_holder.may_be_dead(found):
            return found
        raise other_holder.refusal(found)
    return await started(heartbeat.hold(caller, claim_of(request, created)))


def new_create_request(caller: Caller, template: pb.CreateRequest) -> pb.CreateRequest:
    request = copy.deepcopy(template)
    request.request_id = new_request_id()
    request.scope.CopyFrom(narrowed(caller.scope(), template.scope))
    request.lease.worker = request.lease.worker or _process_name()
    return request


def claim_of(request: pb.CreateRequest, created: pb.CreateResponse) -> pb.ClaimResponse:
    claimed = pb.ClaimResponse(
        operation=created.operation, claim_token=created.claim_token, checkpoint=created.checkpoint
    )
    claimed.operation.input.CopyFrom(request.spec.input)
    return claimed


async def started(state: ClaimState) -> ClaimState:
    """Starts a job, which its claim has left starting."""
    if state.as_claimed.kind == KIND_JOB:
        try:
            await state.send(updates.start())
        except BaseException:
            await state.release()
            raise
    return state
