"""One execution of a task: its claim, which is pending until the server answers, and its ending."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from celery.utils.log import current_process_index

from runwatch._output.log_handler import running_claim
from runwatch._worker import acquisition, parents, sessions, stop_guard, updates
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.holder import Holder
from runwatch._worker.session import Session
from runwatch.celery import _attempts as attempts
from runwatch.celery import _cancels as cancels
from runwatch.celery._endings import Ending, without_result
from runwatch.celery._specs import MOST_ATTEMPTS, to_label
from runwatch.celery._task_backlog import TaskBacklog
from runwatch.shared.errors import AlreadyDone, CallError, ClaimLost, Overloaded
from runwatch.v1 import worker_service_pb2 as pb
from runwatch.v1.operation_pb2 import KIND_RUN, Operation

# A claim takes about this much memory besides its spec.
_CLAIM_BYTES = 16 * 1024
_LEASE_SECONDS = 30

executing: ContextVar["Execution | None"] = ContextVar("executing", default=None)


class Execution:
    """`begin` and `end` run in the task's thread and return at once. The calls run elsewhere."""

    def __init__(self, task: Any, backlog: TaskBacklog) -> None:
        self._app, self.request, self._backlog = task.app, task.request, backlog
        self.task_id, self._hostname = self.request.id, self.request.hostname
        self._retries = self.request.retries or 0
        # An eager task runs inside its caller, who may be a task, or be handling an exception.
        self.outer_exception, self._outer = sys.exception(), (executing.get(), running_claim.get())
        self.was_resent = False
        # Only a child of the prefork pool can be terminated without its worker.
        self._may_terminate = not self.request.is_eager and bool(current_process_index())
        self._ending: Ending | None = None
        self._is_kept = False
        expected = Operation(id=backlog.spec.id, kind=KIND_RUN, scope=backlog.caller.scope())
        self._claim = ClaimState(
            backlog.caller, pb.ClaimResponse(operation=expected), backlog=backlog
        )
        self.holder = Holder(self._claim)

    def begin(self) -> None:
        executing.set(self)
        running_claim.set(self.holder)
        self._outer_claims = stop_guard.enter(self._claim)
        parents.expect(self._claim)
        if self._may_terminate:
            self._claim.changes.wakers.add(self._terminate_if_cancelled)
        self._is_kept = self._backlog.offer(self._acquire, _CLAIM_BYTES)
        if not self._is_kept:
            self._claim.abandon()

    def end(self, ending: Ending | None) -> None:
        """Without an ending, the task was killed, and the worker's main process knows why."""
        executing.set(self._outer[0])
        running_claim.set(self._outer[1])
        stop_guard.enclosing.set(self._outer_claims)
        # The request holds the arguments, which must not be kept through an outage.
        self._may_terminate, self.request, self.outer_exception = False, None, None
        self._claim.changes.wakers.discard(self._terminate_if_cancelled)
        if ending is None and self._claim.stop_reason == "cancelled":
            ending = Ending(updates.cancelled())
        self._ending = ending
        size = ending.update.ByteSize() + len(ending.detail) if ending else 0
        if not self._backlog.offer(self._finish, size) and self._is_kept:
            self._ending = ending and _shortened(ending)
            self._backlog.offer(self._finish, essential=True)

    def _terminate_if_cancelled(self) -> None:
        if not self._may_terminate:
            return
        # A notifier calls each waker once.
        self._claim.changes.wakers.add(self._terminate_if_cancelled)
        if self._claim.stop_reason == "cancelled":
            self._may_terminate = False
            # This is the thread of the session, which a slow broker must not hold up.
            threading.Thread(target=self._terminate, name="runwatch-revoke", daemon=True).start()

    def _terminate(self) -> None:
        cancels.revoke(self._app, [self.task_id], self._hostname, terminate=True)

    async def _acquire(self) -> None:
        claim, session = self._claim, sessions.shared(self._backlog.caller)
        try:
            claimed = await self._claim_attempt(session, self._is_overtaken)
        except CallError as refusal:
            claim.abandon(refusal)
            raise
        if claimed.claim_token:
            claim.grant(claimed)
            session.add(claim)
        else:
            claim.latest = claimed.operation
            if cancels.asks_for_revoke(claim.latest):
                claim.stop("cancelled")
            claim.abandon()
        # After an outage, the next step is behind those of retries that wait for this ending.
        if self._ending:
            await self._finish()

    async def _claim_attempt(
        self, session: Session, is_overtaken: Callable[[Operation], bool]
    ) -> pb.ClaimResponse:
        backlog, worker = self._backlog, to_label(f"{self._hostname}:{os.getpid()}")
        lease = acquisition.new_lease(worker, _LEASE_SECONDS)
        return await attempts.claim(
            backlog.caller,
            backlog.spec,
            lease,
            pb.Session(id=session.id),
            self._retries,
            is_overtaken,
        )

    def _is_overtaken(self, found: Operation) -> bool:
        """Whether the task has gone on from this execution, and a later one has said so first."""
        if not (ending := self._ending) or ending.is_final:
            return False
        if ending.update.HasField("requeue"):
            return found.HasField("holder")
        return attempts.retries_of(found) > self._retries

    async def _finish(self) -> None:
        claim, ending, self._ending = self._claim, self._ending, None
        if ending is None:
            if claim.held:
                await claim.sender.flush()
            await claim.release()
            return
        await _report(claim, ending)
        if ending.is_final and not (claim.given_up or claim.latest.done or claim.refusal):
            # The lease ran out while the task went on, and nobody else will ever end it.
            session = sessions.shared(caller := self._backlog.caller)
            claimed = await self._claim_attempt(session, lambda _: False)
            if claimed.claim_token:
                await _report(session.add(ClaimState(caller, claimed)), ending)


async def _report(claim: ClaimState, ending: Ending) -> None:
    update = ending.update
    if update.fail.retryable and claim.as_claimed.attempt == MOST_ATTEMPTS:
        update = updates.requeue()
    try:
        claim.output.write(ending.detail, "stderr")
        if claim.held:
            with suppress(AlreadyDone, ClaimLost):
                await claim.send(update)
    finally:
        await claim.release()


def _shortened(ending: Ending) -> Ending:
    if ending.update.HasField("succeed"):
        return without_result(Overloaded("too much was waiting for the server"))
    return Ending(ending.update)
