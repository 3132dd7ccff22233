"""The side of a claim that the holder's code uses. It decides which way a report goes."""

import functools
import logging
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from runwatch._models.operation import Outcome
from runwatch._models.work_errors import StopReason
from runwatch._output.writer import Writer, to_step, to_values
from runwatch._secrets.masking import mask
from runwatch._transport.caller import Caller
from runwatch._transport.connection import Connection
from runwatch._transport.credentials import Credentials
from runwatch._transport.target import Target
from runwatch._transport.tasks import TASKS
from runwatch._transport.threads import THREADS, drive
from runwatch._worker import children
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.deferred import DeferredSender
from runwatch._worker.phases import Phase
from runwatch._worker.report_sender import ReportSender
from runwatch._worker.updates import gives_up
from runwatch.shared.errors import ClaimLost
from runwatch.shared.states import FINAL
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import ClaimResponse, ReportOutcome

logger = logging.getLogger("runwatch")


class Holder:
    """Sends reports to the server, through the claim's backlog, or from a child to its parent."""

    def __init__(self, state: ClaimState) -> None:
        self.state = state
        # The lease runs out once the holder is garbage, since nobody can report after that.
        weakref.finalize(self, state.move, Phase.DROPPED).atexit = False
        self.deferred = DeferredSender(state, state.backlog) if state.backlog else None
        self.route = children.serve(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Makes a copy for a child that is not forked. It has no token, so it needs its parent."""
        state = self.state
        known = state.as_claimed.SerializeToString(), state.input, state.checkpoint
        return _in_new_process, (*known, state.runtime is THREADS, self.route.resolved())

    @functools.cached_property
    def _in_child(self) -> "_InChild":
        return _InChild(self.state, self.route)

    @property
    def output(self) -> Writer:
        return self._in_child if self.state.inherited else self.state.output

    def set_progress(self, update: Update) -> None:
        if self.state.inherited:
            update.progress.message = mask(update.progress.message)
            self._in_child.tell("progress", update.SerializeToString())
        else:
            self.state.progress.set(update)

    async def flush_or_raise(self) -> None:
        if self.state.inherited:
            self._in_child.tell("flush")
        else:
            await (self.deferred or self.state.sender).flush_or_raise()

    async def send(self, *updates: Update) -> Outcome:
        if self.state.inherited:
            return await self._in_child.send(*updates)
        return await (self.deferred or self.state).send(*updates)

    def __call__(self, method: str, *arguments: Any) -> tuple[Any, StopReason | None]:
        """Does what a child asks, in a thread, since the event loop may be waiting for it."""
        state, answer = self.state, None
        if method in ("write", "metrics"):
            getattr(state.output, method)(*arguments)
        elif method == "progress":
            state.progress.set(Update.FromString(*arguments))
        elif method == "flush":
            drive((self.deferred or state.sender).flush_or_raise(THREADS))
        elif method == "send":
            outcome = drive(self._send_for_child(*map(Update.FromString, *arguments)))
            answer = outcome._message.SerializeToString()
        return answer, state.stop_reason

    async def _send_for_child(self, *updates: Update) -> Outcome:
        if self.deferred:
            return await self.deferred.send(*updates, runtime=THREADS)
        state = self.state
        await state.sender.flush(THREADS)
        sender = ReportSender(state.caller.on_threads(), state.as_claimed.id, token=state.token)
        outcome = await sender.send(*updates)
        # No notice tells a holder of an ending that was reported with its own token.
        if gives_up(updates) or outcome._message.state in FINAL:
            state.lose("ended" if outcome._message.state in FINAL else "lost")
        return outcome


class _InChild:
    """Passes output and reports to the parent, and hears from it whether to stop."""

    def __init__(self, state: ClaimState, route: children.Route) -> None:
        self._state, self._route = state, route
        self._warned_of: set[str] = set()

    def write(self, text: object, stream: str, end: str = "") -> None:
        # The parent masks too, but it lacks the secrets that only this process has.
        plain = bytes(text) if isinstance(text, bytes | bytearray | memoryview) else mask(str(text))
        self.tell("write", plain, stream if stream is None else str(stream), end)

    def metrics(self, values: Mapping[Any, Any], step: Any) -> None:
        id, warned_of = self._state.as_claimed.id, self._warned_of
        self.tell("metrics", to_values(id, values, warned_of), to_step(id, step, warned_of))

    def tell(self, method: str, *arguments: Any) -> None:
        try:
            self._call(method, *arguments)
        except children.Unreachable:
            self._warn_of_parent()

    def _warn_of_parent(self) -> None:
        if "parent" not in self._warned_of:
            self._warned_of.add("parent")
            logger.warning("not all of this process's reports are recorded: %s", self._gone())

    async def send(self, *updates: Update) -> Outcome:
        try:
            self._call("nothing")
        except children.Unreachable:
            # A forked child has the token, and so can outlive its parent.
            if self._state.token:
                return await self._state.sender.send(*updates)
        with suppress(children.Unreachable):
            answer = self._call("send", [update.SerializeToString() for update in updates])
            return Outcome(ReportOutcome.FromString(answer))
        if not self._state.optional:
            raise self._gone()
        self._warn_of_parent()
        return Outcome(ReportOutcome(notice="the report is not recorded"))

    def _call(self, method: str, *arguments: Any) -> Any:
        answer, stop_reason = self._route.call(method, *arguments)
        self._state.stop_reason = stop_reason
        return answer

    def _gone(self) -> ClaimLost:
        return ClaimLost(f"the process that claimed {self._state.as_claimed.id} has let go of it")


def _in_new_process(
    operation: bytes, input: Any, checkpoint: Any, blocking: bool, route: children.Route
) -> Holder:
    # This connection is never used, since every report goes to the parent.
    unused = Connection(Target(("",), None), THREADS if blocking else TASKS)
    claimed = ClaimResponse(operation=Operation.FromString(operation))
    state = ClaimState(Caller(unused, Credentials(), "", "", 0), claimed)
    # Even in the process that pickled it, the copy is not the claim.
    state.process, state.input, state.checkpoint = 0, input, checkpoint
    holder = Holder(state)
    holder.route = route
    return holder
