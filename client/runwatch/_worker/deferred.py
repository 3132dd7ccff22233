"""Reports that wait for their commit while a server answers, and are kept when none does."""

import copy
import threading
import time
from contextlib import suppress

from runwatch import _money as money
from runwatch._errors import AlreadyDone, ClaimLost, NotFound, Overloaded, too_much
from runwatch._limits import PAYLOAD_BYTES
from runwatch._models.operation import Outcome
from runwatch._output.writer import OutputWriter
from runwatch._transport.runtime import Runtime
from runwatch._worker.backlog import Backlog, log_late_refusal
from runwatch._worker.claim_state import ClaimState
from runwatch.v1.update_pb2 import Spend, Update
from runwatch.v1.worker_service_pb2 import ReportOutcome

_KEPT = "the report is kept until a server answers"
_NOT_RECORDED = "the report is not recorded"

# Reports can be merged if they have the same kind of update, and the same key of a spend.
_Slot = tuple[str, str] | None


class DeferredSender:
    """Sends a claim's reports through its backlog."""

    def __init__(self, claim: ClaimState, backlog: Backlog) -> None:
        self._claim, self._backlog = claim, backlog
        # Later checkpoints and spend are merged into these, so a long outage takes little memory.
        self._unsent: dict[_Slot, _Report] = {}
        # The lock is reentrant, because a signal handler may report.
        self._lock = threading.RLock()

    @property
    def output(self) -> OutputWriter:
        return self._claim.output

    async def flush(self, runtime: Runtime | None = None) -> None:
        if self._claim.held and not self._backlog.presence.absent:
            with suppress(Overloaded):
                flushed = self._backlog.add(self._claim.sender.flush)
                await self._backlog.wait(runtime or self._claim.runtime, flushed)

    async def send(self, *updates: Update, runtime: Runtime | None = None) -> Outcome:
        report = _Report(list(map(copy.deepcopy, updates)))
        if self._backlog.presence.absent:
            report.prepare_to_wait()
        try:
            with self._lock:
                if (earlier := self._unsent.get(report.slot)) and earlier.absorb(report):
                    return self._outcome(_KEPT)
                answer = self._backlog.add(lambda: self._send(report), report.room)
                if report.slot:
                    self._unsent[report.slot] = report
        except Overloaded as full:
            self._backlog.warn_of_loss(full)
            return self._outcome(_NOT_RECORDED)
        if await self._backlog.wait(runtime or self._claim.runtime, answer):
            return answer.result()
        log_late_refusal(answer, f"a report on {self._claim.as_claimed.id}")
        return self._outcome(_KEPT)

    async def _send(self, report: "_Report") -> Outcome:
        claim = self._claim
        with self._lock:
            if self._unsent.get(report.slot) is report:
                del self._unsent[report.slot]
        try:
            if claim.token:
                return await claim.send(*report.updates)
        except (AlreadyDone, ClaimLost, NotFound):
            if claim.stop_reason or not claim.optional:
                raise
        return self._outcome(_NOT_RECORDED)

    def _outcome(self, notice: str) -> Outcome:
        latest = self._claim.latest
        known = ReportOutcome(state=latest.state, cancel_requested=latest.cancel_requested)
        known.notice = notice
        return Outcome(known)


class _Report:
    """The updates of one step, and the bytes that the backlog counts for them."""

    def __init__(self, updates: list[Update]) -> None:
        self.updates, self.room = updates, sum(update.ByteSize() for update in updates)
        self.slot: _Slot = None

    def prepare_to_wait(self) -> None:
        """Fixes what depends on the time of sending, and refuses what would spoil a merge."""
        for update in self.updates:
            kind = update.WhichOneof("update")
            if kind in ("machine_up", "machine_down") and not getattr(update, kind).HasField("at"):
                getattr(update, kind).at.FromNanoseconds(time.time_ns())
            elif kind == "checkpoint" and update.checkpoint.ByteSize() > PAYLOAD_BYTES:
                raise too_much("checkpoint", "is over 1 MiB; store it elsewhere and pass a link")
            elif kind == "spend":
                _amount(update.spend)
            if kind in ("checkpoint", "spend") and len(self.updates) == 1:
                # The spare room is for later checkpoints, which tend to grow.
                self.slot, self.room = (kind, update.spend.key), 2 * self.room + 64

    def absorb(self, later: "_Report") -> bool:
        """Takes over what a later report of the same slot would do, if that can be done."""
        [mine], [theirs] = self.updates, later.updates
        if theirs.ByteSize() > self.room or bool(mine.spend.add_usd) != bool(theirs.spend.add_usd):
            return False
        if theirs.spend.add_usd:
            theirs.spend.add_usd = money.write_dollars(_amount(mine.spend) + _amount(theirs.spend))
        if not theirs.spend.cost_usd or _amount(theirs.spend) > _amount(mine.spend):
            self.updates = later.updates
        return True


def _amount(spend: Spend) -> int:
    field = "add_usd" if spend.add_usd else "cost_usd"
    return money.parse(getattr(spend, field), money.DOLLAR_PLACES, field)
