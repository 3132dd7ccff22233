# Generated from asyncio/reporter.py by `make format`. Edit that file instead.
"""The output that claims and reporters can write, and the reports that they can make."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, SupportsFloat

from runwatch._models.operation import Outcome
from runwatch._transport.threads import drive
from runwatch._values.arguments import ExplainsArguments
from runwatch._values.scalars import Money, Seconds, to_link, to_money, to_timestamp
from runwatch._worker import updates
from runwatch._worker.report_sender import Sender
from runwatch.v1 import update_pb2 as pb
from runwatch.v1.generation_pb2 import FailedImage, Image
from runwatch.v1.operation_pb2 import Artifact
from runwatch.v1.update_pb2 import Update


class ReportMethods(ExplainsArguments):
    def __init__(self, sender: Sender) -> None:
        self._sender = sender

    def log(self, line: object = "", *, stream: str = "stdout") -> None:
        """Writes a line of output, as `write` does, and ends it."""
        self._sender.output.write(line, stream, "\n")

    def write(self, text: str | bytes, *, stream: str = "stdout") -> None:
        """Adds text to a stream of the output, and returns at once. Any thread may call it.

        The text is sent within 50 ms, and before any later report. If 8 MiB are unsent, a thread
        waits for up to a second and an event loop does not wait; then the oldest text is dropped,
        and a mark says so. Bytes are read as UTF-8.
        """
        self._sender.output.write(text, stream)

    def metrics(
        self,
        values: Mapping[str, SupportsFloat | None] | None = None,
        /,
        *,
        step: SupportsFloat | None = None,
        **more: SupportsFloat | None,
    ) -> None:
        """Adds a point to each named series, as in `metrics(step=10, loss=0.31)`, like `write`.

        A name such as "train/loss" goes in a dict. A value may be a tensor or an array of one
        element. `step` defaults to one more than the last, which may be an earlier attempt's.
        """
        self._sender.output.metrics(more if values is None else {**values, **more}, step)

    def flush(self) -> None:
        """Waits until all that was written is stored. Raises if the server refused any of it."""
        drive(self._sender.flush_or_raise())

    def report(self, *updates: Update) -> Outcome:
        """Applies several of the contract's Update messages, all or none, as one event."""
        return drive(self._sender.send(*updates))

    def start(self) -> Outcome:
        """Reports that the work itself has begun."""
        return drive(self._sender.send(updates.start()))

    def artifact(
        self,
        name: str,
        url: str | os.PathLike[str] = "",
        *,
        mime_type: str = "",
        size_bytes: int = 0,
        sha256: str = "",
    ) -> Outcome:
        """Links to a file that the work made, replacing an earlier link of the same name."""
        url = to_link(url)
        link = Artifact(
            name=name, url=url, mime_type=mime_type, size_bytes=size_bytes, sha256=sha256
        )
        return drive(self._sender.send(Update(artifact=link)))

    def spend(self, cost_usd: Money, *, key: str = "") -> Outcome:
        """Reports the total that this attempt has spent under `key`, so a repeat adds nothing.

        It suits a total that somebody else keeps. For each payment of your own, use `add_spend`.
        """
        return drive(self._sender.send(updates.spend(cost_usd, key)))

    def add_spend(self, usd: Money, *, key: str = "") -> Outcome:
        """Adds to what has been spent under `key`, once, however often the call is retried.

        It counts even after the work has ended or the claim is lost, so it does not raise then.
        """
        return drive(self._sender.send(updates.add_spend(usd, key)))

    def save_checkpoint(self, checkpoint: Any) -> Outcome:
        """Saves a JSON value for whoever claims the operation next to go on from."""
        return drive(self._sender.send(updates.save_checkpoint(checkpoint)))

    def requeue(
        self, reason: str | None = None, *, after: Seconds | datetime | None = None
    ) -> Outcome:
        """Puts the work back in the queue without using an attempt, not to be claimed till `after`.

        `reason` is "no_capacity", "budget", "max_parallel" or "volume_busy".
        """
        return drive(self._sender.send(updates.requeue(reason, after)))

    def succeed(self, result: Any = None) -> Outcome:
        """Ends a run in success. A job ends by `exit`, and a generation task by its images."""
        return drive(self._sender.send(updates.succeed(result)))

    def fail(
        self, code: str, message: str = "", *, retryable: bool = False, next_action: str = ""
    ) -> Outcome:
        """Fails the attempt, with a stable lower_snake_case word as its `code`.

        A `retryable` failure queues the work again if its policy has attempts left.
        """
        return drive(self._sender.send(updates.fail(code, message, retryable, next_action)))

    def cancelled(self) -> Outcome:
        """Reports that the work has stopped early, which ends it as cancelled."""
        return drive(self._sender.send(updates.cancelled()))

    def request_approval(
        self, key: str, prompt: str = "", *, timeout: Seconds | None = None, optional: bool = False
    ) -> Outcome:
        """Asks for a run's approval, without waiting for the answer.

        A rejection fails the run, unless the approval is `optional`.
        """
        return drive(self._sender.send(updates.request_approval(key, prompt, timeout, optional)))

    def launch(self) -> Outcome:
        """Reports that a job's machine is being launched."""
        return drive(self._sender.send(Update(launch=pb.Launch())))

    def machine_up(
        self, name: str = "", *, cost_per_hour: Money = 0, at: datetime | None = None
    ) -> Outcome:
        """Starts a job's cost clock, and stops that of its previous machine."""
        rate = to_money(cost_per_hour, "cost_per_hour")
        machine = pb.MachineUp(name=name, cost_per_hour=rate, at=to_timestamp(at, "at"))
        return drive(self._sender.send(Update(machine_up=machine)))

    def machine_down(self, *, at: datetime | None = None) -> Outcome:
        """Stops a job's cost clock."""
        machine = pb.MachineDown(at=to_timestamp(at, "at"))
        return drive(self._sender.send(Update(machine_down=machine)))

    def exit(self, exit_code: int, result: Any = None) -> Outcome:
        """Ends a job: in success if `exit_code` is 0, and otherwise in failure."""
        return drive(self._sender.send(updates.exit(exit_code, result)))

    def image(
        self,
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
    ) -> Outcome:
        """Reports that an image is ready.

        The first report about an index stands, and the last pending image ends the task.
        """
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
        return drive(self._sender.send(Update(image=ready)))

    def failed_image(
        self,
        index: int,
        code: str,
        message: str = "",
        *,
        retryable: bool = False,
        next_action: str = "",
    ) -> Outcome:
        """Reports that an image will not be made, which refunds its points."""
        failure = updates.fail(code, message, retryable, next_action).fail
        failed = FailedImage(index=index, failure=failure)
        return drive(self._sender.send(Update(failed_image=failed)))

    def renew_link(
        self, index: int, url: str, *, link_expires_at: datetime | None = None
    ) -> Outcome:
        """Replaces the link to an image that is ready, also after the task has ended."""
        expiry = to_timestamp(link_expires_at, "link_expires_at")
        link = pb.RenewLink(index=index, url=url, link_expires_at=expiry)
        return drive(self._sender.send(Update(renew_link=link)))


class Reporter(ReportMethods):
    """Reports on one operation without claiming it. It needs no state between reports."""

    def progress(
        self, current: SupportsFloat, total: SupportsFloat | None = 0, message: str = ""
    ) -> Outcome:
        """Reports how far the work has come. A `total` of 0, None or less means unknown."""
        return drive(self._sender.send(updates.progress(current, total, message)))
