"""The three ways to get a claim: from the queue, from another holder, or by creating the work."""

import copy
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.batching import cut
from runwatch._transport.caller import Caller, deadline_after, new_request_id, wait_seconds
from runwatch._transport.method import Unary
from runwatch._values.relatives import narrowed
from runwatch._values.scalars import Seconds, to_duration
from runwatch._worker import other_holder, parents, sessions, updates
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.phases import Drain
from runwatch._worker.session import Session
from runwatch.shared.errors import CallError, ClaimLost
from runwatch.v1 import worker_service_pb2 as pb
from runwatch.v1.operation_pb2 import KIND_JOB

_Request = TypeVar("_Request", pb.ClaimRequest, pb.BatchClaimRequest)
_Answer = TypeVar("_Answer", pb.ClaimResponse, pb.BatchClaimResponse)

# The poll of a worker that has died can stay open, and be given work. So only a brief poll may do
# without `confirm`. A busy worker makes no others, and an idle one has time for the heartbeat.
_BRIEF_POLL, _LONG_POLL = 1, 30


def new_lease(worker: str, length: Seconds) -> pb.Lease:
    return pb.Lease(worker=worker, duration=to_duration(length, "lease"))


def new_claim_request(template: _Request, session: pb.Session) -> _Request:
    """Returns a request that is granted once, however often it is sent."""
    request = copy.deepcopy(template)
    request.request_id = new_request_id()
    request.lease.worker = request.lease.worker or _process_name()
    request.session.CopyFrom(session)
    return request


async def poll(
    caller: Caller,
    method: Unary[_Request, _Answer],
    request: _Request,
    deadline: float,
    *,
    idle: bool,
) -> _Answer:
    """Makes one wait for work. The claims of an `idle` one must pass `confirm`."""
    request.lease.confirm = idle
    until = min(deadline, deadline_after(_LONG_POLL if idle else _BRIEF_POLL))
    return await caller.long_poll(method, request, until)


async def confirm(caller: Caller, claims: Sequence[ClaimState]) -> None:
    """Tells the server that their work is about to begin. Some may turn out to be lost."""
    for batch in cut(claims, lambda claim: len(claim.token)):
        request = pb.HeartbeatRequest(claim_tokens=[claim.token for claim in batch])
        lost = set((await caller.call(rpc.HEARTBEAT, request)).lost_tokens)
        for claim in batch:
            if claim.token in lost:
                claim.lose("lost")


def _process_name() -> str:
    # This is read at each claim, since a forked child has a name of its own.
    return f"{socket.gethostname()}:{os.getpid()}"


async def claim(caller: Caller, template: pb.ClaimRequest, deadline: float) -> ClaimState | None:
    """Returns a claim, or None if no work has matched by `deadline`."""
    answer = await claim_once(caller, template, deadline, idle=False)
    while not isinstance(answer, ClaimState):
        if not wait_seconds(deadline):
            return None
        answer = await claim_once(caller, template, deadline, idle=True)
    return answer


async def claim_once(
    caller: Caller,
    template: pb.ClaimRequest,
    deadline: float,
    *,
    idle: bool,
    poller: Caller | None = None,
) -> ClaimState | pb.ClaimResponse:
    """Returns a claim, or the answer that has none.

    The claim's calls are made by `caller`, and so is the wait for it unless there is a `poller`.
    """
    session, state = sessions.shared(caller), None
    try:
        while not (state and state.held):
            if state:
                await state.release()
            # ClaimLost means that an earlier try's answer was lost, and its claim has run out.
            with session.call() as terms, suppress(ClaimLost):
                request = new_claim_request(template, terms)
                claimed = await poll(poller or caller, rpc.CLAIM, request, deadline, idle=idle)
                if not claimed.claim_token:
                    return claimed
                state = session.add(ClaimState(caller, claimed))
            await session.opened()
            if idle and state and state.held:
                await confirm(poller or caller, [state])
    except CallError:
        if state:
            state.abandon()
        raise
    except BaseException:
        # The process may be about to end, and work that has not begun must not lose an attempt.
        await caller.runtime.shielded(_undo(session, state))
        raise
    return state


async def _undo(session: Session, state: ClaimState | None) -> None:
    if state:
        state.sender.caller = replace(state.caller, retry_for=0)
        await hand_back(state)
    else:
        await session.renew_now()


async def hand_back(claim: ClaimState) -> None:
    """Puts work back into the queue without using an attempt, whether or not it has begun."""
    try:
        if claim.held:
            claim.drain = Drain.OVER
            with suppress(CallError):
                await claim.send(updates.requeue())
    finally:
        claim.abandon()
    if not claim.in_block:
        await claim.release()


async def attach(caller: Caller, token: str) -> ClaimState:
    session = sessions.shared(caller)
    request = pb.ClaimRequest(claim_token=token, session=pb.Session(id=session.id))
    try:
        state = session.add(ClaimState(caller, await caller.call(rpc.CLAIM, request)))
    except BaseException as error:
        if token not in session.claims and not isinstance(error, ClaimLost):
            session.let_go(token)
        raise
    # A renewal that let the claim go may have arrived after this call, and the next undoes that.
    session.renew_soon()
    return await _watched(session, state)


async def create(caller: Caller, template: pb.CreateRequest) -> ClaimState | Operation:
    """Creates an operation and claims it in the same step. A job is also started.

    If a limit blocks it, or it has a holder that may be dead, the operation is returned for
    `admission.wait`.
    """
    request, session = new_create_request(caller, template), sessions.shared(caller)
    with session.call() as terms:
        request.session.CopyFrom(terms)
        created = await parents.create(caller, rpc.CREATE, request)
        if created.claim_token:
            state = session.add(ClaimState(caller, claim_of(request, created)))
    if not created.claim_token:
        found = Operation(created.operation)
        if found.state == "queued" or other_holder.may_be_dead(found):
            return found
        raise other_holder.refusal(found)
    return await started(session, state)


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


async def started(session: Session, state: ClaimState) -> ClaimState:
    """Gets the claim of a create ready for its work."""
    return await start(await _watched(session, state))


async def start(state: ClaimState) -> ClaimState:
    """Starts a job, which its claim has left starting."""
    if state.as_claimed.kind == KIND_JOB:
        try:
            await state.send(updates.start())
        except BaseException:
            await state.release()
            raise
    return state


async def _watched(session: Session, state: ClaimState) -> ClaimState:
    try:
        await session.opened()
    except BaseException:
        state.abandon()
        raise
    return state
