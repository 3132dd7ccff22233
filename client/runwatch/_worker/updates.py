"""Builds the Update messages that both the public methods and the worker's own code send."""

import math
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, SupportsFloat

from runwatch._secrets.commands import without_arguments
from runwatch._values.json import optional_json, to_json
from runwatch._values.scalars import Money, Seconds, to_duration, to_money, to_text, to_timestamp
from runwatch._values.tensors import NotOneNumber, to_number
from runwatch.shared.enums import QUEUE_REASONS
from runwatch.shared.errors import invalid
from runwatch.shared.states import FINAL
from runwatch.v1 import update_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.operation_pb2 import STATE_SUCCEEDED, State
from runwatch.v1.run_pb2 import ApprovalRequest
from runwatch.v1.update_pb2 import Update

_GIVING_UP = {"succeed", "exit", "fail", "cancelled", "requeue"}
_LAST = _GIVING_UP | {"image", "failed_image"}
_LARGEST_COUNT = 2**63 - 1
# A fraction is scaled up until it is whole, or until its total has reached this size.
_FINEST_TOTAL = 10**6


def gives_up(updates: Iterable[Update]) -> bool:
    """Whether a report ends the work or puts it back into the queue."""
    return any(update.WhichOneof("update") in _GIVING_UP for update in updates)


def may_end(updates: Iterable[Update]) -> bool:
    """Whether a report may be the last, as any image's may."""
    return any(update.WhichOneof("update") in _LAST for update in updates)


def is_last_image(updates: Iterable[Update], state: State.ValueType) -> bool:
    """Whether a report that left a task in `state` ended it by its images, and not by a budget."""
    if state not in FINAL:
        return False
    names = {update.WhichOneof("update") for update in updates}
    has_image = not names.isdisjoint(("image", "failed_image"))
    return has_image and (state == STATE_SUCCEEDED or "spend" not in names)


def start() -> Update:
    return Update(start=pb.Start())


def progress(current: SupportsFloat | None, total: SupportsFloat | None, message: str) -> Update:
    update = Update()
    update.progress.current, update.progress.total = _whole(_count(current), _count(total))
    if message is not None:
        update.progress.message = to_text(message)
    return update


def _count(number: SupportsFloat | None) -> float:
    """Returns 0 for the ways in which programs say "unknown": None, -1, NaN and infinity."""
    try:
        count = to_number(number) or 0
    except NotOneNumber as problem:
        raise invalid("progress", f"has {number!r:.100} as a count, which {problem}") from None
    return min(count, _LARGEST_COUNT) if 0 < count < math.inf else 0


def _whole(current: float, total: float) -> tuple[int, int]:
    """Returns the same fraction in whole numbers, so that 0.5 of 1 is 5 of 10."""
    while 0 < max(current, total) < _FINEST_TOTAL and total:
        if all(math.isclose(count, round(count), rel_tol=1e-7) for count in (current, total)):
            break
        current, total = current * 10, total * 10
    return round(current), round(total)


def spend(cost_usd: Money, key: str) -> Update:
    return Update(spend=pb.Spend(cost_usd=to_money(cost_usd, "cost_usd"), key=key))


def add_spend(usd: Money, key: str) -> Update:
    # The server would call a missing amount `cost_usd`, which is not what the caller left out.
    if not (amount := to_money(usd, "usd")):
        raise invalid("usd", "is required")
    return Update(spend=pb.Spend(add_usd=amount, key=key))


def save_checkpoint(checkpoint: Any) -> Update:
    return Update(checkpoint=to_json(checkpoint, "checkpoint", lenient=True))


def requeue(reason: str | None = None, after: Seconds | datetime | None = None) -> Update:
    if not isinstance(after, datetime | None):
        delay = to_duration(after, "after")
        after = datetime.now(UTC) + (delay.ToTimedelta() if delay else timedelta())
    update = pb.Requeue(next_attempt_at=to_timestamp(after, "after"))
    if reason:
        update.reason = QUEUE_REASONS.number(reason, "reason")
    return Update(requeue=update)


def succeed(result: Any) -> Update:
    return Update(succeed=pb.Succeed(result=optional_json(result, "result", lenient=True)))


def exit(exit_code: int, result: Any) -> Update:
    # Windows gives exit codes as unsigned numbers, and the contract's field is signed.
    if 2**31 <= exit_code < 2**32:
        exit_code -= 2**32
    converted = optional_json(result, "result", lenient=True)
    return Update(exit=pb.Exit(exit_code=exit_code, result=converted))


def fail(code: str, message: str, retryable: bool = False, next_action: str = "") -> Update:
    # A handler often passes on the text of the exception that it has caught.
    message = without_arguments(str(message), sys.exception())
    failure = Failure(
        code=code, message=to_text(message), retryable=retryable, next_action=to_text(next_action)
    )
    return Update(fail=failure)


def cancelled() -> Update:
    return Update(cancelled=pb.Cancelled())


def request_approval(key: str, prompt: str, timeout: Seconds | None, optional: bool) -> Update:
    length = to_duration(timeout, "timeout")
    question = ApprovalRequest(key=key, prompt=prompt, timeout=length, optional=optional)
    return Update(request_approval=question)
