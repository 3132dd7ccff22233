"""Reports how a block of the user's code ended: with a result, or with an exception."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runwatch._errors import (
    AlreadyDone,
    CallError,
    ClaimLost,
    InvalidField,
    LimitExceeded,
    WrongState,
    invalid,
)
from runwatch._work_errors import Stopped
from runwatch._worker import exceptions, updates
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.exceptions import RetryOn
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
    claim: ClaimState, policy: ExitPolicy, result: Any, error: BaseException | None
) -> None:
    """Ends the operation, unless it has ended already, and releases the claim."""
    if claim.inherited:
        return
    if error is not None and not claim.given_up and is_fault(claim, error):
        claim.output.write(exceptions.traceback_of(error), "stderr")
    last = _report_and_release(claim, policy, result, error) if claim.held else claim.release()
    try:
        # A cancel scope of anyio cancels every await inside it, and this one must get through.
        await claim.caller.runtime.shielded(last)
    except (AlreadyDone, ClaimLost):
        pass
    except CallError as failure:
        if error is None and not policy.result_is_optional:
            raise
        # The work's own exception or return value matters more than a failure to report it.
        logger.warning("the ending of %s is not recorded: %s", claim.as_claimed.id, failure)
        return
    finally:
        claim.abandon()
    if error is None and not claim.given_up:
        logger.warning(
            "the result of %s is not recorded: it was no longer held (%s)",
            claim.as_claimed.id,
            claim.refusal or claim.stop_reason,
        )


def is_own_stop(claim: ClaimState, error: BaseException) -> bool:
    """Whether an exception only says that this claim has stopped, and is no fault of the work."""
    given_up_by_code = claim.given_up and not claim.handed_back
    return bool(claim.stop_reason) and all(
        leaf.operation.id == claim.as_claimed.id
        if isinstance(leaf, Stopped)
        else isinstance(leaf, AlreadyDone | ClaimLost) and not given_up_by_code
        for leaf in exceptions.leaves(error)
    )


def is_fault(claim: ClaimState, error: BaseException) -> bool:
    return not (
        exceptions.is_clean_exit(error)
        or exceptions.is_interruption(error)
        or is_own_stop(claim, error)
    )


async def _report_and_release(
    claim: ClaimState, policy: ExitPolicy, result: Any, error: BaseException | None
) -> None:
    try:
        await _report(claim, policy, result, error)
    finally:
        await claim.release()


async def _report(
    claim: ClaimState, policy: ExitPolicy, result: Any, error: BaseException | None
) -> None:
    # A worker that exits after it was told to stop has not finished its work.
    may_exit = policy.tracked or not claim.stop_reason
    if error is None or (may_exit and exceptions.is_clean_exit(error)):
        await _succeed(claim, policy, result)
    else:
        await claim.send(_ending(claim, policy, error))


async def _succeed(claim: ClaimState, policy: ExitPolicy, result: Any) -> None:
    try:
        await claim.send(_success(claim.as_claimed.kind, result))
    except WrongState:
        # The run awaits an approval, and whoever claims it after that goes on with it.
        await claim.send(updates.requeue())
    except (InvalidField, LimitExceeded) as refusal:
        if policy.result_is_optional and result is not None:
            _note_lost_result(claim, refusal)
            await _succeed(claim, policy, None)
            return
        with suppress(CallError):
            await claim.send(updates.fail("bad_result", str(refusal)))
        raise


def _note_lost_result(claim: ClaimState, refusal: CallError) -> None:
    loss = "the return value was not stored"
    logger.warning("%s succeeds, but %s: %s", claim.as_claimed.id, loss, refusal)
    # A decorated function has no progress of its own to overwrite. Tickets see the message, so the
    # cause, which may name parts of the value, goes only to the output.
    claim.set_progress(updates.progress(0, 0, loss))
    claim.output.write(f"[runwatch: {loss}: {refusal}]\n", "stderr")


def _success(kind: pb.Kind.ValueType, result: Any) -> Update:
    if kind == pb.KIND_RUN:
        return updates.succeed(result)
    if kind == pb.KIND_JOB:
        return updates.exit(0, result)
    return updates.fail("images_missing", "the worker returned before it reported every image")


def _ending(claim: ClaimState, policy: ExitPolicy, error: BaseException) -> Update:
    if claim.stop_reason == "cancelled":
        return updates.cancelled()
    if claim.stop_reason == "shutdown":
        return updates.requeue()
    if exceptions.is_interruption(error):
        return updates.cancelled() if policy.tracked else updates.requeue()
    return exceptions.failure_of(error, policy.retry_on)
