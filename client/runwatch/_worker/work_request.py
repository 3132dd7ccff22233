"""A worker's request for work: a BatchClaim, or a Claim for one place or an older server."""

from runwatch._limits import BATCH_ITEMS, WAIT_SECONDS
from runwatch._transport.caller import Caller, new_request_id
from runwatch._worker.acquisition import new_claim_request
from runwatch.v1.operation_pb2 import Scope
from runwatch.v1.worker_service_pb2 import BatchClaimRequest, ClaimRequest, ClaimResponse


class WorkRequest:
    """Asks for up to `count` claims. However often it is sent, it is granted once."""

    def __init__(self, template: ClaimRequest, scope: Scope, count: int) -> None:
        self._single = single = new_claim_request(template)
        single.scope.CopyFrom(scope)
        self._batch: BatchClaimRequest | None = None
        if count > 1:
            self._batch = BatchClaimRequest(
                filter=single.filter,
                lease=single.lease,
                scope=single.scope,
                max_count=min(count, BATCH_ITEMS),
                request_id=new_request_id(),
            )

    async def wait(self, caller: Caller) -> list[ClaimResponse]:
        """Makes one long poll, and returns its claims, which are yet to be confirmed."""
        if self._batch is not None:
            self._batch.wait_seconds = WAIT_SECONDS
            if (answer := await caller.call_if_known("BatchClaim", self._batch)) is not None:
                return list(answer.claims)
            self._batch = None
        self._single.wait_seconds = WAIT_SECONDS
        return _listed(await caller.call("Claim", self._single))

    async def recall(self, caller: Caller, timeout: float) -> list[ClaimResponse]:
        """Returns what the server may have granted just as a long poll was cut."""
        if self._batch is None:
            self._single.wait_seconds = 0
            return _listed(await caller.call_once("Claim", self._single, timeout))
        # A repeat gets all that the first try took, and otherwise takes as little as it can.
        self._batch.wait_seconds, self._batch.max_count = 0, 1
        return list((await caller.call_once("BatchClaim", self._batch, timeout)).claims)


def _listed(claimed: ClaimResponse) -> list[ClaimResponse]:
    return [claimed] if claimed.claim_token else []
