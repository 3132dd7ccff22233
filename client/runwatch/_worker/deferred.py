"""Reports that wait for their commit while a server answers, and are kept when none does."""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runwatch._models.operation import Outcome
from runwatch._output.writer import OutputWriter
from runwatch._transport.runtime import Runtime
from runwatch._values.json import require_payload_size
from runwatch._worker.backlog import Backlog, log_late_refusal
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.updates import gives_up
from runwatch.shared import money
from runwatch.shared.errors import AlreadyDone, ClaimLost, NotFound, Overloaded
from runwatch.v1.update_pb2 import MachineDown, Spend, Update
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
        self._machine_is_up = False

    def before_ending(self) -> list[Update]:
        """Stops a machine that is up as of now, since the ending may be sent much later."""
        return self._with_times(Update(machine_down=MachineDown())) if self._machine_is_up else []

    def _with_times(self, *updates: Update) -> list[Update]:
        """Copies a report, and fixes the times of its machine, so that an outage is not charged."""
        report = list(map(copy.deepcopy, updates))
        for update in report:
            if (kind := update.WhichOneof("update")) in ("machine_up", "machine_down"):
                self._machine_is_up = kind == "machine_up"
                if not (machine := getattr(update, kind)).HasField("at"):
                    machine.at.FromNanoseconds(time.time_ns() + self._claim.clock_offset)
        return report

    @property
    def output(self) -> OutputWriter:
        return self._claim.output

    async def flush_or_raise(self, runtime: Runtime | None = None) -> None:
        if self._claim.held and not self._backlog.presence.absent:
            with suppress(Overloaded):
                flushed = self._backlog.add(self._claim.sender.flush)
                await self._backlog.wait(runtime or self._claim.runtime, flushed)
        with self._ignoring_lost_record():
            self.output.sender.raise_refusal()

    async def send(self, *updates: Update, runtime: Runtime | None = None) -> Outcome:
        preceding = self.before_ending() if gives_up(updates) else []
        report = _Report(preceding + self._with_times(*updates))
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
        with self._ignoring_lost_record():
            if claim.token:
                return await claim.send(*report.updates)
        return self._outcome(_NOT_RECORDED)

    @contextmanager
    def _ignoring_lost_record(self) -> Iterator[None]:
        """Optional work goes on without its record, unless somebody has stopped it."""
        try:
            yield
        except (AlreadyDone, ClaimLost, NotFound):
            if self._claim.stop_reason or not self._claim.optional:
                raise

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
        """Lets later reports be merged into this one, and refuses what would spoil that."""
        for update in self.updates:
            kind = update.WhichOneof("update")
            if kind == "checkpoint":
                require_payload_size(update.checkpoint, "checkpoint")
            if kind == "spend":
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
