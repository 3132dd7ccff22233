"""The queue part of a transaction: a narrow row for each queued operation.

Rows are ordered by rank. Each has a status, and a claim looks only at those that it could take.
Work that a group's limit or a lock may block waits at one such gate. `open_gates` lists the gates
that let work through, each with the rank of its first, so freeing a slot changes one row however
much waits behind it.
"""

from typing import Any

from sqlalchemy import bindparam, case, null, select

from runwatch._tags import SCHEDULER_TAG
from runwatch.v1.operation_pb2 import STATE_QUEUED
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Scope, TallyKey
from runwatch_server.common.times import LATEST, micros
from runwatch_server.store.parts.gates import Gate, rank_of, seq_of
from runwatch_server.store.parts.limits import Limits
from runwatch_server.store.parts.rows import Row
from runwatch_server.store.parts.signals import ANY_QUEUE, Signals, queue_channel
from runwatch_server.store.prepared import Given, Prepared, among, delete_among, insert_into
from runwatch_server.store.reads.lanes import WIDEST, Lead, Walk, read_window
from runwatch_server.store.session import Answer, Session
from runwatch_server.store.tables import open_gates, queue

# Reserved work keeps that status while it is delayed or waits at a gate.
READY, DELAYED, GATED, RESERVED = range(4)
BY_GROUP = Walk(queue, "status", *Scope._fields, "group_id", "rank")

_RELEASED_AT_ONCE = 1000

_INSERT = insert_into(queue)
_DELETE = delete_among(queue.c.seq)
_DUE = Prepared(
    select(queue.c.seq, queue.c.gate, *queue.c[Scope._fields])
    .where(queue.c.due_at <= bindparam("now"))
    .order_by(queue.c.due_at)
    .limit(_RELEASED_AT_ONCE)
)
NEXT_DUE = Prepared(
    select(queue.c.due_at).where(queue.c.due_at.is_not(None)).order_by(queue.c.due_at).limit(1)
)
_listed = queue.update().where(among(queue.c.seq, "seqs"))
_RELEASE = Prepared(
    _listed.values(
        due_at=null(),
        status=case(
            (queue.c.status == RESERVED, RESERVED), (queue.c.gate.is_(None), READY), else_=GATED
        ),
    )
)
_PARK = Prepared(_listed.values(status=GATED, gate=bindparam("gate")))
_CLOSE_GATES = delete_among(open_gates.c.gate)
_gates = Given("gates")
_head = (
    select(queue.c.rank)
    .where(queue.c.status == GATED, queue.c.gate >= _gates.text(0), queue.c.gate <= _gates.text(0))
    .order_by(queue.c.gate, queue.c.rank)
    .limit(1)
    .correlate(_gates.table)
    .scalar_subquery()
)
_OPEN_GATES = Prepared(
    open_gates.insert().from_select(
        open_gates.c.keys(),
        select(*map(_gates.text, range(3)), _head, _gates.number(3))
        .select_from(_gates.table)
        .where(_head <= _gates.number(3)),
    )
)


def is_due(record: Record, now: int) -> bool:
    return (place := _place(record)) is not None and place[0] <= now


class Queue:
    def __init__(self, session: Session, limits: Limits, signals: Signals, now: int) -> None:
        # Whether this transaction has changed what a claim would find.
        self.changed = False
        self.all_released = False
        self._session = session
        self._limits = limits
        self._signals = signals
        self._now = now
        self._deletions: list[int] = []
        self._inserts: dict[int, dict[str, Any]] = {}

    def move(self, row: Row, before: Record | None, after: Record) -> int | None:
        """Follows a change of an operation. Returns when it falls due, if it is now delayed."""
        old, new = _place(before), _place(after)
        if old == new:
            return None
        if old and new and (old[1] > new[1] or old[0] == LATEST):
            # Neither a lapsed reservation nor a stopped original makes an event to wake claims.
            self._signals.send(ANY_QUEUE, queue_channel(row.key.scope))
        if len(after.operation.locks) > 1:
            if old:
                self._touch_locks(self._limits.requests.remove(row))
            if new:
                self._limits.requests.add(row)
        return self._replace(row, stored=old is not None)

    def park(self, row: Row) -> None:
        """Moves work that a claim has found blocked to the gate that blocks it."""
        self._replace(row, stored=True)

    def keep_locks(self, row: Row, until: int) -> None:
        for gate in self._limits.keep_locks(row, until):
            self.touch(gate)

    def give_up_locks(self, kept_for: Answer) -> None:
        self._touch_locks(self._limits.requests.give_up(kept_for))

    def park_members(self, group: TallyKey) -> bool:
        """Moves some of a group's ready members to its gate. Returns whether more may be left."""
        self.flush()
        lane = (READY, *group.scope, group.group_id)
        window = read_window(self._session, [Lead(BY_GROUP, [lane])], 0, WIDEST // 2)
        seqs, gate = list(map(seq_of, window.positions)), Gate.of_group(group)
        self._session.write(_PARK, seqs=seqs, gate=str(gate))
        self.touch(gate, freed=True)
        return window.reach is not None

    def touch(self, gate: Gate, *, freed: bool = False) -> None:
        """Has the gate's row in `open_gates` brought up to date. `freed` also wakes claims."""
        self.changed = True
        self._limits.moved[gate] = self._limits.moved.get(gate, False) or freed

    def release_due(self) -> int:
        """Lets claims see some of the work that has fallen due, and returns how much."""
        if self.all_released:
            return 0
        self.flush()
        due = self._session.read(_DUE, now=self._now)
        self.all_released = len(due) < _RELEASED_AT_ONCE
        if due:
            self.changed = True
            self._session.write(_RELEASE, seqs=[seq for seq, *_ in due])
            self._signals.send(ANY_QUEUE, *{queue_channel(Scope(*row[2:])) for row in due})
            for gate in {row[1] for row in due} - {None}:
                self.touch(Gate.parse(gate), freed=True)
        return len(due)

    def flush(self) -> None:
        if self._deletions:
            self._session.write(_DELETE, keys=self._deletions)
        self._session.write_many(_INSERT, list(self._inserts.values()))
        self._deletions, self._inserts = [], {}
        self._limits.requests.flush()
        if moved := self._limits.moved:
            self._limits.expect(list(moved))
            for gate in list(moved):
                self._touch_locks(self._limits.give_up_members_locks(gate, self._now))
            self._limits.moved, self.changed = {}, True
            self._limits.expect(list(moved))
            opened = [gate for gate in moved if self._limits.is_open(gate, self._now)]
            self._session.write(_CLOSE_GATES, keys=list(map(str, moved)))
            if opened:
                rows = [
                    (str(gate), gate.workspace, gate.environment, self._limits.last_rank(gate))
                    for gate in opened
                ]
                self._session.write(_OPEN_GATES, gates=rows)
            for gate in filter(moved.get, opened):
                scope = Scope(gate.workspace, gate.environment)
                self._signals.send(ANY_QUEUE, queue_channel(scope), gate.channel)

    def _touch_locks(self, no_longer_kept: list[Gate]) -> None:
        for gate in no_longer_kept:
            self.touch(gate, freed=True)

    def _replace(self, row: Row, *, stored: bool) -> int | None:
        operation, place = row.record.operation, _place(row.record)
        self.changed = True
        if stored and self._inserts.pop(row.seq, None) is None:
            self._deletions.append(row.seq)
        gates = self._limits.gates_of(operation)
        for gate in gates:
            self.touch(gate)
        if place is None:
            return None
        due_at = place[0] if place[0] > self._now else None
        waits_at = None
        if gates:
            blocked = self._limits.blocker(row.record, self._now)
            waits_at = str((blocked and blocked.gate) or gates[0])
        self._inserts[row.seq] = {
            "seq": row.seq,
            "rank": rank_of(operation.priority, row.seq),
            "status": RESERVED if place[1] else DELAYED if due_at else GATED if gates else READY,
            "workspace": row.key.workspace,
            "environment": row.key.environment,
            "kind": operation.kind,
            "name": operation.name,
            "group_id": operation.group_id or None,
            "due_at": due_at,
            "gate": waits_at,
        }
        return due_at


def _place(record: Record | None) -> tuple[int, bool] | None:
    """When queued work is due, and whether it is reserved."""
    if record is None or record.operation.state != STATE_QUEUED:
        return None
    awaits = record.HasField("awaited_original")
    due_at = LATEST if awaits else micros(record.operation.next_attempt_at)
    return due_at, record.HasField("reservation") or SCHEDULER_TAG in record.operation.tags
