"""The queue within a transaction. It has a narrow row for each queued operation.

Rows are ordered by rank. Each has a status, and a claim looks only at those that it could take.
Work that a limit or a lock may block waits at one such gate. `open_gates` lists the gates
that let work through, each with the rank of its first, so freeing a slot changes one row however
much waits behind it. Work that has an account is also in one of the subqueues, which take turns.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, null, select

from runwatch.shared.tags import SCHEDULER_TAG
from runwatch.v1.operation_pb2 import STATE_QUEUED
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Owner, Scope
from runwatch_server.common.times import LATEST, micros
from runwatch_server.kernel.gates import Gate, rank_of, seq_of
from runwatch_server.kernel.interface import Gatekeeper
from runwatch_server.kernel.queue.subqueues import Subqueue, Subqueues, account_number
from runwatch_server.kernel.records import members
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.signals import ANY_QUEUE, queue_channel
from runwatch_server.kernel.tables import (
    DELAYED,
    GATED,
    READY,
    RESERVED,
    open_gates,
    operations,
    plain_turns,
    queue,
    subqueues,
)
from runwatch_server.lifecycle import winding_down
from runwatch_server.sql.prepared import (
    Given,
    Prepared,
    among,
    delete_among,
    insert_into,
    unindexed,
)
from runwatch_server.sql.scans import LARGEST_WINDOW, Index, Scan, read_window
from runwatch_server.sql.session import Session

_IS_DUE = queue.c.due_at.is_(None)
_DUE_BY_GROUP = Index(queue, "status", *Scope._fields, "group_id", "rank", where=[_IS_DUE])

_RELEASED_AT_ONCE = 1000

_INSERT = insert_into(queue)
_DELETE = delete_among(queue.c.seq)
_revision = select(operations.c.revision).where(operations.c.seq == queue.c.seq).scalar_subquery()
_DUE = Prepared(
    select(
        *queue.c["rank", "status", "gate", "name", "account"], _revision, *queue.c[Scope._fields]
    )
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
_PARK = Prepared(
    _listed.where(unindexed(queue.c.status) == READY).values(status=GATED, gate=bindparam("gate"))
)
_CLOSE_GATES = delete_among(open_gates.c.gate)
_gates = Given("gates")
_head = (
    select(queue.c.rank)
    .where(queue.c.status == GATED, queue.c.gate >= _gates.text(0), queue.c.gate <= _gates.text(0))
    .where(_IS_DUE)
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


class Place(NamedTuple):
    due_at: int
    reserved: bool


def place_of(record: Record | None) -> Place | None:
    """Where work stands in the queue, if it is queued."""
    if record is None or record.operation.state != STATE_QUEUED:
        return None
    awaits = winding_down.holds_back(record)
    due_at = LATEST if awaits else micros(record.operation.next_attempt_at)
    # Another scheduler's work is kept from general claims in the same way.
    reserved = record.HasField("reservation") or SCHEDULER_TAG in record.operation.tags
    return Place(due_at, reserved)


def is_due(record: Record, now: int) -> bool:
    return (place := place_of(record)) is not None and place.due_at <= now


class Queue:
    def __init__(
        self, session: Session, gatekeeper: Gatekeeper, signals: set[str], now: int
    ) -> None:
        # How often this transaction has changed what a claim would find.
        self.changes = 0
        self.all_released = False
        self._session, self._gatekeeper = session, gatekeeper
        self._signals, self._now = signals, now
        self._subqueues = Subqueues(session)
        self._deletions: list[int] = []
        self._inserts: dict[int, dict[str, Any]] = {}
        # The gates whose rows in `open_gates` may be out of date, and whether to wake claims.
        self._touched: dict[Gate, bool] = {}

    def move(self, row: Row, before: Record | None, revision: int) -> int | None:
        """Follows a change of an operation. Returns when it falls due, if it is now delayed."""
        old, new = place_of(before), place_of(row.record)
        if old == new:
            return None
        if old and new and (old.reserved > new.reserved or old.due_at == LATEST):
            # No event that wakes claims follows a lapsed reservation or a holder that has stopped.
            self._signals |= {ANY_QUEUE, queue_channel(row.key.scope)}
        return self._replace(row, new, revision, stored=old is not None)

    def park(self, row: Row) -> None:
        """Moves work that a claim has found blocked to the gate that blocks it."""
        self._replace(row, place_of(row.record), row.record.operation.revision, stored=True)

    def serve(self, subqueue: Subqueue, revision: int) -> None:
        self._subqueues.serve(subqueue, revision)
        self._note_change()

    def park_members(self, group: Owner) -> bool:
        """Moves some of a group's ready members to its gate. Returns whether more may be left."""
        scan = Scan(_DUE_BY_GROUP, [(READY, *group.scope, group.id)])
        window = read_window(self._session, [scan], 0, LARGEST_WINDOW // 2)
        seqs, gate = list(map(seq_of, window.positions)), Gate.of_owner(group)
        self._session.write(_PARK, seqs=seqs, gate=str(gate))
        self.touch([gate], freed=True)
        return window.reach is not None

    def park_descendants(self, group: Owner, after: int) -> int | None:
        """Does the same for its members' descendants, and returns the seq to go on after."""
        size = LARGEST_WINDOW // 2
        seqs, reach = members.unfinished(self._session, group, after, size, descendants_only=True)
        if seqs:
            self._session.write(_PARK, seqs=seqs, gate=str(gate := Gate.of_budget(group)))
            self.touch([gate], freed=True)
        return reach

    def touch(self, gates: Iterable[Gate], *, freed: bool = False) -> None:
        """Has the gates' rows in `open_gates` brought up to date. `freed` also wakes claims."""
        for gate in gates:
            self._touched[gate] = freed or self._touched.get(gate, False)
            self._note_change()

    def release_due(self) -> int:
        """Lets claims see some of the work that has fallen due, and returns how much."""
        if self.all_released:
            return 0
        due = self._session.read(_DUE, now=self._now)
        self.all_released = len(due) < _RELEASED_AT_ONCE
        if due:
            self._session.write(_RELEASE, seqs=[seq_of(rank) for rank, *_ in due])
            self._note_change()
        for rank, status, _, name, account, revision, *where in due:
            if account and status != RESERVED:
                self._subqueues.join(Subqueue.of(Scope(*where), name, account, rank), revision)
        for scope in {Scope(*row[-2:]) for row in due}:
            self._signals |= {ANY_QUEUE, queue_channel(scope)}
        self.touch(map(Gate.parse, {gate for _, _, gate, *_ in due if gate}), freed=True)
        return len(due)

    def _replace(self, row: Row, place: Place | None, revision: int, *, stored: bool) -> int | None:
        operation = row.record.operation
        self._note_change()
        if stored and self._inserts.pop(row.seq, None) is None:
            self._deletions.append(row.seq)
        rank, account = rank_of(operation.priority, row.seq), operation.account
        subqueue = Subqueue.of(row.key.scope, operation.name, account, rank) if account else None
        if stored and subqueue:
            self._subqueues.leave(subqueue)
        self.touch(gates := self._gatekeeper.gates_of(row.record))
        if place is None:
            return None
        due_at, gate = place.due_at if place.due_at > self._now else None, None
        if gates:
            blocked = self._gatekeeper.blocker(row.record, self._now)
            gate = str(blocked.gate if blocked and blocked.gate in gates else gates[0])
        status = RESERVED if place.reserved else DELAYED if due_at else GATED if gates else READY
        if subqueue and status in (READY, GATED):
            self._subqueues.join(subqueue, revision)
        self._inserts[row.seq] = {
            "seq": row.seq,
            "rank": rank,
            "status": status,
            "workspace": row.key.workspace,
            "environment": row.key.environment,
            "kind": operation.kind,
            "name": operation.name,
            "group_id": operation.group_id or None,
            "due_at": due_at,
            "gate": gate,
            "account": account,
            "account_number": account_number(account),
        }
        return due_at

    def _note_change(self) -> None:
        self.changes += 1
        self._session.defer(self._flush, queue, open_gates, subqueues, plain_turns)

    def _flush(self) -> None:
        if self._deletions:
            self._session.write(_DELETE, keys=self._deletions)
        self._session.write_many(_INSERT, list(self._inserts.values()))
        touched, self._touched, self._deletions, self._inserts = self._touched, {}, [], {}
        self._subqueues.flush()
        if not touched:
            return
        gatekeeper, now = self._gatekeeper, self._now
        touched |= dict.fromkeys(gatekeeper.freed_by(list(touched), now), True)
        gatekeeper.expect(list(touched))
        opened = [gate for gate in touched if gatekeeper.is_open(gate, now)]
        if listed := [str(gate) for gate in touched if not gate.is_account]:
            self._session.write(_CLOSE_GATES, keys=listed)
        if waited_at := [gate for gate in opened if not gate.is_account]:
            rows = [
                (str(g), g.workspace, g.environment, gatekeeper.last_rank(g)) for g in waited_at
            ]
            self._session.write(_OPEN_GATES, gates=rows)
        for gate in filter(touched.get, opened):
            scope = Scope(gate.workspace, gate.environment)
            self._signals |= {ANY_QUEUE, queue_channel(scope), gate.channel}
