"""Each thing that a report can say. Reporters and claims have a method for each."""

from datetime import UTC, datetime, timedelta
from typing import Any

from runwatch import _values as values
from runwatch._snapshots.operation import QUEUE_REASONS
from runwatch._values import Money, Seconds, to_money, to_text, to_timestamp
from runwatch.v1 import update_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.generation_pb2 import FailedImage, Image
from runwatch.v1.operation_pb2 import Artifact
from runwatch.v1.run_pb2 import ApprovalRequest
from runwatch.v1.update_pb2 import Update


def start() -> Update:
    """The work itself has begun."""
    return Update(start=pb.Start())


def progress(current: int, total: int = 0, message: str = "") -> Update:
    """`total` is 0 when unknown."""
    update = Update()
    try:
        update.progress.current, update.progress.total = current, total
    except (TypeError, ValueError):
        raise values.invalid("progress", f"is {current!r} of {total!r}; use integers") from None
    if current < 0 or total < 0:
        raise values.invalid("progress", f"is {current} of {total}; neither may be negative")
    if message:
        update.progress.message = to_text(message)
    return update


def artifact(
    name: str, url: str = "", *, mime_type: str = "", size_bytes: int = 0, sha256: str = ""
) -> Update:
    """A link to a file that the work made. It replaces an earlier one of the same name."""
    link = Artifact(name=name, url=url, mime_type=mime_type, size_bytes=size_bytes, sha256=sha256)
    return Update(artifact=link)


def spend(cost_usd: Money, *, key: str = "") -> Update:
    """What this attempt has spent under `key` so far: a total, so a repeat adds nothing."""
    return Update(spend=pb.Spend(cost_usd=to_money(cost_usd, "cost_usd"), key=key))


def save_checkpoint(checkpoint: Any) -> Update:
    """Where to go on from. Whoever claims the operation next receives it."""
    return Update(checkpoint=values.to_json(checkpoint, "checkpoint"))


def requeue(reason: str | None = None, *, after: Seconds | datetime | None = None) -> Update:
    """Back to the queue, without using an attempt. It cannot be claimed until `after`."""
    if not isinstance(after, datetime | None):
        delay = values.to_duration(after, "after")
        after = datetime.now(UTC) + (delay.ToTimedelta() if delay else timedelta())
    update = pb.Requeue(next_attempt_at=to_timestamp(after, "after"))
    if reason:
        update.reason = QUEUE_REASONS.number(reason, "reason")
    return Update(requeue=update)


def succeed(result: Any = None) -> Update:
    """Ends a run. A job ends by `exit`, and a generation task by its images."""
    return Update(succeed=pb.Succeed(result=values.optional_json(result, "result")))


def fail(code: str, message: str = "", *, retryable: bool = False, next_action: str = "") -> Update:
    """Fails the attempt. `code` is a stable lower_snake_case word."""
    return Update(fail=_failure(code, message, retryable, next_action))


def cancelled() -> Update:
    """The work has stopped early."""
    return Update(cancelled=pb.Cancelled())


def request_approval(key: str, prompt: str = "", *, timeout: Seconds | None = None) -> Update:
    """Asks for a run's approval, without waiting for the answer."""
    length = values.to_duration(timeout, "timeout")
    return Update(request_approval=ApprovalRequest(key=key, prompt=prompt, timeout=length))


def launch() -> Update:
    """A job's machine is being launched."""
    return Update(launch=pb.Launch())


def machine_up(name: str = "", *, cost_per_hour: Money = 0, at: datetime | None = None) -> Update:
    """Starts a job's cost clock, and stops the previous machine's."""
    rate = to_money(cost_per_hour, "cost_per_hour")
    return Update(machine_up=pb.MachineUp(name=name, cost_per_hour=rate, at=to_timestamp(at, "at")))


def machine_down(*, at: datetime | None = None) -> Update:
    """Stops a job's cost clock."""
    return Update(machine_down=pb.MachineDown(at=to_timestamp(at, "at")))


def exit(exit_code: int, result: Any = None) -> Update:
    """Ends a job: in success if `exit_code` is 0."""
    return Update(exit=pb.Exit(exit_code=exit_code, result=values.optional_json(result, "result")))


def image(
    index: int,
    url: str = "",
    *,
    mime_type: str = "",
    width: int = 0,
    height: int = 0,
    sha256: str = "",
    revised_prompt: str = "",
    points: Money | None = None,
    expires_at: datetime | None = None,
    link_expires_at: datetime | None = None,
    retained_until: datetime | None = None,
    generation_id: str = "",
    ref: str = "",
) -> Update:
    """An image is ready. The first word on an index stands, and the last image ends the task."""
    ready = Image(
        index=index,
        url=url,
        mime_type=mime_type,
        width=width,
        height=height,
        sha256=sha256,
        revised_prompt=revised_prompt,
        points=to_money(points, "points"),
        expires_at=to_timestamp(expires_at, "expires_at"),
        link_expires_at=to_timestamp(link_expires_at, "link_expires_at"),
        retained_until=to_timestamp(retained_until, "retained_until"),
        generation_id=generation_id,
        ref=ref,
    )
    return Update(image=ready)


def failed_image(
    index: int, code: str, message: str = "", *, retryable: bool = False, next_action: str = ""
) -> Update:
    """An image will not be made. Its points are refunded."""
    failure = _failure(code, message, retryable, next_action)
    return Update(failed_image=FailedImage(index=index, failure=failure))


def renew_link(index: int, url: str, *, link_expires_at: datetime | None = None) -> Update:
    """A new link to an image that is ready, also after the task has ended."""
    expiry = to_timestamp(link_expires_at, "link_expires_at")
    return Update(renew_link=pb.RenewLink(index=index, url=url, link_expires_at=expiry))


def _failure(code: str, message: str, retryable: bool, next_action: str) -> Failure:
    return Failure(
        code=code, message=to_text(message), retryable=retryable, next_action=to_text(next_action)
    )
