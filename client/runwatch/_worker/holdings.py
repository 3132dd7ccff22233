"""What a session holds, and the renewal that tells the server so."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest

from runwatch._transport import rpc
from runwatch._transport.batching import cut
from runwatch._transport.caller import Caller
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.phases import Phase
from runwatch.shared.errors import BadToken, CallError, NotAllowed
from runwatch.v1.worker_service_pb2 import RenewSessionRequest

logger = logging.getLogger("runwatch")

# Fills in what a renewal says about the worker.
Describe = Callable[[RenewSessionRequest], None]


class Holdings:
    def __init__(self, caller: Caller, session_id: str, describe: Describe) -> None:
        self._caller, self._describe = caller, describe
        self.status = RenewSessionRequest(session_id=session_id)
        # These two change without a lock, since a signal handler may end a claim.
        self.claims: dict[str, ClaimState] = {}
        self.left: set[str] = set()
        # The lock guards the fields below it.
        self._lock = threading.Lock()
        self._open_calls: set[int] = set()
        # The numbers of the last call, and of the last that may have claims which nobody holds.
        self.last_call = self._failed_call = 0

    @property
    def has_strays(self) -> bool:
        """Whether the server may count on the session for claims that it does not hold."""
        return bool(self.left or self._failed_call)

    @contextmanager
    def call(self) -> Iterator[int]:
        """Numbers a call that claims. Its claims must be added before the block ends."""
        with self._lock:
            number = self.last_call = self.last_call + 1
            self._open_calls.add(number)
        is_in_doubt = True
        try:
            yield number
            is_in_doubt = False
        except CallError as error:
            is_in_doubt = self._caller.is_transient(error)
            raise
        finally:
            with self._lock:
                self._open_calls.remove(number)
                if is_in_doubt:
                    self._failed_call = max(self._failed_call, number)

    async def renew(self, patience: float) -> None:
        """Renews the leases and settles the calls that are over. It makes one try."""
        # These are read in this order, so that a claim which has arrived is in one of the lists.
        with self._lock:
            settled = min(self._open_calls, default=self.last_call + 1) - 1
        claims, left = [*self.claims.values()], [*self.left]
        self._describe(self.status)
        # A request has a batch of each, so each gets half the room.
        held = cut(claims, lambda claim: 2 * len(claim.token))
        batches = [*zip_longest(held, cut(left, lambda token: 2 * len(token)))] or [(None, None)]
        for position, (some, gone) in enumerate(batches, 1):
            request = RenewSessionRequest(left_tokens=gone)
            request.MergeFrom(self.status)
            request.settled_call = settled if position == len(batches) else 0
            # They are taken out first, since one may be attached and detached again meanwhile.
            self.left.difference_update(gone or ())
            try:
                await self._send(request, some or [], patience)
            except BaseException:
                self.left.update(token for token in gone or () if token not in self.claims)
                raise
        with self._lock:
            if self._failed_call <= settled:
                self._failed_call = 0

    async def _send(
        self, request: RenewSessionRequest, claims: list[ClaimState], patience: float
    ) -> None:
        request.claim_tokens.extend(claim.token for claim in claims)
        caller = claims[0].caller if claims else self._caller
        try:
            answer = await caller.call_once(rpc.RENEW_SESSION, request, patience)
        except (BadToken, NotAllowed) as refusal:
            # A claim whose token file may yet get a new token in time is kept.
            for claim in (one for one in claims if not one.caller.is_transient(refusal)):
                logger.error("the claim on %s cannot be renewed: %s", claim.as_claimed.id, refusal)
                claim.abandon(refusal)
            raise
        lost, cancelled = set(answer.lost_tokens), set(answer.cancel_requested_tokens)
        for claim in claims:
            if claim.token in cancelled:
                claim.stop("cancelled")
            # A claim whose ending is under way learns more from the answer to that.
            if claim.token in lost and claim.held and claim.phase is not Phase.ENDING:
                caller.runtime.spawn(claim.lose_and_read("lost"))
