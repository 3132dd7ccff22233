"""One write transaction: the one path by which a command changes an operation."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from runwatch.v1.operation_pb2 import STATE_QUEUED, Operation
from runwatch_server import lifecycle
from runwatch_server.common import bounds, telemetry
from runwatch_server.common.access import SERVER, Actor
from runwatch_server.common.lag import note_lag
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key, Owner, is_in_tree
from runwatch_server.common.times import SECOND, Now
from runwatch_server.kernel import clock_steps, signals, trees
from runwatch_server.kernel.idempotency import Idempotency
from runwatch_server.kernel.interface import Change, Part, Parts
from runwatch_server.kernel.log.event_log import LoggedEvent
from runwatch_server.kernel.log.events import Events
from runwatch_server.kernel.queue.entries import Queue
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.cache import Cache
from runwatch_server.kernel.records.leases import Leases
from runwatch_server.kernel.records.members import Memberships
from runwatch_server.kernel.records.operations import Operations
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.kernel.write import Postponed, Write
from runwatch_server.lifecycle import wall_time
from runwatch_server.sql import schema
from runwatch_server.sql.counter import Counter, Head
from runwatch_server.sql.prepared import update_by
from runwatch_server.sql.session import Session

# Small requests can be about large or many operations, so a transaction counts what it handles.
_FULL_BYTES = 8 * bounds.MIB
_FULL_COMMANDS = 1200

P = TypeVar("P", bound=Part)
_UPDATE_COUNTER = update_by(schema.counter)

# Takes the lock, calling its argument to send reads along. Returns the counter as it is stored,
# and as it stands now.
Lock = Callable[[Callable[[], None]], tuple[Counter, Counter]]


class Commit(NamedTuple):
    head: Head
    events: list[LoggedEvent]
    signals: set[str]
    # The first time at which a timer or a delay that it set falls due.
    next_due: int | None
    # How far it moved the clocks on purpose.
    clock_jump: int
    # Channels like those of signals, which only this server's background tasks hear.
    wakeups: set[str]


class Transaction:
    """A command raises its refusal before its first change, so it needs no savepoint."""

    def __init__(
        self,
        session: Session,
        lock: Lock,
        parts: Parts,
        writes: Sequence[Write[Any]] = (),
        *,
        shared: bool = False,
        advance: int = 0,
        room: int | None = None,
        cache: Cache | None = None,
    ) -> None:
        """`advance` is how far a test has moved the wall clock ahead of its callers'."""
        self.session = session
        # About how many bytes it may handle.
        self.room = min(room or _FULL_BYTES, _FULL_BYTES)
        self.signals: set[str] = set()
        self.wakeups: set[str] = set()
        self.cache = cache or Cache()
        self.leases = Leases(session)
        self.workers = self.leases.workers
        self.tallies = Tallies(session, self.signals, self.cache)
        self.operations = Operations(session, self.leases, self.tallies, self.cache)
        self.memberships = Memberships(session)
        self.idempotency = Idempotency(session)
        self.gatekeeper = parts.gatekeeper(session, self.tallies)
        self.parts = [self.gatekeeper, *(kind(session) for kind in parts.others)]
        # Every command passes this hook, so the parts that do not use it are left out.
        self._amending = [p for p in self.parts if type(p).before_change is not Part.before_change]

        self._stored, counter = lock(lambda: self._read_ahead(writes))
        if not self.cache.begin(self._stored.stamp):
            self._expect_rows(writes)
        self.counter = counter
        self.now = self.idempotency.now = counter.alive_at
        self.clock, self.advance = Now(self.now, counter.step), advance
        if counter.stepped_at != self._stored.stepped_at:
            clock_steps.add_step(session, counter.step)
        slow_commit = counter.stall_began_at, counter.stall_ended_at
        self.timer = lifecycle.Timer(counter.outage_ended_at, slow_commit)
        self.events = Events(session, counter)
        self.queue = Queue(session, self.gatekeeper, self.signals, self.now)
        self._bytes = self._commands = self._clock_jump = 0
        self._next_due: int | None = None
        # The trees whose cancel has begun here, and has had no slice yet.
        self._cancelled: list[Owner] = []
        self._pulse, self._shared = False, shared

    def part(self, kind: type[P]) -> P:
        return next(part for part in self.parts if isinstance(part, kind))

    @property
    def full(self) -> bool:
        """Whether the transaction has done enough, so that whatever can wait should."""
        return self._bytes >= self.room or self._commands >= _FULL_COMMANDS

    def count(self, size: int, commands: int = 0) -> None:
        """Counts work towards `full`."""
        self._bytes += size
        self._commands += commands

    def find(self, key: Key, *, can_wait: bool = False) -> Row | None:
        """The row, after its due timers and any cancel from above. A refusal undoes neither.

        Neither may go before a budget that the commit has no room to decide. Then a caller that
        `can_wait` for the next commit is postponed, and any other gets the row as it stands.
        """
        if row := self.operations.find(key):
            self._bytes += row.size
            if self.gatekeeper.enforce(self, row):
                self.fire_timers(row, self.now)
                if row.record.operation.parent_id:
                    trees.enforce(self, row)
            elif can_wait:
                raise Postponed
        return row

    def get(self, key: Key, *, can_wait: bool = False) -> Row:
        if row := self.find(key, can_wait=can_wait):
            return row
        raise queries.not_found(self.session, key)

    def rows(self, seqs: Sequence[int], *, can_wait: bool = False) -> Iterator[Row]:
        """Yields those that exist, as `find` would. After the first, it stops once `full`."""
        with suppress(Postponed):
            for key in self.operations.keys_of(seqs):
                if row := self.find(key, can_wait=can_wait):
                    yield row
                    if self.full:
                        return

    def view(self, row: Row) -> Operation:
        return self.gatekeeper.view(row.record, self.clock)

    def insert(self, key: Key, created: lifecycle.Transition, input: bytes, actor: Actor) -> Row:
        wall_time.begin(created.record, self.clock.step)
        seq = self.events.revision + 1
        if created.record.operation.locks:
            created.record.seq = seq
        row = self.operations.add(seq, key, created.record, input)
        self._record_change(row, None, created, actor)
        self.count(row.size + len(input), 1)
        return row

    def apply(self, row: Row, command: lifecycle.Command, actor: Actor = SERVER) -> bool:
        """Applies a command to a row, and returns whether that made an event."""
        if changed := self.change(row, command, actor):
            # It may have spent the rest of an owner's budget, or begun work after that.
            self.gatekeeper.enforce(self, row)
        return changed

    def change(self, row: Row, command: lifecycle.Command, actor: Actor = SERVER) -> bool:
        """Like `apply`, for the gatekeeper and for timers, after which nothing is enforced."""
        self._commands += 1
        for part in self._amending:
            part.before_change(self, row, command)
        before, transition = row.record, lifecycle.apply(row.record, command, self.now)
        if transition.record is not before:
            self._record_change(row, before, transition, actor)
            if before.winding_down_token and not row.record.winding_down_token:
                self._free_rerun(row)
        if before.has_children and (tree := trees.after_command(self, row, command)):
            self._cancelled.append(tree)
        return bool(transition.cause)

    def cancel_descendants(self) -> None:
        """Runs the first slice of each new cancel of a tree, so a small one takes one commit."""
        while self._cancelled and not self.full:
            trees.sweep(self, self._cancelled.pop())

    def fire_timers(self, row: Row, through: int) -> None:
        while (deadline := row.deadline) is not None and deadline <= through:
            operation, timer = row.record.operation, self.timer
            if operation.state == STATE_QUEUED and self.gatekeeper.blocker(row.record, self.now):
                timer = replace(timer, blocked=True)
            if row.record.has_children:
                timer = trees.with_descendants(self, row, timer)
            if self.change(row, timer):
                telemetry.TIMER_LATENESS.observe((self.now - deadline) / SECOND)
                note_lag("timers", (self.now - max(deadline, timer.outage_ended_at)) / SECOND)

    def delete(self, row: Row) -> None:
        """Deletes a finished operation, which makes no event."""
        self._commands += 1
        self.tallies.delete(row)
        self.operations.delete(row)
        for part in self.parts:
            part.after_delete(row)

    def pulse(self) -> None:
        """Has the commit record that a server is alive, even if it changes nothing else."""
        self._pulse = True

    def end_outage(self, clock_jump: int = 0) -> None:
        """Gives every lease its time again, after moving both clocks forward, if asked to."""
        self._clock_jump += clock_jump
        now = self.now + self._clock_jump
        self.timer = lifecycle.Timer(self.now, self.timer.slow_commit)
        self.counter = self.counter._replace(alive_at=now, outage_ended_at=now)

    def flush(self) -> Commit:
        self.cancel_descendants()
        for part in self.parts:
            part.before_commit(self)
        self.session.flush()
        self._note_due(self.tallies.next_due)

        counter = self.counter._replace(revision=self.events.revision, compacted=self.events.floor)
        # Signals are stored only for replicas, since this server's waiters get them directly.
        if self.signals and self._shared:
            counter = counter._replace(signal=counter.signal + 1)
            signals.store(self.session, counter.signal, self.signals)
        if self.operations.changed or self.leases.changed or self.tallies.changed:
            self.counter = counter = counter._replace(stamp=secrets.randbits(62))
        for seq in self.leases.renewed:
            self.cache.drop_row(seq)
        self.cache.finish(counter.stamp)
        # Without a change the counter is left alone, so the commit costs no disk write.
        if self._pulse or counter != self._stored._replace(alive_at=counter.alive_at):
            self.session.write(_UPDATE_COUNTER, id=1, **counter._asdict())
        events, jump = self.events.logged, self._clock_jump
        return Commit(counter.head, events, self.signals, self._next_due, jump, self.wakeups)

    def _read_ahead(self, writes: Sequence[Write[Any]]) -> None:
        self._expect_rows(writes)
        self.leases.expect([key for one in writes for key in one.lease_keys])
        self.workers.expect_sessions(number for one in writes for number in one.sessions)
        self.idempotency.expect([id for one in writes for id in one.request_ids])
        # A claim changes the queue, so only the first can use what is asked this early.
        any(one.ask_ahead(self.session, self.gatekeeper) for one in writes)

    def _expect_rows(self, writes: Sequence[Write[Any]]) -> None:
        """Asks for the rows that the cache lacks, and that have not been asked for yet."""
        keys = [key for one in writes for key in one.keys]
        scopes = {key[:2] for key in keys} | {scope for one in writes for scope in one.scopes}
        self.operations.expect(keys)
        self.tallies.expect_scopes(scopes)
        if wanted := [item for one in writes for item in one.wanted]:
            for part in self.parts:
                part.read_ahead(wanted)

    def _free_rerun(self, row: Row) -> None:
        rerun_id = row.record.operation.rerun_as
        rerun = self.operations.find(row.key._replace(id=rerun_id)) if rerun_id else None
        if rerun and rerun.record.HasField("awaited_original"):
            checkpoint = self.operations.checkpoint(row)
            self.count(rerun.size + (checkpoint.ByteSize() if checkpoint else 0))
            self.change(rerun, lifecycle.OriginalStopped(checkpoint, row.record.checkpoint_digest))

    def _record_change(
        self, row: Row, before: Record | None, transition: lifecycle.Transition, actor: Actor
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
        self.leases.move(row.seq, before, after)
        self._note_due(row.deadline)

        same_state = before is not None and before.operation.state == after.operation.state
        if not (same_state and transition.updates == {"progress"}):
            change = Change(row, before, transition, actor, transition.at or self.now)
            self.tallies.move(row, before, change.at)
            if row.owners and is_in_tree(after):
                self.memberships.move(row, before)
            for part in self.parts:
                part.after_change(self, change)
            revision = self.events.revision + 1 if transition.cause else after.operation.revision
            self._note_due(self.queue.move(row, before, revision))
        if transition.cause:
            if before and before.claim.session and _is_news_to_holder(transition):
                self.signals.add(signals.notice(before.claim.session, before.claim.token))
            logged = self.events.append(row, before, transition, actor, self.gatekeeper.view)
            if not same_state:
                for part in self.parts:
                    part.after_new_state(self, row, logged)
        # The parts and the log write into the new record. A part's query may have flushed it
        # unfinished, so it is marked for writing only now.
        row.changed_state |= not same_state
        self.operations.save(row)

    def _note_due(self, at: int | None) -> None:
        if at is not None and (self._next_due is None or at < self._next_due):
            self._next_due = at


def _is_news_to_holder(transition: lifecycle.Transition) -> bool:
    """Progress and endings are the bulk of a holder's own reports, and it knows what they do."""
    record = transition.record
    goes_on = record.HasField("claim") or bool(record.winding_down_token)
    return not transition.by_holder or (goes_on and transition.updates != {"progress"})
