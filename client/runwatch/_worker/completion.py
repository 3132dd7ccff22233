"""Reports how a block of the user's code ended: with a result, or with an exception."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runwatch._models.work_errors import Stopped
from runwatch._worker import exceptions, updates
from runwatch._worker.backlog import Backlog, log_late_refusal
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.exceptions import RetryOn
from runwatch._worker.holder import Holder
from runwatch.shared.errors import (
    AlreadyDone,
    CallError,
    ClaimLost,
    InvalidField,
    LimitExceeded,
    NotFound,
    Overloaded,
    WrongState,
    invalid,
)
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.update_pb2 import Update

logger = logging.getLogger("runwatch")


@dataclass(frozen=True)
class ExitPolicy:
    """How the ending of a block is turned into the ending of its operation."""

    retry_on: RetryOn = ()
    # Tracked work has no queue to go back to when it is interrupted.
    tracked: bool = False
    # A decorated function's return value is meant for its caller, and need not be JSON.
    result_is_optional: bool = False

    def __post_init__(self) -> None:
        # A bad `retry_on` that surfaced only at a failure would keep it from being recorded.
        classes = self.retry_on if isinstance(self.retry_on, tuple) else (self.retry_on,)
        if not all(isinstance(one, type) and issubclass(one, BaseException) for one in classes):
            raise invalid(
                "retry_on", f"is {self.retry_on!r}; pass an exception class, or a tuple of them"
            )


async def complete(
    holder: Holder, policy: ExitPolicy, result: Any, error: BaseException | None
) -> None:
    """Ends the operation, unless it has ended already, and releases the claim."""
    claim = holder.state
    was_never_created = not (claim.held or claim.token)
    if claim.inherited or was_never_created:
        return
    if error is not None and not claim.given_up and is_fault(claim, error):
        claim.output.write(exceptions.traceback_of(error), "stderr")
    ending = _Ending(holder, policy, result if claim.held else None, error)
    # A cancel scope of anyio cancels every await inside it, and this one must get through.
    await claim.runtime.shielded(ending.defer(claim.backlog) if claim.backlog else ending.send())


class _Ending:
    """The last report of a block. It keeps nothing of the user's, since it may be sent later."""

    def __init__(
        self, holder: Holder, policy: ExitPolicy, result: Any, error: BaseException | None
    ) -> None:
        # Keeping the holder keeps the claim from being dropped before its ending is sent.
        self._holder, self._claim, self._policy = holder, holder.state, policy
        self._returned, self._has_result = error is None, result is not None
        # This says why the result cannot be stored.
        self._unfit: CallError | None = None
        # A worker that exits after it was told to stop has not finished its work.
        may_exit = policy.tracked or not self._claim.stop_reason
        self._succeeds = error is None or (may_exit and exceptions.is_clean_exit(error))
        try:
            self._update = (
                _failure(self._claim, policy, error)
                if error is not None and not self._succeeds
                else _success(self._claim.as_claimed.kind, result)
            )
        except (InvalidField, LimitExceeded) as refusal:
            self._do_without_result(refusal)
        # These go before the last update, whichever that turns out to be.
        self._preceding = holder.deferred.before_ending() if holder.deferred else []

    async def defer(self, backlog: Backlog) -> None:
        claim = self._claim
        try:
            sent = backlog.add(self.send, self._update.ByteSize(), essential=not self._has_result)
        except Overloaded as full:
            if self._succeeds and not self._unfit:
                self._succeed_without_result(full)
            sent = backlog.add(self.send, essential=True)
        if await backlog.wait(claim.runtime, sent):
            sent.result()
        else:
            log_late_refusal(sent, f"the result of {claim.as_claimed.id}")

    async def send(self) -> None:
        claim = self._claim
        try:
            try:
                if claim.held:
                    await self._report()
            finally:
                await claim.release()
        except (AlreadyDone, ClaimLost):
            pass
        except CallError as failure:
            gone = claim.optional and isinstance(failure, NotFound)
            if self._returned and not (self._policy.result_is_optional or gone):
                raise
            # The work's own exception or return value matters more than a failure to report it.
            logger.warning("the ending of %s is not recorded: %s", claim.as_claimed.id, failure)
            return
        # Work whose Create was refused has had its warning.
        if self._returned and claim.token and not claim.given_up:
            logger.warning(
                "the result of %s is not recorded: it was no longer held (%s)",
                claim.as_claimed.id,
                claim.refusal or claim.stop_reason or "lost",
            )

    async def _report(self) -> None:
        if self._unfit:
            with suppress(CallError):
                await self._claim.send(*self._preceding, self._update)
            raise self._unfit
        try:
            await self._claim.send(*self._preceding, self._update)
        except WrongState:
            if not self._succeeds:
                raise
            # The run awaits an approval, and whoever claims it after that goes on with it.
            await self._claim.send(updates.requeue())
        except (InvalidField, LimitExceeded) as refusal:
            if not self._succeeds:
                raise
            self._do_without_result(refusal)
            await self._report()

    def _do_without_result(self, refusal: CallError) -> None:
        if self._policy.result_is_optional and self._has_result:
            self._succeed_without_result(refusal)
        else:
            self._unfit, self._update = refusal, updates.fail("bad_result", str(refusal))

    def _succeed_without_result(self, cause: CallError) -> None:
        claim, loss = self._claim, "the return value was not stored"
        self._has_result, self._update = False, _success(claim.as_claimed.kind, None)
        logger.warning("%s succeeds, but %s: %s", claim.as_claimed.id, loss, cause)
        # A decorated function has no progress of its own to overwrite. Tickets see the message, so
        # the cause, which may name parts of the value, goes only to the output.
        claim.progress.set(updates.progress(0, 0, loss))
        claim.output.write(f"[runwatch: {loss}: {cause}]\n", "stderr")


def is_own_stop(claim: ClaimState, error: BaseException) -> bool:
    """Whether an exception only says that this claim has stopped, and is no fault of the work."""
    # In nested blocks of one tree, the stop of one block passes through the others.
    return bool(claim.stop_reason) and all(
        (leaf.operation.root_id or leaf.operation.id) == claim.root_id
        if isinstance(leaf, Stopped)
        else isinstance(leaf, AlreadyDone | ClaimLost) and not claim.left_by_code
        for leaf in exceptions.leaves(error)
    )


def is_fault(claim: ClaimState, error: BaseException) -> bool:
    return not (
        exceptions.is_clean_exit(error)
        or exceptions.is_interruption(error)
        or is_own_stop(claim, error)
    )


def _success(kind: pb.Kind.ValueType, result: Any) -> Update:
    if kind == pb.KIND_RUN:
        return updates.succeed(result)
    if kind == pb.KIND_JOB:
        return updates.exit(0, result)
    return updates.fail("images_missing", "the worker returned before it reported every image")


def _failure(claim: ClaimState, policy: ExitPolicy, error: BaseException) -> Update:
    if claim.stop_reason == "cancelled":
        return updates.cancelled()
    if claim.stop_reason == "shutdown":
        return updates.requeue()
    if exceptions.is_interruption(error):
        return updates.cancelled() if policy.tracked else updates.requeue()
    return exceptions.failure_of(error, policy.retry_on)
