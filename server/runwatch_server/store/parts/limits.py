"""The limits part of a transaction: it keeps the locks, and says what blocks queued work.

A gate is anything that can block: a group with limits, or a lock. Reads use this class too.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import select

from runwatch.v1 import operation_pb2 as pb
from runwatch_server import lifecycle
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Scope, TallyKey
from runwatch_server.common.times import Now, micros
from runwatch_server.lifecycle import states
from runwatch_server.store.parts.tallies import Tallies
from runwatch_server.store.prepared import Prepared, among, delete_among, insert_into
from runwatch_server.store.session import Answer, Session
from runwatch_server.store.tables import locks

_LOCKS = Prepared(select(locks).where(among(locks.c.gate, "gates")))
_DELETE = delete_among(locks.c.gate)
_INSERT = insert_into(locks)
_FREE = (0, "")


class Gate(NamedTuple):
    kind: str
    workspace: str
    environment: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Gate":
        return cls(*text.split("/", 3))

    @classmethod
    def of_group(cls, key: TallyKey) -> "Gate":
        return cls("group", key.workspace, key.environment, key.group_id)

    @classmethod
    def of_locks(cls, scope: Scope | pb.Scope, names: Iterable[str]) -> list["Gate"]:
        return [cls("lock", scope.workspace, scope.environment, name) for name in names]

    def __str__(self) -> str:
        """The name under which it is stored. No part but the last can hold a slash."""
        return "/".join(self)

    @property
    def channel(self) -> str:
        return f"gate/{self}"

    @property
    def group_key(self) -> TallyKey:
        return TallyKey(self.name, self.workspace, self.environment)


class Blocked(NamedTuple):
    gate: Gate
    reason: pb.QueueReason.ValueType
    detail: pb.Blocker


class Limits:
    def __init__(self, session: Session, tallies: Tallies) -> None:
        # The gates that active work has just left or entered, and whether it has left.
        self.moved: dict[Gate, bool] = {}
        self._session = session
        self._tallies = tallies
        # For each lock, its number of holders and the id of one.
        self._locks: dict[Gate, tuple[int, str]] = {}
        self._answers: list[Answer] = []
        self._dirty: set[Gate] = set()

    def expect(self, gates: Sequence[Gate]) -> None:
        self._tallies.expect(gate.group_key for gate in gates if gate.kind == "group")
        if new := {gate for gate in gates if gate.kind == "lock" and gate not in self._locks}:
            self._locks.update(dict.fromkeys(new, _FREE))
            self._answers.append(self._session.ask(_LOCKS, gates=list(map(str, new))))

    def gates_of(self, operation: pb.Operation) -> list[Gate]:
        """All that could block it. Locks come first, since they let the least through."""
        gates = Gate.of_locks(operation.scope, operation.locks) if operation.locks else []
        if operation.group_id:
            control = self._tallies.get(key := _group_key(operation)).control
            if control and control.gated:
                gates.append(Gate.of_group(key))
        return gates

    def is_open(self, gate: Gate, now: int) -> bool:
        if gate.kind == "lock":
            return not self._lock(gate)[0]
        tally = self._tallies.get(gate.group_key)
        return not (tally.is_full or tally.is_over_budget(now))

    def blocker(self, operation: pb.Operation, now: int) -> Blocked | None:
        if not (gates := self.gates_of(operation)):
            return None
        self.expect(gates)
        group = gates.pop() if gates[-1].kind == "group" else None
        tally = group and self._tallies.get(group.group_key)
        if group and tally and tally.control and tally.is_over_budget(now):
            detail = pb.Blocker(budget_usd=tally.control.limits.budget_usd)
            return Blocked(group, pb.QUEUE_REASON_BUDGET, detail)
        for gate in gates:
            holders, holder_id = self._lock(gate)
            if holders:
                detail = pb.Blocker(lock=gate.name, holder_id=holder_id)
                return Blocked(gate, pb.QUEUE_REASON_VOLUME_BUSY, detail)
        if group and tally and tally.control and tally.is_full:
            detail = pb.Blocker(active=tally.active, max_parallel=tally.control.limits.max_parallel)
            return Blocked(group, pb.QUEUE_REASON_MAX_PARALLEL, detail)
        return None

    def view(self, record: Record, now: Now) -> pb.Operation:
        """Like `lifecycle.view`, and also says why queued work waits, and for whom."""
        operation = lifecycle.view(record, *now)
        if operation.state != pb.STATE_QUEUED:
            return operation
        retry = operation.queue_reason == pb.QUEUE_REASON_RETRY
        delayed = retry and micros(record.operation.next_attempt_at) > now.stored
        blocked = None if delayed else self.blocker(operation, now.stored)
        if blocked is None and not record.HasField("reservation"):
            return operation
        shown = pb.Operation()
        shown.CopyFrom(operation)
        if record.HasField("reservation"):
            shown.reserved_by = record.reservation.worker or "its creator"
        if blocked:
            shown.queue_reason = blocked.reason
            shown.blocker.CopyFrom(blocked.detail)
        return shown

    def move(self, before: Record | None, after: Record) -> None:
        """Takes or frees an operation's locks as it becomes active or stops being so."""
        operation = after.operation
        if not (operation.group_id or operation.locks):
            return
        active = states.is_active(after)
        if active == (before is not None and states.is_active(before)):
            return
        self.expect(gates := self.gates_of(operation))
        for gate in gates:
            self.moved[gate] = self.moved.get(gate, False) or not active
            if gate.kind == "lock":
                holders, holder_id = self._lock(gate)
                if active:
                    self._locks[gate] = holders + 1, holder_id or operation.id
                else:
                    self._locks[gate] = holders - 1, "" if holder_id == operation.id else holder_id
                self._dirty.add(gate)

    def flush(self) -> None:
        if self._dirty:
            self._session.write(_DELETE, keys=list(map(str, self._dirty)))
            held = [(gate, *self._locks[gate]) for gate in self._dirty]
            rows = [{"gate": str(g), "holders": n, "holder_id": id} for g, n, id in held if n]
            self._session.write_many(_INSERT, rows)

    def _lock(self, gate: Gate) -> tuple[int, str]:
        self.expect([gate])
        while self._answers:
            for text, holders, holder_id in self._answers.pop().rows:
                self._locks[Gate.parse(text)] = holders, holder_id
        return self._locks[gate]


def view_all(session: Session, records: Sequence[Record], now: Now) -> list[pb.Operation]:
    """Returns the operations as a read shows them."""
    queued = [r.operation for r in records if r.operation.state == pb.STATE_QUEUED]
    if not queued:
        return [lifecycle.view(record, *now) for record in records]
    limits = Limits(session, Tallies(session))
    gates = [Gate.of_group(_group_key(operation)) for operation in queued if operation.group_id]
    limits.expect(gates + [g for one in queued for g in Gate.of_locks(one.scope, one.locks)])
    return [limits.view(record, now) for record in records]


def _group_key(operation: pb.Operation) -> TallyKey:
    return TallyKey(operation.group_id, operation.scope.workspace, operation.scope.environment)
