"""Begins work about which the server decides nothing, whether or not a server answers."""

import time

from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.caller import Caller
from runwatch._transport.presence import SILENCE_SECONDS
from runwatch._worker import acquisition, other_holder, parents, sessions, updates
from runwatch._worker.backlog import Backlog, log_late_refusal
from runwatch._worker.claim_state import ClaimState
from runwatch.shared.errors import CallError, Overloaded
from runwatch.shared.ids import new_id
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.worker_service_pb2 import ClaimResponse, CreateRequest, OperationSpec

# A claim takes about this much memory besides its spec.
_CLAIM_BYTES = 12 * 1024


def applies_to(spec: OperationSpec) -> bool:
    """Whether no answer of the server's could keep this work from running."""
    limited = spec.locks or spec.group_id or spec.parent_id or spec.account
    return not (spec.id or limited or spec.policy.ByteSize())


async def begin(caller: Caller, template: CreateRequest) -> ClaimState:
    """Returns a claim within two seconds. It is pending if the server has not answered by then."""
    request = acquisition.new_create_request(caller, template)
    request.spec.id = new_id(request.spec.WhichOneof("kind"))
    backlog = Backlog(caller)
    expected = ClaimResponse(operation=_expected(request))
    claim = ClaimState(backlog.caller, expected, backlog=backlog, runtime=caller.runtime)
    try:
        created = backlog.add_first(
            lambda: _create(claim, request), request.ByteSize() + _CLAIM_BYTES
        )
    except Overloaded as full:
        claim.abandon(full)
        backlog.warn_of_loss(full)
        return claim
    try:
        answered = await backlog.wait(caller.runtime, created, SILENCE_SECONDS)
    except BaseException:
        backlog.add(lambda: claim.send(updates.cancelled()), essential=True)
        raise
    if answered:
        created.result()
        claim.clock_offset = claim.as_claimed.created_at.ToNanoseconds() - time.time_ns()
    else:
        parents.expect(claim)
        log_late_refusal(created, request.spec.id)
    return claim


async def _create(claim: ClaimState, request: CreateRequest) -> None:
    session = sessions.shared(claim.caller)
    request.session.id = session.id
    try:
        created = await claim.caller.call(rpc.CREATE, request)
        if not created.claim_token:
            raise other_holder.refusal(Operation(created.operation))
    except CallError as refusal:
        claim.abandon(refusal)
        raise
    claim.grant(acquisition.claim_of(request, created))
    await acquisition.started(session, session.add(claim))


def _expected(request: CreateRequest) -> pb.Operation:
    """Returns the operation as the server will make it, as far as that is known here."""
    spec = request.spec
    operation = pb.Operation(
        id=spec.id,
        name=spec.name,
        scope=request.scope,
        kind=pb.KIND_JOB if spec.HasField("job") else pb.KIND_RUN,
        state=pb.STATE_RUNNING,
        attempt=1,
        tags=spec.tags,
        priority=spec.priority,
        input=spec.input,
    )
    operation.created_at.FromNanoseconds(time.time_ns())
    return operation
