"""One claim: what its holder knows of the operation, and the reports that it makes."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from runwatch._endings import Stopped, StopReason
from runwatch._errors import AlreadyDone, ClaimLost
from runwatch._snapshots.operation import Operation, Outcome
from runwatch._transport.caller import Caller
from runwatch._transport.runtime import Changes
from runwatch._values import from_json
from runwatch._work.reporter import Relay
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import ClaimResponse, ReportRequest

_GIVING_UP = {"succeed", "exit", "fail", "cancelled", "requeue"}
_FINAL = {"succeeded", "failed", "cancelled", "timed_out"}


class Holding:
    def __init__(self, caller: Caller, claimed: ClaimResponse, keeper_changes: Changes) -> None:
        operation = claimed.operation
        scope, holder = operation.scope, operation.holder
        self.caller = replace(caller, workspace=scope.workspace, environment=scope.environment)
        self.token = claimed.claim_token
        self.input = from_json(operation.input)
        self.checkpoint = from_json(claimed.checkpoint)
        lease = holder.expires_at.ToDatetime() - holder.last_heard_at.ToDatetime()
        self.lease = lease.total_seconds()
        self.as_claimed = self.latest = operation
        self.held = True
        self.stop_reason: StopReason | None = "cancelled" if operation.cancel_requested else None
        # Whether the holder itself ended the work or gave it up.
        self.given_up = False
        # Nobody can report on it any more, so its lease is left to run out.
        self.forgotten = False
        # Its worker wants to exit, and will not stay for an approval.
        self.draining = False
        self.progress: Update | None = None
        self.progress_sent: Update | None = None
        self.changes, self._keeper_changes = Changes(), keeper_changes
        self._relay = Relay(self.caller, operation.id, token=self.token)
        self.on_release: Callable[[], None] = lambda: None
        self._process = os.getpid()

    @property
    def inherited(self) -> bool:
        """By a forked child. The claim, and its watch, are still the parent's."""
        return self._process != os.getpid()

    def show_progress(self, update: Update) -> None:
        had_news, self.progress = self.progress is not self.progress_sent, update
        if not had_news:
            self._keeper_changes.notify()

    def report_of(self, update: Update) -> ReportRequest:
        operation = self.as_claimed
        return ReportRequest(
            id=operation.id, scope=operation.scope, claim_token=self.token, updates=[update]
        )

    async def send(self, updates: Sequence[Update]) -> Outcome:
        names = {update.WhichOneof("update") for update in updates}
        gives_up = not _GIVING_UP.isdisjoint(names)
        if gives_up and self.progress and self.progress is not self.progress_sent:
            updates = (self.progress, *updates)
        try:
            outcome = await self._relay.send(updates)
        except (AlreadyDone, ClaimLost) as refusal:
            self.release("ended" if isinstance(refusal, AlreadyDone) else "lost")
            raise
        if outcome.cancel_requested:
            self.stop("cancelled")
        if gives_up or outcome.state in _FINAL:
            self.given_up = True
            self.release("ended" if outcome.state in _FINAL else "lost")
        return outcome

    def stop(self, reason: StopReason) -> None:
        self.stop_reason = self.stop_reason or reason
        self.changes.notify()

    def release(self, reason: StopReason) -> None:
        if self.held:
            self.held = False
            self.stop(reason)
            if not self.inherited:
                self.on_release()
            self._keeper_changes.notify()

    def raise_if_stopped(self) -> None:
        if self.stop_reason:
            raise Stopped(self.stop_reason, Operation(self.latest))

    def learn(self, operation: pb.Operation) -> None:
        # While watches are merged, the old one may still be telling what the new one has told.
        if not self.held or operation.revision < self.latest.revision:
            return
        self.latest, claimed = operation, self.as_claimed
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
