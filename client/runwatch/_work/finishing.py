"""What the end of a block of work, by a result or by an exception, does to its operation."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from runwatch._endings import Retryable
from runwatch._errors import (
    AlreadyDone,
    CallError,
    ClaimLost,
    InvalidField,
    LimitExceeded,
    WrongState,
)
from runwatch._values import invalid
from runwatch._work import updates
from runwatch._work.holding import Holding
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.update_pb2 import Update

logger = logging.getLogger("runwatch")

RetryOn = type[BaseException] | tuple[type[BaseException], ...]


@dataclass(frozen=True)
class Terms:
    retry_on: RetryOn = ()
    # The holder's own work has no queue to go back to when it is interrupted.
    own: bool = False

    def __post_init__(self) -> None:
        # Found out only when the work fails, it would keep that failure from being recorded.
        classes = self.retry_on if isinstance(self.retry_on, tuple) else (self.retry_on,)
        if not all(isinstance(one, type) and issubclass(one, BaseException) for one in classes):
            raise invalid(
                "retry_on", f"is {self.retry_on!r}; pass an exception class, or a tuple of them"
            )


async def finish(holding: Holding, terms: Terms, result: Any, error: BaseException | None) -> None:
    if holding.inherited:
        return
    try:
        if not holding.held:
            pass
        elif error is None or (isinstance(error, SystemExit) and terms.own and not error.code):
            await _succeed(holding, result)
        else:
            await _explain(holding, _ending(holding, terms, error), error)
    except (AlreadyDone, ClaimLost):
        pass
    finally:
        holding.release("lost")
    if error is None and not holding.given_up:
        logger.warning(
            "the result of %s is not recorded: it was no longer held (%s)",
            holding.as_claimed.id,
            holding.stop_reason,
        )


async def _succeed(holding: Holding, result: Any) -> None:
    try:
        await holding.send([_success(holding.as_claimed.kind, result)])
    except WrongState:
        # It awaits an approval, and whoever claims it after that goes on.
        await holding.send([updates.requeue()])
    except (InvalidField, LimitExceeded) as refusal:
        with suppress(CallError):
            await holding.send([updates.fail("bad_result", str(refusal))])
        raise


async def _explain(holding: Holding, ending: Update, error: BaseException) -> None:
    """The work's own exception matters more than a failure to report it."""
    try:
        await holding.send([ending])
    except CallError as failure:
        error.add_note(f"Runwatch has not recorded this: {failure}")


def _success(kind: pb.Kind.ValueType, result: Any) -> Update:
    if kind == pb.KIND_RUN:
        return updates.succeed(result)
    if kind == pb.KIND_JOB:
        return updates.exit(0, result)
    return updates.fail("images_missing", "the worker returned before it reported every image")


def _ending(holding: Holding, terms: Terms, error: BaseException) -> Update:
    if holding.stop_reason == "cancelled":
        return updates.cancelled()
    if holding.stop_reason == "shutdown":
        return updates.requeue()
    if not isinstance(error, Exception | SystemExit):
        return updates.cancelled() if terms.own else updates.requeue()
    retryable = isinstance(error, (Retryable, terms.retry_on))
    return updates.fail(_code_of(error), str(error), retryable=retryable)


def _code_of(error: BaseException) -> str:
    """HTTPError is "http_error"."""
    words = re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*", type(error).__name__)
    return "_".join(words).lower()[:64] or "exception"
