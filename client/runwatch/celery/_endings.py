"""Turns the way in which one execution of a task ended into the update that records it."""

from typing import Any, NamedTuple

from celery import states
from celery.exceptions import Ignore, Reject, Retry

from runwatch._worker import exceptions, updates
from runwatch.shared.errors import CallError, too_much
from runwatch.shared.limits import PAYLOAD_BYTES
from runwatch.v1.update_pb2 import Update

# Only this text marks the Ignore of `Task.replace`, after which another task goes on under the id.
_REPLACED = ("Replaced by new task",)


class Ending(NamedTuple):
    update: Update
    # This text goes to the operation's `stderr`.
    detail: str = ""

    @property
    def is_final(self) -> bool:
        return not (self.update.HasField("requeue") or self.update.fail.retryable)


def ending_of(task: Any, state: str, value: Any, *, was_resent: bool) -> Ending:
    """`value` is what the task returned or raised. A task that `was_resent` runs again."""
    request = task.request
    if state == states.SUCCESS:
        if was_resent:
            return _retry(None)
        ignores = task.ignore_result if request.ignore_result is None else request.ignore_result
        return _success(None if ignores else value)
    if state == states.RETRY and isinstance(value, Retry) and (was_resent or value.sig is not None):
        return _retry(value.exc if isinstance(value.exc, BaseException) else None)
    if isinstance(value, Ignore):
        goes_on = was_resent or value.args == _REPLACED
        return Ending(updates.requeue() if goes_on else updates.cancelled())
    # A message that was acknowledged before the task began cannot be put back.
    if isinstance(value, Reject) and value.requeue and task.acks_late and not request.is_eager:
        return Ending(updates.requeue())
    return failure(value)


def failure(error: BaseException, *, retryable: bool = False) -> Ending:
    update = exceptions.failure_of(error, ())
    update.fail.retryable = retryable
    return Ending(update, exceptions.traceback_of(error))


def _retry(cause: BaseException | None) -> Ending:
    if cause is None:
        return Ending(updates.fail("retry", "the task asked for a retry", retryable=True))
    return failure(cause, retryable=True)


def _success(result: Any) -> Ending:
    try:
        update = updates.succeed(result)
        if update.succeed.result.ByteSize() > PAYLOAD_BYTES:
            raise too_much("result", "is over 1 MiB; store it elsewhere and return a link")
    except CallError as refusal:
        return without_result(refusal)
    return Ending(update)


def without_result(cause: CallError) -> Ending:
    return Ending(updates.succeed(None), f"[runwatch: the return value was not stored: {cause}]\n")
