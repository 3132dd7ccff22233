"""The state of one claim: what its holder knows of the operation, and whether to stop."""

import os
import weakref
from collections.abc import Callable
from dataclasses import replace

from runwatch._errors import AlreadyDone, CallError, ClaimLost
from runwatch._json import from_json
from runwatch._models.operation import Operation, Outcome
from runwatch._output.writer import OutputWriter
from runwatch._states import FINAL
from runwatch._transport.caller import Caller
from runwatch._transport.runtime import Notifier
from runwatch._work_errors import Stopped, StopReason
from runwatch._worker.report_sender import ReportSender
from runwatch._worker.updates import gives_up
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
        self.input = from_json(operation.input)
        self.checkpoint = from_json(claimed.checkpoint)
        self.as_claimed = self.latest = operation
        self.held = True
        self.stop_reason: StopReason | None = "cancelled" if operation.cancel_requested else None
        # This is set if the claim was lost because the server refused to renew it.
        self.refusal: CallError | None = None
        # The heartbeat that confirms the claim, or a report that gives it up, awaits its answer.
        self.confirming = self.ending = False
        # The holder itself has ended the work or given it up.
        self.given_up = False
        # The holder's code has dropped the Claim, so the lease is left to run out.
        self.dropped = False
        # The claim's worker wants to exit, and will not stay for an approval.
        self.draining = False
        # A new snapshot from the claim's watch may show that a failover has undone a report.
        self.snapshots = 0
        self.progress: Update | None = None
        self.progress_sent: Update | None = None
        self.on_release: Callable[[], None] = lambda: None
        self.changes, self._heartbeat = Notifier(), heartbeat
        self._sender = ReportSender(self.caller, operation.id, token=self.token)
        self._process = os.getpid()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy. The claim and its watch remain the parent's."""
        return self._process != os.getpid()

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
                self.release("ended" if isinstance(error, AlreadyDone) else "lost")
            raise
        if outcome.cancel_requested:
            self.stop("cancelled")
        ended = outcome._message.state in FINAL
        if is_last or ended:
            self.given_up = True
            self.release("ended" if ended else "lost")
        return outcome

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Waits for a condition on this state. Returns False if `timeout` came first."""
        return await self.caller.runtime.until(self.changes, condition, timeout)

    def stop(self, reason: StopReason) -> None:
        """Tells the holder's code to stop. The first reason stands."""
        self.stop_reason = self.stop_reason or reason
        self.changes.notify()

    def release(self, reason: StopReason, *, handed_on: bool = False) -> None:
        """Stops renewing and watching the claim. Only one that is handed on still takes output."""
        if self.held:
            if not handed_on:
                self._sender.close_output()
            self.held = False
            self.stop(reason)
            if not self.inherited:
                self.on_release()
            self._heartbeat.notify()

    def hand_on(self) -> None:
        """Releases the claim once its output is stored, since the next holder may end the work."""
        self._sender.flush_before_handing_on()
        self.given_up = True
        self.release("lost", handed_on=True)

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
            self.release("ended")
        elif (
            not operation.HasField("holder")
            or operation.holder.worker != claimed.holder.worker
            or operation.attempt != claimed.attempt
        ):
            self.release("lost")
        self.changes.notify()
