"""The limits of a transaction, or of a read: who holds each lock, and what blocks queued work."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import select

from runwatch.shared.errors import WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch_server import lifecycle
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Owner, Selection, groups_of, owners_of, tree_of
from runwatch_server.common.times import Now, assign, micros
from runwatch_server.features.limits import budgets, kept_locks
from runwatch_server.features.limits.accounts import Accounts, has_free_slot
from runwatch_server.features.limits.lock_requests import (
    KEPT_FOR,
    LockRequests,
    account_gates,
    group_gate,
    group_gates,
    lock_gates,
)
from runwatch_server.features.limits.tables import locks
from runwatch_server.kernel.gates import LAST_RANK, Blocked, Gate, rank_of
from runwatch_server.kernel.interface import Change, Creation, Gatekeeper
from runwatch_server.kernel.queue.entries import place_of
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.lifecycle import cost, states, winding_down
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Prepared, among, delete_among, insert_into
from runwatch_server.sql.session import Session

_LOCKS = Prepared(select(locks).where(among(locks.c.gate, "gates")))
_DELETE = delete_among(locks.c.gate)
_INSERT = insert_into(locks)


class _Lock(NamedTuple):
    holders: int = 0
    # One of the holders, and whether that one is winding down.
    holder_id: str = ""
    winding_down: bool = False

    def moved(self, id: str, *, taken: bool) -> "_Lock":
        """The lock once the operation with this id has taken it, or else has freed it."""
        if taken:
            return _Lock(self.holders + 1, self.holder_id or id, self.winding_down)
        return (_Lock() if self.holder_id == id else self)._replace(holders=self.holders - 1)


class Limits(Gatekeeper):
    has_free_slot = staticmethod(has_free_slot)

    def __init__(self, session: Session, tallies: Tallies) -> None:
        super().__init__(session, tallies)
        self.accounts = Accounts(session, tallies)
        self._requests = LockRequests(session)
        self._locks: Loader[Gate, _Lock] = Loader(
            lambda gates: session.load(_LOCKS, gates=list(map(str, gates))),
            lambda gate, count, id, stopping: (Gate.parse(gate), _Lock(count, id, bool(stopping))),
        )
        self._dirty: set[Gate] = set()

    def read_ahead(self, wanted: Sequence[object]) -> None:
        gates = []
        for scope, spec in (one for one in wanted if isinstance(one, Creation)):
            gates += [Gate.of_owner(Owner(spec.group_id, *scope))] if spec.group_id else []
            gates += lock_gates(scope, spec.locks) + account_gates(scope, spec.account)
        self.expect(gates)

    def before_create(
        self, tx: Transaction, created: lifecycle.Transition, field: str, sums: Counter[object]
    ) -> None:
        operation = created.record.operation
        if group_id := operation.group_id:
            group = Owner(group_id, operation.scope.workspace, operation.scope.environment)
            if (control := self._tallies.get(group).control) and control.closed:
                raise WrongState(
                    f"the group {group_id} is closed, and takes no more members",
                    field=f"{field}.group_id",
                )

    def after_change(self, tx: Transaction, change: Change) -> None:
        row, before, after = change.row, change.before, change.row.record
        operation = after.operation
        if operation.account or operation.parent_id:
            self.accounts.move(before, after)
        if not (operation.group_id or operation.locks):
            return
        was_active = before is not None and states.is_active(before)
        if states.is_active(after) != was_active and (gates := self.gates_of(after)):
            self.expect(gates)
            for gate in (gate for gate in gates if not gate.owner):
                self._save(gate, self._lock(gate).moved(operation.id, taken=not was_active))
            tx.queue.touch(gates, freed=was_active)
        if after.winding_down_token and not (before and before.winding_down_token):
            for gate in lock_gates(operation.scope, operation.locks):
                if (lock := self._lock(gate)).holder_id == operation.id:
                    self._save(gate, lock._replace(winding_down=True))
        if len(operation.locks) > 1 and (old := place_of(before)) != (new := place_of(after)):
            if old:
                tx.queue.touch(self._requests.remove(row), freed=True)
            if new:
                self._requests.add(row)

    def before_commit(self, tx: Transaction) -> None:
        budgets.begin_sweeps(tx)
        budgets.warn(tx, self._tallies.loaded)
        self.accounts.flush()
        for gate, opened in self.accounts.flipped.items():
            tx.queue.touch([gate], freed=opened)

    def fire_timers(self, tx: Transaction) -> None:
        tx.queue.touch(self._requests.give_up_expired(tx.now), freed=True)

    def sweep(self, tx: Transaction, owner: Owner) -> None:
        budgets.sweep(tx, owner)

    def expect(self, gates: Sequence[Gate]) -> None:
        self._tallies.expect(owner for gate in gates if (owner := gate.owner))
        self.accounts.expect([gate for gate in gates if gate.is_account])
        if needed := [gate for gate in gates if gate.kind == "lock"]:
            self._requests.expect(needed)
            self._locks.expect(needed)

    def gates_of(self, record: Record) -> list[Gate]:
        operation = record.operation
        gates = lock_gates(operation.scope, operation.locks) if operation.locks else []
        for group in groups_of(record):
            if (control := self._tallies.get(group).control) and control.gated:
                gates.append(group_gate(group, operation))
        return gates

    def is_open(self, gate: Gate, now: int) -> bool:
        if gate.is_account:
            return not self.accounts.is_full(gate)
        if not (owner := gate.owner):
            return not self._lock(gate).holders
        tally = self._tallies.get(owner)
        return not ((gate.kind == "group" and tally.is_full) or tally.is_over_budget(now))

    def last_rank(self, gate: Gate) -> int:
        keeper = self._requests.keeper(gate) if gate.kind == "lock" else None
        return keeper.rank if keeper else LAST_RANK

    def blocker(self, record: Record, now: int) -> Blocked | None:
        operation = record.operation
        if winding_down.holds_back(record):
            stopping_id = operation.id if record.winding_down_token else operation.rerun_of
            detail = pb.Blocker(holder_id=stopping_id)
            return Blocked(None, pb.QUEUE_REASON_WINDING_DOWN, detail)
        gates, account = self.gates_of(record), account_gates(operation.scope, operation.account)
        if not (gates or account):
            return None
        self.expect(gates + account)
        owners = {gate: self._tallies.get(owner) for gate in gates if (owner := gate.owner)}
        needed = [gate for gate in gates if gate not in owners]
        for gate, tally in owners.items():
            if tally.control and tally.is_over_budget(now):
                detail = pb.Blocker(budget_usd=tally.control.limits.budget_usd)
                detail.group_id = gate.name if gate.kind == "budget" else ""
                return Blocked(gate, pb.QUEUE_REASON_BUDGET, detail)
        for gate in needed:
            holders, holder_id, stopping = self._lock(gate)
            if holders:
                detail = pb.Blocker(lock=gate.name, holder_id=holder_id, winding_down=stopping)
                return Blocked(gate, pb.QUEUE_REASON_VOLUME_BUSY, detail)
        for gate, tally in owners.items():
            if gate.kind == "group" and tally.is_full:
                detail = pb.Blocker(active=tally.active, max_parallel=tally.max_parallel or 0)
                return Blocked(gate, pb.QUEUE_REASON_MAX_PARALLEL, detail)
        for gate in filter(self.accounts.is_full, account):
            active, limit = self.accounts.active(gate), self.accounts.max_parallel(gate) or 0
            detail = pb.Blocker(active=active, max_parallel=limit, account=gate.name)
            return Blocked(gate, pb.QUEUE_REASON_MAX_PARALLEL, detail)
        for gate in needed:
            keeper = self._requests.keeper(gate)
            if keeper and keeper.rank < rank_of(operation.priority, record.seq):
                detail = pb.Blocker(lock=gate.name, holder_id=keeper.id, kept=True)
                return Blocked(gate, pb.QUEUE_REASON_VOLUME_BUSY, detail)
        return None

    def freed_by(self, gates: Sequence[Gate], now: int) -> list[Gate]:
        """Work that its group or account now blocks has no locks kept, so those may be free."""
        self.expect(gates)
        full = [gate for gate in gates if gate.is_account and self.accounts.is_full(gate)]
        freed = self._requests.give_up_accounts(full) if full else []
        for gate in gates:
            if owner := gate.owner:
                control = self._tallies.get(owner).control
                if control and control.has_kept_locks and not self.is_open(gate, now):
                    freed += self._requests.give_up_members(owner)
        return freed

    def enforce(self, tx: Transaction, row: Row) -> bool:
        return not row.owners or budgets.enforce(tx, row)

    def ask_for_waiting(self, selection: Selection) -> Callable[[Transaction], list[int]]:
        asked = kept_locks.ask_for_requests(self._session, selection)
        return partial(kept_locks.matching_requests, self._requests, selection, asked)

    def attend_to(self, tx: Transaction, seqs: Sequence[int], *, named: bool) -> int | None:
        return KEPT_FOR if kept_locks.keep_locks(tx, self._requests, seqs, named=named) else None

    def after_blocked(self, tx: Transaction, row: Row) -> None:
        # Its requests for locks may have been set aside, or too far back to be seen.
        kept_locks.keep_locks_for(tx, self._requests, row)

    def view(self, record: Record, now: Now) -> pb.Operation:
        operation = self._view_alone(record, now)
        # A read that is no snapshot may find that the work has been deleted since.
        if (tree := tree_of(record)) is None or not (tally := self._tallies.get(tree)).exists:
            return operation
        shown = pb.Operation()
        shown.CopyFrom(operation)
        shown.tree.CopyFrom(tally.to_tree(now.stored))
        return shown

    @classmethod
    def view_all(cls, session: Session, records: Sequence[Record], now: Now) -> list[pb.Operation]:
        queued = [record for record in records if record.operation.state == pb.STATE_QUEUED]
        owners = [owner for one in records if cost.accruing(one) for owner in owners_of(one)]
        owners += filter(None, map(tree_of, records))
        if not (queued or owners):
            return [lifecycle.view(record, *now) for record in records]
        gates = [gate for record in queued for gate in group_gates(record)]
        for operation in (record.operation for record in queued):
            gates += lock_gates(operation.scope, operation.locks)
            gates += account_gates(operation.scope, operation.account)
        limits = cls(session, Tallies(session, set()))
        limits._tallies.expect(owners)
        limits.expect(gates)
        return [limits._read(record, now) for record in records]

    def _read(self, record: Record, now: Now) -> pb.Operation:
        """A parent has not been silent while it waited, so a read counts from the last ending."""
        shown = self.view(record, now)
        if (
            shown.HasField("tree")
            and shown.HasField("last_active_at")
            and (tree := tree_of(record))
        ):
            ended_at = self._tallies.get(tree).last_ended_at
            if ended_at > micros(record.operation.last_active_at):
                assign(shown.last_active_at, ended_at - now.step.offset)
        return shown

    def _view_alone(self, record: Record, now: Now) -> pb.Operation:
        if cost.accruing(record):
            # A budget that is about to be enforced will stop the machine as of when it was reached.
            due = (self._tallies.get(one).budget_due_at() for one in owners_of(record))
            now = now._replace(stored=min([now.stored, *filter(None, due)]))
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

    def _lock(self, gate: Gate) -> _Lock:
        return self._locks.get(gate) or _Lock()

    def _save(self, gate: Gate, lock: _Lock) -> None:
        self._locks.put(gate, lock)
        self._dirty.add(gate)
        self._session.defer(self._flush, locks)

    def _flush(self) -> None:
        self._session.write(_DELETE, keys=list(map(str, self._dirty)))
        held = [gate for gate in self._dirty if self._lock(gate).holders]
        rows = [{"gate": str(gate), **self._lock(gate)._asdict()} for gate in held]
        self._session.write_many(_INSERT, rows)
        self._dirty = set()
