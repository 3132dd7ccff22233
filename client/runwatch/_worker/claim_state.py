"""The state of one claim: what its holder knows of the operation, and whether to stop."""

import copy
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from runwatch._calls import gets
from runwatch._models.operation import Operation, Outcome
from runwatch._models.work_errors import Stopped, StopReason
from runwatch._output.sender import PENDING_TOKEN
from runwatch._output.writer import OutputWriter
from runwatch._transport.caller import Caller
from runwatch._transport.runtime import Notifier, Runtime
from runwatch._worker.backlog import Backlog
from runwatch._worker.phases import HELD, SOURCES, Drain, Phase
from runwatch._worker.progress import Progress
from runwatch._worker.report_sender import ReportSender
from runwatch._worker.updates import gives_up, is_last_image
from runwatch.shared.errors import AlreadyDone, CallError, ClaimLost
from runwatch.shared.proto_json import from_json
from runwatch.shared.states import FINAL
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import ClaimResponse

_SHORTEST_LEASE, _LONGEST_LEASE = 1.0, 3600.0


class ClaimState:
    """Shared by the public Claim, its session and its worker."""

    def __init__(
        self,
        caller: Caller,
        claimed: ClaimResponse,
        *,
        backlog: Backlog | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        """A claim without a token is pending until `grant`.

        `runtime` is that of the holder's code, if the calls are made on another.
        """
        self.backlog, self.runtime = backlog, runtime or caller.runtime
        self.process = os.getpid()
        self.phase = Phase.WORKING if claimed.claim_token else Phase.PENDING
        self.drain = Drain.NOT_BEGUN
        # The server decides nothing about this work, so losing the claim need not stop it.
        self.optional = backlog is not None
        # The holder's code runs in a block, so only the end of that shows that it has stopped.
        self.in_block = False
        self._take_in(caller, claimed)
        operation = claimed.operation
        self.input = from_json(operation.input)
        self.checkpoint = from_json(claimed.checkpoint)
        self.stop_reason: StopReason | None = "cancelled" if operation.cancel_requested else None
        # This is set if the server refused to grant or renew the claim.
        self.refusal: CallError | None = None
        # The holder waits for a decision, which only its session's stream can bring.
        self.asking = False
        # A new snapshot from that stream may show that a failover has undone a report.
        self.snapshots = 0
        # The server's clock is ahead of ours by this many nanoseconds, as far as is known.
        self.clock_offset = 0
        self.changes = Notifier()
        self.on_end: Callable[..., None] = lambda lives_on: None
        self.sender = ReportSender(self.caller, operation.id, token=self.token or PENDING_TOKEN)
        self.progress = Progress(self.sender)

    def _take_in(self, caller: Caller, claimed: ClaimResponse) -> None:
        operation = self.as_claimed = self.latest = claimed.operation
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
        self.token, self.trace_context = claimed.claim_token, claimed.trace_context

    def grant(self, claimed: ClaimResponse) -> None:
        """Takes in the answer that a pending claim was waiting for."""
        self._take_in(self.caller, claimed)
        self.sender.grant(self.caller, self.token)
        self.move(Phase.WORKING)
        self.changes.notify()

    def move(self, to: Phase) -> Phase:
        """Enters a phase, if the present one leads there. Returns the phase from before."""
        sources = SOURCES[to]
        # Python switches threads and runs signal handlers only at calls and loops, so not here.
        if (before := self.phase) in sources:
            self.phase = to
        return before

    @property
    def inherited(self) -> bool:
        """Whether this is a child process's copy. The claim remains the parent's."""
        return self.process != os.getpid()

    @property
    def held(self) -> bool:
        return self.phase in HELD

    @property
    def given_up(self) -> bool:
        return self.phase is Phase.GIVEN_UP

    @property
    def root_id(self) -> str:
        """The top of its tree, which is its own id if it has no parent."""
        return self.as_claimed.root_id or self.as_claimed.id

    @property
    def left_by_code(self) -> bool:
        """Whether the holder's own code has ended the work, requeued it or handed it on."""
        return self.given_up and self.drain is not Drain.OVER

    @property
    def is_stopped(self) -> bool:
        """Whether the work has been stopped from outside."""
        succeeded = self.latest.state == pb.STATE_SUCCEEDED
        return bool(self.stop_reason) and not (self.left_by_code or succeeded)

    @property
    def winding_down(self) -> bool:
        return self.phase in (Phase.TAKEN, Phase.RELEASING)

    @property
    def stall(self) -> Failure | None:
        """The failure of its attempt, if the server has taken that away as stalled."""
        own = (one.failure for one in self.latest.attempts if one.number == self.as_claimed.attempt)
        return next((one for one in own if one.code == "stalled" and not self.given_up), None)

    @property
    def operation(self) -> pb.Operation:
        """The operation as it is last known. The holder's own progress brings no notice."""
        if not (self.held and (sent := self.progress.sent)):
            return self.latest
        known = copy.deepcopy(self.latest)
        known.progress.CopyFrom(sent.progress)
        return known

    @property
    def output(self) -> OutputWriter:
        return self.sender.output

    async def send(self, *updates: Update, reserve: bool = False) -> Outcome:
        """Sends a report. One that gives up the claim takes the unsent progress along."""
        if is_last := gives_up(updates):
            self.move(Phase.ENDING)
            updates = (*self.progress.unsent(), *updates)
        try:
            outcome = await self.sender.send(*updates, reserve=reserve)
        except BaseException as error:
            if is_last:
                self.move(Phase.WORKING)
            if isinstance(error, AlreadyDone | ClaimLost):
                await self.lose_and_read("ended" if isinstance(error, AlreadyDone) else "lost")
                if is_last and not self.in_block:
                    await self.release()
            raise
        if outcome.cancel_requested:
            self.stop("cancelled")
        state = outcome._message.state
        if is_last or is_last_image(updates, state):
            self.sender.close_output()
            self._end(Phase.GIVEN_UP, "ended" if state in FINAL else "lost")
        elif state in FINAL:
            await self.lose_and_read("ended")
        elif state == pb.STATE_QUEUED:
            await self.lose_and_read("lost")
        return outcome

    async def commit(self, *updates: Update) -> Outcome:
        """Sends a report after all that the backlog holds, and waits for it through any outage."""
        if self.backlog is None:
            return await self.send(*updates)
        await self.backlog.drain(self.runtime)
        if self.refusal and not self.token:
            raise self.refusal
        sent = self.backlog.add(lambda: self.send(*updates), essential=True)
        return await self.backlog.result(self.runtime, sent)

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Waits for a condition on this state. Returns False if `timeout` came first."""
        return await self.runtime.until(self.changes, condition, timeout)

    def stop(self, reason: StopReason) -> None:
        """Tells the holder's code to stop. The first reason stands."""
        self.stop_reason = self.stop_reason or reason
        self.changes.notify()

    def stop_if_shown_by(self, operation: pb.Operation) -> None:
        """Takes a stop from a read that any thread has made. A notice still brings the rest."""
        goes_on = self.optional and operation.failure.code == "worker_lost"
        # The read may have been of another service, where other work has the same id.
        ours = self.held and operation.created_at == self.as_claimed.created_at
        if ours and (operation.cancel_requested or (operation.done and not goes_on)):
            self.latest = operation
            self.stop("cancelled" if operation.cancel_requested else "ended")

    def lose(self, reason: StopReason) -> None:
        """Notes that the server has taken the work. Output goes on until the server refuses it."""
        by_accident = not self.latest.done or self.latest.failure.code == "worker_lost"
        self._end(Phase.TAKEN, None if self.optional and by_accident and not self.stall else reason)

    async def lose_and_read(self, reason: StopReason) -> None:
        """Loses the claim, and first reads why, since only the operation itself says that."""
        try:
            if self.held:
                with suppress(CallError):
                    caller = replace(self.caller, retry_for=0, token_patience=0)
                    self.observe(await gets.get(caller, self.as_claimed.id), snapshot=False)
        finally:
            self.lose(reason)

    def abandon(self, refusal: CallError | None = None) -> None:
        """Leaves the lease of a claim that is still held to run out."""
        if refusal:
            self.refusal = refusal
        if self.held:
            self.sender.close_output()
            self._end(Phase.ABANDONED, "lost" if self.token else None, lives_on=True)

    def hand_on(self) -> None:
        """Ends the claim here once its output is stored, since the next holder may end the work."""
        if self.backlog and not self.inherited:
            self.backlog.drain_before_handing_on()
        self.sender.flush_before_handing_on()
        self._end(Phase.GIVEN_UP, "lost", lives_on=True)

    async def release(self, *, reserve: bool = False) -> None:
        """Says that the holder's code has stopped, which frees the work's slot and locks.

        It makes a call only if the server took the work away, and never raises a CallError.
        """
        self.abandon()
        if self.move(Phase.RELEASING) is Phase.TAKEN:
            try:
                await self.sender.release(reserve=reserve)
            finally:
                self.move(Phase.RELEASED)

    def _end(self, phase: Phase, reason: StopReason | None, *, lives_on: bool = False) -> None:
        """Takes the claim out of its session. With `lives_on`, the server may still have it."""
        if self.held:
            # Those who see the new phase must find the reason too.
            self.stop_reason = self.stop_reason or reason
        if self.move(phase) in HELD:
            self.changes.notify()
            if not self.inherited:
                self.on_end(lives_on=lives_on)

    def raise_if_stopped(self) -> None:
        if self.stop_reason:
            stopped = Stopped(self.stop_reason, Operation(self.latest))
            if self.refusal:
                raise stopped from self.refusal
            raise stopped

    def observe(self, operation: pb.Operation, *, snapshot: bool) -> None:
        """Takes in news of the operation.

        Revisions are not compared, because a restored or promoted database may repeat or skip them.
        """
        if not self.held:
            return
        self.latest = operation
        self.snapshots += snapshot
        if operation.cancel_requested:
            self.stop("cancelled")
        if operation.done:
            self.lose("ended")
        self.changes.notify()
