"""The state of one claim: what its holder knows of the operation, and whether to stop."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from runwatch._calls import gets
from runwatch._errors import AlreadyDone, CallError, ClaimLost
from runwatch._json import from_json
from runwatch._models.operation import Operation, Outcome
from runwatch._output.writer import OutputWriter
from runwatch._states import FINAL
from runwatch._transport.caller import Caller
from runwatch._transport.runtime import Notifier
from runwatch._work_errors import Stopped, StopReason
from runwatch._worker.report_sender import ReportSender
from runwatch._worker.updates import gives_up, is_last_image
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import ClaimResponse, ReportRequest

_SHORTEST_LEASE, _LONGEST_LEASE = 1.0, 3600.0


class ClaimState:
    """Shared by the public Claim, the heartbeat and the claim's watch."""

    def __init__(self, caller: Caller, claimed: ClaimResponse, heartbeat: Notifier) -> None:
        operation = claimed.operation
        scope, holder = operation.scope, operation.holder
        lease = (holder.expires_at.ToNanoseconds() - holder.last_heard_at.ToNanoseconds()) / 1e9
        # The server's clock may have been stepped between those two times.
        self.lease = lease if 0 < lease <= _LONGEST_LEASE else _SHORTEST_LEASE
        self.caller = replace(
            caller,
            workspace=scope.workspace,
            environment=scope.environment,
            token_patience=self.lease,
        )
        self.token = claimed.claim_token
        self.trace_context = claimed.trace_context
        self.input = from_json(operation.input)
        self.checkpoint = from_json(claimed.checkpoint)
        self.as_claimed = self.latest = operation
        self.held = True
        self._taken = self._released = False
        self.stop_reason: StopReason | None = "cancelled" if operation.cancel_requested else None
        # This is set if the claim was lost because the server refused to renew it.
        self.refusal: CallError | None = None
        # The heartbeat that confirms the claim, or a report that gives it up, awaits its answer.
        self.confirming = self.ending = False
        # The holder itself has ended the work or given it up.
        self.given_up = False
        # The worker is giving the claim up without waiting for its code, which may still report.
        self.handed_back = False
        # The holder's code runs in a block, so only the end of that shows that it has stopped.
        self.in_block = False
        # The holder's code has dropped the Claim, so the lease is left to run out.
        self.dropped = False
        # The claim's worker wants to exit, and will not stay for an approval.
        self.draining = False
        # A new snapshot from the claim's watch may show that a failover has undone a report.
        self.snapshots = 0
        self.progress: Update | None = None
        self.progress_sent: Update | None = None
        self.on_end: Callable[[], None] = lambda: None
        self.changes, self._heartbeat = Notifier(), heartbeat
        self._sender = ReportSender(self.caller, operation.id, token=self.token)
        self._process = os.getpid()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy. The claim and its watch remain the parent's."""
        return self._process != os.getpid()

    @property
    def winding_down(self) -> bool:
        """Whether the server has taken the work away, so that it may be waiting for a release."""
        return self._taken and not self.given_up

    def drop_with(self, owner: object) -> None:
        """Lets the lease run out once `owner` is garbage, since nobody can report after that."""
        weakref.finalize(owner, setattr, self, "dropped", True)

    def set_progress(self, update: Update) -> None:
        had_unsent, self.progress = self.progress is not self.progress_sent, update
        if not had_unsent:
            self._heartbeat.notify()

    def report_of(self, update: Update) -> ReportRequest:
        operation = self.as_claimed
        return ReportRequest(
            id=operation.id, scope=operation.scope, claim_token=self.token, updates=[update]
        )

    @property
    def output(self) -> OutputWriter:
        return self._sender.output

    async def flush(self) -> None:
        await self._sender.flush()

    def wait_out_outages(self) -> None:
        """Makes later reports keep trying until a server answers."""
        self._sender.wait_out_outages()

    async def send(self, *updates: Update, reserve: bool = False) -> Outcome:
        """Sends a report. One that gives up the claim takes the unsent progress along."""
        if is_last := gives_up(updates):
            self.ending = True
            if self.progress and self.progress is not self.progress_sent:
                updates = (self.progress, *updates)
        try:
            outcome = await self._sender.send(*updates, reserve=reserve)
        except BaseException as error:
            self.ending = False
            if isinstance(error, AlreadyDone | ClaimLost):
                await self.lose_and_read("ended" if isinstance(error, AlreadyDone) else "lost")
                if is_last and not self.in_block:
                    await self.release()
            raise
        if outcome.cancel_requested:
            self.stop("cancelled")
        state = outcome._message.state
        if is_last or is_last_image(updates, state):
            self.given_up = True
            self._sender.close_output()
            self._end("ended" if state in FINAL else "lost")
        elif state in FINAL:
            await self.lose_and_read("ended")
        return outcome

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Waits for a condition on this state. Returns False if `timeout` came first."""
        return await self.caller.runtime.until(self.changes, condition, timeout)

    def stop(self, reason: StopReason) -> None:
        """Tells the holder's code to stop. The first reason stands."""
        self.stop_reason = self.stop_reason or reason
        self.changes.notify()

    def lose(self, reason: StopReason) -> None:
        """Notes that the server has taken the work. Output goes on until the server refuses it."""
        self._taken = True
        self._end(reason)

    async def lose_and_read(self, reason: StopReason) -> None:
        """Loses the claim, and first reads why, since only the operation itself says that."""
        try:
            if self.held:
                with suppress(CallError):
                    caller = replace(self.caller, retry_for=0, token_patience=0)
                    self.observe(await gets.get(caller, self.as_claimed.id), snapshot=False)
        finally:
            self.lose(reason)

    def abandon(self) -> None:
        """Leaves the lease of a claim that is still held to run out."""
        if self.held:
            self._sender.close_output()
            self._end("lost")

    def hand_on(self) -> None:
        """Ends the claim here once its output is stored, since the next holder may end the work."""
        self._sender.flush_before_handing_on()
        self.given_up = True
        self._end("lost")

    async def release(self) -> None:
        """Says that the holder's code has stopped, which frees the work's slot and locks.

        It makes a call only if the server took the work away, and never raises a CallError.
        """
        self.abandon()
        if self.winding_down and not (self._released or self.inherited):
            self._released = True
            await self._sender.release()

    def _end(self, reason: StopReason) -> None:
        """Stops renewing and watching the claim."""
        if self.held:
            self.held = False
            self.stop(reason)
            if not self.inherited:
                self.on_end()
            self._heartbeat.notify()

    def raise_if_stopped(self) -> None:
        if self.stop_reason:
            stopped = Stopped(self.stop_reason, Operation(self.latest))
            if self.refusal:
                raise stopped from self.refusal
            raise stopped

    def observe(self, operation: pb.Operation, *, snapshot: bool) -> None:
        """Takes in news from the claim's watch.

        Revisions are not compared, because a restored or promoted database may repeat or skip them.
        """
        if not self.held:
            return
        self.latest, claimed = operation, self.as_claimed
        self.snapshots += snapshot
        if operation.cancel_requested:
            self.stop("cancelled")
        if operation.done:
            self.lose("ended")
        elif (
            not operation.HasField("holder")
            or operation.holder.worker != claimed.holder.worker
            or operation.attempt != claimed.attempt
        ):
            self.lose("lost")
        self.changes.notify()
