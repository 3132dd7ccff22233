"""Sends reports, joining those that are made at the same time into one BatchReport."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from runwatch._models.operation import Outcome
from runwatch._output import registry
from runwatch._output.sender import PENDING_TOKEN, OutputSender
from runwatch._output.writer import OutputWriter, Writer
from runwatch._transport import rpc
from runwatch._transport.batching import Batcher
from runwatch._transport.caller import Caller, new_request_id
from runwatch._transport.runtime import Runtime
from runwatch._transport.threads import THREADS, drive
from runwatch._worker.updates import may_end
from runwatch.shared.errors import CallError, ClaimLost, NotFound, error_class
from runwatch.v1.update_pb2 import Release, Update
from runwatch.v1.worker_service_pb2 import BatchReportRequest, ReportOutcome, ReportRequest

logger = logging.getLogger("runwatch")

# A blocked event loop renews no lease, so it waits out only this much of an outage.
_LOOP_SECONDS = 1.0
# Without a release, the server frees the slot and the locks when the grace is over.
_RELEASE_SECONDS = 10.0


class Sender(Protocol):
    @property
    def output(self) -> Writer: ...

    async def flush_or_raise(self) -> None:
        """Waits until the output is stored or refused, and raises a refusal that is new."""

    async def send(self, *updates: Update) -> Outcome:
        """Applies the updates as one report, and waits for its commit."""


class ReportSender:
    """Sends the reports about one operation, each after the output that was written before it."""

    def __init__(
        self, caller: Caller, id: str, *, attempt: int = 0, force: bool = False, token: str = ""
    ) -> None:
        self.caller = caller
        self._heading = ReportRequest(id=id, claim_token=token, attempt=attempt, force=force)
        if caller.workspace or caller.environment:
            self._heading.scope.CopyFrom(caller.scope())
        self._output: OutputWriter | None = None
        if token == PENDING_TOKEN:
            self._output = registry.new_writer(caller, id, token)

    def grant(self, caller: Caller, token: str) -> None:
        """Takes the token of a claim that was pending, and lets its output go."""
        self.caller, self._heading.claim_token = caller, token
        self.output.sender.grant(token)

    @property
    def output(self) -> OutputWriter:
        if self._output is None:
            heading = self._heading
            self._output = registry.new_writer(self.caller, heading.id, heading.claim_token)
        return self._output

    async def flush(self, runtime: Runtime | None = None) -> None:
        if sender := self._output_sender():
            await sender.flush(runtime or self.caller.runtime, self.caller.retry_for)

    async def flush_or_raise(self, runtime: Runtime | None = None) -> None:
        await self.flush(runtime)
        self.output.sender.raise_refusal()

    def flush_before_handing_on(self) -> None:
        """Blocks, also under asyncio: threads send the output, so the event loop is not needed."""
        self._end_text()
        if sender := self._output_sender():
            longest = (
                registry.LONGEST_FINAL_FLUSH if self.caller.runtime is THREADS else _LOOP_SECONDS
            )
            try:
                drive(sender.flush(THREADS, min(self.caller.retry_for, longest)))
            except CallError as outage:
                logger.warning("%s is handed on with output unsent: %s", self._heading.id, outage)

    async def release(self, *, reserve: bool = False) -> None:
        """Sends the last output and then the release, unless an outage lasts too long for that."""
        caller = replace(self.caller, retry_for=min(self.caller.retry_for, _RELEASE_SECONDS))
        request = self.request(Update(release=Release()), reserve=reserve)
        self._end_text()
        try:
            if sender := self._output_sender():
                await sender.flush(caller.runtime, caller.retry_for)
            await reports.submit(caller, request)
        except (ClaimLost, NotFound):
            # After a purge or a restore, there is nothing to release.
            pass
        except CallError as error:
            logger.warning("%s is not released before its grace is over: %s", request.id, error)
        finally:
            self.close_output()

    def close_output(self) -> None:
        if sender := self._output_sender():
            sender.close()

    def _end_text(self) -> None:
        if self._output:
            self._output.end_text()
        if sender := self._output_sender():
            sender.end_text()

    def _output_sender(self) -> OutputSender | None:
        if self._output:
            return self._output.sender
        return registry.find_sender(self.caller, self._heading.id, self._heading.claim_token)

    def request(self, *updates: Update, reserve: bool = False) -> ReportRequest:
        request = ReportRequest(updates=updates, reserve=reserve)
        request.MergeFrom(self._heading)
        return request

    async def send(self, *updates: Update, reserve: bool = False) -> Outcome:
        request = self.request(*updates, reserve=reserve)
        # Repeated progress does no harm, so the server need not remember an id for it.
        if len(updates) != 1 or not updates[0].HasField("progress"):
            request.request_id = new_request_id()
            if may_end(updates):
                self._end_text()
            await self.flush()
        outcome = await reports.submit(self.caller, request)
        if outcome.code:
            raise error_class(outcome.reason)(outcome.message, field=outcome.field)
        if notice := outcome.notice or _notice_of(updates):
            outcome.notice = notice
            logger.info("%s", notice)
        return Outcome(outcome)


def _notice_of(updates: Sequence[Update]) -> str:
    """Repeats the notice of a generation task, which the answer to a BatchReport does not hold."""
    images = [update.image for update in updates if update.HasField("image")]
    unlinked = ", ".join(str(image.index) for image in images if not image.url.strip())
    return unlinked and f"no URL was reported for image {unlinked}, which is charged all the same"


async def _send(caller: Caller, requests: list[ReportRequest]) -> Sequence[ReportOutcome]:
    if len(requests) > 1:
        response = await caller.call(rpc.BATCH_REPORT, BatchReportRequest(reports=requests))
        return list(response.outcomes)
    answer = await caller.call(rpc.REPORT, requests[0])
    operation = answer.operation
    outcome = ReportOutcome(
        revision=operation.revision,
        state=operation.state,
        cancel_requested=operation.cancel_requested,
        notice=answer.notice,
    )
    return [outcome]


reports = Batcher(_send, ReportRequest.ByteSize)
