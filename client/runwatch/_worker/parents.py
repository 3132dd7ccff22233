"""Creates work under a parent that this process holds, and that may be stopped or still pending."""

import weakref
from collections.abc import Sequence
from typing import TypeVar

from runwatch._transport.caller import SHORTEST_TRY, Caller
from runwatch._transport.method import Response, Unary
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.phases import Phase
from runwatch._worker.stop_guard import StopGuard
from runwatch.shared.errors import CallError, NotFound, WrongState
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.worker_service_pb2 import BatchCreateRequest, CreateRequest, OperationSpec

_Create = TypeVar("_Create", CreateRequest, BatchCreateRequest)

# The work of these claims has begun before the answer to its own create.
_unanswered: weakref.WeakValueDictionary[str, ClaimState] = weakref.WeakValueDictionary()


def expect(claim: ClaimState) -> None:
    """Lets the children of a pending claim wait for the create that is in its backlog."""
    _unanswered[claim.as_claimed.id] = claim


async def create(caller: Caller, method: Unary[_Create, Response], request: _Create) -> Response:
    """Makes a create. It raises Stopped if a stop of the enclosing work is why it is refused."""
    specs = [request.spec] if isinstance(request, CreateRequest) else request.specs
    # This is read first, since a parent may be created just after its child has been refused.
    pending = {
        spec.parent_id: claim
        for spec in specs
        if (claim := _unanswered.get(spec.parent_id)) and claim.phase is Phase.PENDING
    }
    while True:
        try:
            return await caller.call(method, request)
        except NotFound as refusal:
            if not (parent := pending.pop(_refused_parent(refusal, specs), None)):
                raise
            await _until_created(caller, parent)
        except WrongState as refusal:
            if id := _refused_parent(refusal, specs):
                await StopGuard(caller, Filter(parent_id=id), request.scope).catch_up()
            raise


async def _until_created(caller: Caller, parent: ClaimState) -> None:
    patience = max(caller.retry_for, SHORTEST_TRY)
    await caller.runtime.until(parent.changes, lambda: parent.phase is not Phase.PENDING, patience)


def _refused_parent(refusal: CallError, specs: Sequence[OperationSpec]) -> str:
    """Returns the id of the parent that a refusal is about, or "" if it is about something else."""
    by_field = {f"specs[{place}].parent_id": spec.parent_id for place, spec in enumerate(specs)}
    return (by_field | {"spec.parent_id": specs[0].parent_id}).get(refusal.field, "")
