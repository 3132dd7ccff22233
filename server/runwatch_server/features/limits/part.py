"""The limits part of a transaction: it keeps the locks, and says what blocks queued work.

Reads use this class too.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from runwatch.v1 import operation_pb2 as pb
from runwatch_server import lifecycle
from runwatch_server.common.record_pb2 import GroupControl, Record
from runwatch_server.common.selection import TallyKey
from runwatch_server.common.times import Now, micros
from runwatch_server.features.limits.lock_requests import LockRequests
from runwatch_server.kernel.gates import LAST_RANK, Gate, rank_of
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.kernel.tables import locks
from runwatch_server.lifecycle import cost, states
from runwatch_server.sql.prepared import Prepared, among, delete_among, insert_into
from runwatch_server.sql.session import Answer, Session

_LOCKS = Prepared(select(locks).where(among(locks.c.gate, "gates")))
_DELETE = delete_among(locks.c.gate)
_INSERT = insert_into(locks)


class _Lock(NamedTuple):
    holders: int = 0
    # One of the holders, and whether that one is winding down.
    holder_id: str = ""
    winding_down: bool = False


class Blocked(NamedTuple):
    # A rerun that waits for its original is at no gate.
    gate: Gate | None
    reason: pb.QueueReason.ValueType
    detail: pb.Blocker


class Limits:
    def __init__(self, session: Session, tallies: Tallies) -> None:
        # The gates that active work has just left or entered, and whether it has left.
        self.moved: dict[Gate, bool] = {}
        self.requests = LockRequests(session)
        self._session = session
        self._tallies = tallies
        self._locks: dict[Gate, _Lock] = {}
        self._answers: list[Answer] = []
        self._dirty: set[Gate] = set()

    def expect(self, gates: Sequence[Gate]) -> None:
        self._tallies.expect(gate.group_key for gate in gates if gate.kind == "group")
        if new := {gate for gate in gates if gate.kind == "lock" and gate not in self._locks}:
            self._locks.update(dict.fromkeys(new, _Lock()))
            self.requests.expect(new)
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
            return not self._lock(gate).holders
        tally = self._tallies.get(gate.group_key)
        return not (tally.is_full or tally.is_over_budget(now))

    def last_rank(self, gate: Gate) -> int:
        """The last that an open gate lets through."""
        keeper = self.requests.keeper(gate) if gate.kind == "lock" else None
        return keeper.rank if keeper else LAST_RANK

    def keep_locks(self, row: Row, until: int) -> list[Gate]:
        if row.group_key.group_id:
            tally = self._tallies.get(row.group_key)
            tally.control = tally.control or GroupControl()
            tally.control.has_kept_locks = True
            self._tallies.save(row.group_key)
        return self.requests.keep(row, until)

    def give_up_members_locks(self, gate: Gate, now: int) -> list[Gate]:
        """Work that its group now blocks has no locks kept. Returns those that had been."""
        control = self._tallies.get(gate.group_key).control if gate.kind == "group" else None
        if control and control.has_kept_locks and not self.is_open(gate, now):
            return self.requests.give_up(self.requests.ask_for_members(gate.group_key))
        return []

    def blocker(self, record: Record, now: int) -> Blocked | None:
        operation = record.operation
        if record.HasField("awaited_original"):
            detail = pb.Blocker(holder_id=operation.rerun_of)
            return Blocked(None, pb.QUEUE_REASON_WINDING_DOWN, detail)
        if not (gates := self.gates_of(operation)):
            return None
        self.expect(gates)
        group = gates.pop() if gates[-1].kind == "group" else None
        tally = group and self._tallies.get(group.group_key)
        if group and tally and tally.control and tally.is_over_budget(now):
            detail = pb.Blocker(budget_usd=tally.control.limits.budget_usd)
            return Blocked(group, pb.QUEUE_REASON_BUDGET, detail)
        for gate in gates:
            holders, holder_id, stopping = self._lock(gate)
            if holders:
                detail = pb.Blocker(lock=gate.name, holder_id=holder_id, winding_down=stopping)
                return Blocked(gate, pb.QUEUE_REASON_VOLUME_BUSY, detail)
        if group and tally and tally.is_full:
            detail = pb.Blocker(active=tally.active, max_parallel=tally.max_parallel or 0)
            return Blocked(group, pb.QUEUE_REASON_MAX_PARALLEL, detail)
        for gate in gates:
            keeper = self.requests.keeper(gate)
            if keeper and keeper.rank < rank_of(operation.priority, record.seq):
                detail = pb.Blocker(lock=gate.name, holder_id=keeper.id, kept=True)
                return Blocked(gate, pb.QUEUE_REASON_VOLUME_BUSY, detail)
        return None

    def view(self, record: Record, now: Now) -> pb.Operation:
        """Like `lifecycle.view`, and also says why queued work waits, and for whom."""
        if _accrues_in_group(record):
            # A budget that is about to be enforced will stop the machine as of when it was reached.
            due_at = self._tallies.get(_group_key(record.operation)).budget_due_at()
            now = now._replace(stored=min(now.stored, due_at or now.stored))
        operation = lifecycle.view(record, *now)
        if operation.state != pb.STATE_QUEUED:
            return operation
        retry = operation.queue_reason == pb.QUEUE_REASON_RETRY
        delayed = retry and micros(record.operation.next_attempt_at) > now.stored
        blocked = None if delayed else self.blocker(record, now.stored)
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
        was_active = before is not None and states.is_active(before)
        if states.is_active(after) != was_active:
            self._take_or_free(operation, take=not was_active)
        if after.winding_down_token and not (before and before.winding_down_token):
            for gate in Gate.of_locks(operation.scope, operation.locks):
                if (lock := self._lock(gate)).holder_id == operation.id:
                    self._locks[gate] = lock._replace(winding_down=True)
                    self._dirty.add(gate)

    def flush(self) -> None:
        if self._dirty:
            self._session.write(_DELETE, keys=list(map(str, self._dirty)))
            held = [gate for gate in self._dirty if self._locks[gate].holders]
            rows = [{"gate": str(gate), **self._locks[gate]._asdict()} for gate in held]
            self._session.write_many(_INSERT, rows)

    def _take_or_free(self, operation: pb.Operation, *, take: bool) -> None:
        self.expect(gates := self.gates_of(operation))
        for gate in gates:
            self.moved[gate] = self.moved.get(gate, False) or not take
            if gate.kind == "lock":
                lock = self._lock(gate)
                if take:
                    lock = lock._replace(holder_id=lock.holder_id or operation.id)
                elif lock.holder_id == operation.id:
                    lock = _Lock(lock.holders)
                self._locks[gate] = lock._replace(holders=lock.holders + (1 if take else -1))
                self._dirty.add(gate)

    def _lock(self, gate: Gate) -> _Lock:
        self.expect([gate])
        while self._answers:
            for text, holders, holder_id, stopping in self._answers.pop().rows:
                self._locks[Gate.parse(text)] = _Lock(holders, holder_id, bool(stopping))
        return self._locks[gate]


def view_all(session: Session, records: Sequence[Record], now: Now) -> list[pb.Operation]:
    """Returns the operations as a read shows them."""
    queued = [r.operation for r in records if r.operation.state == pb.STATE_QUEUED]
    limited = queued + [record.operation for record in records if _accrues_in_group(record)]
    if not limited:
        return [lifecycle.view(record, *now) for record in records]
    limits = Limits(session, Tallies(session))
    gates = [Gate.of_group(_group_key(operation)) for operation in limited if operation.group_id]
    limits.expect(gates + [g for one in queued for g in Gate.of_locks(one.scope, one.locks)])
    return [limits.view(record, now) for record in records]


def _accrues_in_group(record: Record) -> bool:
    return bool(record.operation.group_id) and cost.accruing(record)


def _group_key(operation: pb.Operation) -> TallyKey:
    return TallyKey(operation.group_id, operation.scope.workspace, operation.scope.environment)
