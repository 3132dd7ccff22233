"""One write transaction, made of parts that each track and flush their own changes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from runwatch.v1.credit_service_pb2 import ENTRY_KIND_CHARGE, ENTRY_KIND_REFUND
from runwatch.v1.operation_pb2 import STATE_QUEUED, Operation
from runwatch_server import lifecycle
from runwatch_server.common import bounds, telemetry
from runwatch_server.common.lag import note_lag
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import AccountKey, Key, Scope, TallyKey
from runwatch_server.common.times import SECOND, Now
from runwatch_server.features.credits import receipt_keys, receipts
from runwatch_server.features.credits.balances import Balances, Move
from runwatch_server.features.limits import budgets
from runwatch_server.features.limits.part import Limits
from runwatch_server.features.output.part import ORPHANED, Output
from runwatch_server.features.usage.part import Usage
from runwatch_server.features.webhooks.outbox import Outbox
from runwatch_server.kernel import clock_steps, tables
from runwatch_server.kernel.gates import Gate
from runwatch_server.kernel.idempotency import Idempotency, RequestId
from runwatch_server.kernel.log.event_log import LoggedEvent
from runwatch_server.kernel.log.events import Events
from runwatch_server.kernel.queue.entries import Queue
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.leases import Leases
from runwatch_server.kernel.records.operations import Operations
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import EVERYTHING, Tallies
from runwatch_server.kernel.signals import Signals, group_channel, output_channel
from runwatch_server.lifecycle import states, wall_time, winding_down
from runwatch_server.sql.counter import Counter, Head
from runwatch_server.sql.prepared import update_by
from runwatch_server.sql.session import Session

# Small requests can be about large or many operations, so a transaction counts what it handles.
_FULL_BYTES = 8 * bounds.MIB
_FULL_COMMANDS = 1200

_UPDATE_COUNTER = update_by(tables.counter)

# Takes the lock, calling its argument to send reads along. Returns the counter as it is stored,
# and as it stands now.
Lock = Callable[[Callable[[], None]], tuple[Counter, Counter]]


class Needs:
    """What a write will read. A transaction asks for that of all its writes along with the lock."""

    keys: Sequence[Key] = ()
    lease_keys: Sequence[Key] = ()
    request_ids: Sequence[RequestId] = ()
    appends: Sequence[tuple[Key, RequestId | None]] = ()
    gates: Sequence[Gate] = ()
    accounts: Sequence[AccountKey] = ()
    # Those that it may change, beyond the scopes of its keys.
    scopes: Sequence[Scope] = ()

    def ask_ahead(self, session: Session) -> bool:
        """May ask questions of its own about the queue, and returns whether it did."""
        return False


class Commit(NamedTuple):
    head: Head
    events: list[LoggedEvent]
    signals: set[str]
    # The first time at which a timer or a delay that it set falls due.
    next_due: int | None
    # How far it moved the clocks on purpose.
    clock_jump: int
    # Those that have been given something to deliver.
    webhooks: frozenset[str] = frozenset()


class Transaction:
    """Changes gather in the parts, and reach the database in a few statements.

    A command raises its refusal before its first change, so it needs no savepoint. No part
    refers back to the transaction, so its rows are freed without the garbage collector.
    """

    def __init__(
        self,
        session: Session,
        lock: Lock,
        needs: Sequence[Needs] = (),
        *,
        shared: bool = False,
        advance: int = 0,
        room: int | None = None,
    ) -> None:
        """`advance` is how far a test has moved the wall clock ahead of its callers'."""
        self.session = session
        # About how many bytes it may handle.
        self.room = min(room or _FULL_BYTES, _FULL_BYTES)
        self.leases = Leases(session)
        self.tallies = Tallies(session)
        self.limits = Limits(session, self.tallies)
        self.operations = Operations(session, self.leases, self.tallies)
        self.idempotency = Idempotency(session)
        self.output = Output(session)
        self.balances = Balances(session)

        def prefetch() -> None:
            keys = [key for one in needs for key in one.keys]
            gates = [gate for one in needs for gate in one.gates]
            scopes = {key[:2] for key in keys} | {scope for one in needs for scope in one.scopes}
            groups = [gate.group_key for gate in gates if gate.kind == "group"]
            self.operations.expect(keys)
            self.tallies.expect(
                [EVERYTHING] * bool(scopes) + [*groups, *(TallyKey("", *scope) for scope in scopes)]
            )
            self.limits.expect(gates)
            self.balances.expect(key for one in needs for key in one.accounts)
            self.leases.expect([key for one in needs for key in one.lease_keys])
            self.idempotency.expect([id for one in needs for id in one.request_ids])
            self.output.expect([append for one in needs for append in one.appends])
            # A claim changes the queue, so only the first can use what is asked this early.
            next(filter(None, (one.ask_ahead(session) for one in needs)), None)

        self._stored, counter = lock(prefetch)
        self.counter = counter
        self.now = self.idempotency.now = counter.alive_at
        self.clock, self._advance = Now(self.now, counter.step), advance
        if counter.stepped_at != self._stored.stepped_at:
            clock_steps.add_step(session, counter.step)
        self.usage = Usage(session, counter.step)
        stall = counter.stall_began_at, counter.stall_ended_at
        self.timer = lifecycle.Timer(counter.outage_ended_at, stall)
        self.events = Events(session, counter, self.limits)
        self.outbox = Outbox(session, counter)
        self.signals = Signals(session, counter.signal, shared=shared)
        self.queue = Queue(session, self.limits, self.signals, self.now)
        self._bytes = self._commands = self._clock_jump = 0
        self._next_due: int | None = None
        self._pulse = False
        self._signer: receipts.Signer | None = None

    @property
    def full(self) -> bool:
        """Whether the transaction has done enough, so that whatever can wait should."""
        return self._bytes >= self.room or self._commands >= _FULL_COMMANDS

    def count(self, size: int, commands: int = 0) -> None:
        """Counts work towards `full`."""
        self._bytes += size
        self._commands += commands

    def find(self, key: Key) -> Row | None:
        """The row, once its due timers have fired. They stand even if the command is refused."""
        if row := self.operations.find(key):
            self._bytes += row.size
            self._enforce_budget(row)
            self._fire_timers(row, self.now)
        return row

    def get(self, key: Key) -> Row:
        if row := self.find(key):
            return row
        raise queries.not_found(self.session, key)

    def rows(self, seqs: Sequence[int]) -> Iterator[Row]:
        """Yields those that exist, as `find` would. After the first, it stops once `full`."""
        for key in self.operations.keys_of(seqs):
            if row := self.find(key):
                yield row
                if self.full:
                    return

    def view(self, row: Row) -> Operation:
        return self.limits.view(row.record, self.clock)

    def insert(self, key: Key, created: lifecycle.Transition, input: bytes, actor: str) -> Row:
        wall_time.begin(created.record, self.clock.step)
        seq = self.events.revision + 1
        if created.record.operation.locks:
            created.record.seq = seq
        row = self.operations.add(seq, key, created.record, input)
        self._record_change(row, None, created, actor)
        self.count(row.size + len(input), 1)
        return row

    def apply(self, row: Row, command: lifecycle.Command, actor: str = "") -> bool:
        """Applies a command to a row, and returns whether that made an event."""
        if changed := self._apply(row, command, actor):
            # It may have spent the rest of its group's budget, or begun work after that.
            self._enforce_budget(row)
        return changed

    def settle_budget(self, group: TallyKey) -> int | None:
        """Returns when the group reached its budget, if it has, and makes that final.

        Timers that were due before then may have stopped machines, so they fire first.
        """
        tally = self.tallies.get(group)
        while (control := tally.control) and tally.is_over_budget(self.now):
            at = tally.budget_due_at()
            assert at is not None
            if control.HasField("budget_reached_at"):
                return at
            self.show_changes()
            earlier = [] if self.full else budgets.first_timer(self.session, group, at)
            for key in self.operations.keys_of(earlier):
                if (row := self.operations.find(key)) and row.deadline is not None:
                    self._fire_timers(row, row.deadline)
            if not earlier:
                control.budget_reached_at, control.swept_through = at, 0
                control.budget_clock_offset = clock_steps.step_before(self.session, at).offset
                self.tallies.save(group)
                self.queue.touch(Gate.of_group(group))
                self.signals.send(group_channel(group.scope, group.group_id))
        return None

    def warn_of_budgets(self, *only: TallyKey) -> None:
        for key, group in self.tallies.take_warnings(self.clock, *only):
            self.outbox.add_warning(key.scope, group)

    def delete(self, row: Row) -> None:
        """Deletes a finished operation, which makes no event."""
        self._commands += 1
        self.tallies.delete(row)
        self.operations.delete(row)
        if row.record.has_output:
            self.output.end(row.seq, ORPHANED)

    def sign(self, claims: dict[str, str | int]) -> str:
        self._signer = self._signer or receipts.signer(receipt_keys.read_keys(self.session)[-1])
        # Those who verify a receipt compare this with their own clocks.
        return self._signer(claims | {"iat": (self.clock.wall - self._advance) // SECOND})

    def pulse(self) -> None:
        """Has the commit record that a server is alive, even if it changes nothing else."""
        self._pulse = True

    def end_outage(self, clock_jump: int = 0) -> None:
        """Gives every lease its time again, after moving both clocks forward, if asked to."""
        self._clock_jump += clock_jump
        now = self.now + self._clock_jump
        self.timer = lifecycle.Timer(self.now, self.timer.stall)
        self.counter = self.counter._replace(alive_at=now, outage_ended_at=now)

    def note_purge(self) -> None:
        """Has every server drop the events that it holds in memory."""
        self.counter = self.counter._replace(purges=self._stored.purges + 1)

    def show_changes(self) -> None:
        """Lets the queries that follow see the operations, leases and queue as they stand here."""
        self.operations.flush()
        self.leases.flush()
        self.queue.flush()

    def flush(self) -> Commit:
        # What these two still have to read is asked first, so that it takes one round trip.
        self.balances.expect_waiting()
        self.usage.flush()
        self.balances.flush()
        self.show_changes()
        self.warn_of_budgets()
        self._note_due(self.tallies.flush(self.signals))
        self.output.flush(self.signals)
        for part in (self.limits, self.events, self.outbox, self.idempotency, self.signals):
            part.flush()
        counter = self.counter._replace(
            revision=self.events.revision,
            compacted=self.events.floor,
            signal=self.signals.number,
            webhooks=self.outbox.version,
            outbox=self.outbox.number,
        )
        # Without a change the counter is left alone, so the commit costs no disk write.
        changed = counter != self._stored._replace(alive_at=counter.alive_at)
        if changed or self._pulse or self.leases.changed:
            self.session.write(_UPDATE_COUNTER, id=1, **counter._asdict())
        logged, raised = self.events.logged, self.signals.raised
        return Commit(
            counter.head,
            logged,
            raised,
            self._next_due,
            self._clock_jump,
            frozenset(self.outbox.woken),
        )

    def _enforce_budget(self, row: Row) -> None:
        if row.group_key.group_id and (at := self.settle_budget(row.group_key)) is not None:
            self._fire_timers(row, at - 1)
            if states.is_active(row.record) and not row.record.operation.done:
                self._apply(row, lifecycle.EndAtGroupBudget(at))

    def _fire_timers(self, row: Row, through: int) -> None:
        while (deadline := row.deadline) is not None and deadline <= through:
            operation, timer = row.record.operation, self.timer
            if operation.state == STATE_QUEUED and self.limits.blocker(row.record, self.now):
                timer = replace(timer, blocked=True)
            if self._apply(row, timer):
                telemetry.TIMER_LATENESS.observe((self.now - deadline) / SECOND)
                note_lag("timers", (self.now - max(deadline, timer.outage_ended_at)) / SECOND)

    def _apply(self, row: Row, command: lifecycle.Command, actor: str = "") -> bool:
        self._commands += 1
        before, transition = row.record, lifecycle.apply(row.record, command, self.now)
        if transition.record is not before:
            self._record_change(row, before, transition, actor)
            if before.winding_down_token and not row.record.winding_down_token:
                self._after_winding_down(row)
        return bool(transition.cause)

    def _after_winding_down(self, row: Row) -> None:
        self.signals.send(output_channel(row.seq))
        rerun_id = row.record.operation.rerun_as
        rerun = self.operations.find(row.key._replace(id=rerun_id)) if rerun_id else None
        if rerun and rerun.record.HasField("awaited_original"):
            checkpoint = self.operations.checkpoint(row)
            self.count(rerun.size + (checkpoint.ByteSize() if checkpoint else 0))
            self._apply(rerun, lifecycle.OriginalStopped(checkpoint, row.record.checkpoint_digest))

    def _record_change(
        self, row: Row, before: Record | None, transition: lifecycle.Transition, actor: str
    ) -> None:
        """The one place that sees each operation before and after a change, and tells the parts."""
        after = transition.record
        if self.clock.step.at and wall_time.follow(after, self.clock.step):
            # No delta says that times are now shown by another offset.
            after.whole_revision = 0
        if transition.checkpoint is not None:
            first = before is None or not before.checkpoint_digest
            self.operations.save_checkpoint(row, transition.checkpoint, first=first)
        row.replace(after)
        self.operations.save(row)
        self.leases.move(row.seq, before, after)
        self._note_due(row.deadline)
        same_state = before is not None and before.operation.state == after.operation.state
        if not (same_state and transition.updates == {"progress"}):
            at = transition.at or self.now
            self.tallies.move(row, before, after, at)
            self.usage.move(row, before, transition.spend_keys, at)
            self.limits.move(before, after)
            self._note_due(self.queue.move(row, before, after))
        was_over = before is not None and winding_down.is_over(before)
        if after.has_output and winding_down.is_over(after) and not was_over:
            self.output.end(row.seq, self.now)
        if points := transition.points:
            kind = ENTRY_KIND_CHARGE if points > 0 else ENTRY_KIND_REFUND
            wall = self.clock.wall
            move = Move(kind, -points, wall, actor, transition.reason, row.key.id, row.seq)
            self.balances.add(AccountKey(*row.key.scope, after.operation.account), move)
        if transition.cause:
            self.events.append(row, before, transition, actor)
            if not same_state:
                self.outbox.add_change(row.key.scope, row.seq, self.events.logged[-1])

    def _note_due(self, at: int | None) -> None:
        if at is not None and (self._next_due is None or at < self._next_due):
            self._next_due = at
