"""Reads of the listed workers: who they are, and whether any would take an operation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import NamedTuple

from sqlalchemy import BigInteger, Text, bindparam, func, select, tuple_

from runwatch.shared.tags import SCHEDULER_TAG
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_QUEUED, Operation
from runwatch.v1.worker_service_pb2 import Worker
from runwatch_server.common import bounds
from runwatch_server.common.access import ALL
from runwatch_server.common.record_pb2 import Demand, Record
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.common.times import Now, assign, micros
from runwatch_server.kernel.records.workers import LISTED_FOR
from runwatch_server.kernel.tables import workers
from runwatch_server.sql.prepared import Prepared, having, small
from runwatch_server.sql.scans import LARGEST_WINDOW
from runwatch_server.sql.session import Session

# The first few workers usually settle the question, so the rest are read only if they do not.
_WINDOWS = (8, LARGEST_WINDOW)
# Beyond these, the server does not say that no worker would take an operation.
_MOST_DEMANDS, _DEMAND_BYTES = 256, 8192
_NAMES_AT_ONCE = 512

_worker = workers.c
_window = (
    select(*_worker["heard_at", "draining"], small(_worker.demand, _DEMAND_BYTES).label("demand"))
    .where(*(_worker[part].in_([bindparam(part), bindparam("all")]) for part in Scope._fields))
    .where(_worker.demand.is_not(None))
    .limit(bindparam("size"))
    .subquery()
)
_is_taking = (_window.c.heard_at >= bindparam("since")) & ~_window.c.draining
_DEMANDS = Prepared(
    select(_window.c.demand, func.count(), func.count().filter(_is_taking))
    .group_by(_window.c.demand)
    .limit(_MOST_DEMANDS + 1)
)
_order = _worker["name", "number"]
_names = select(*_order, *_worker["workspace", "environment", "heard_at"])
_name, _number = bindparam("name", type_=Text), bindparam("number", type_=BigInteger)
_FOLLOWING = Prepared(
    # Given a pair that ends in its row id, SQLite would pass over all who have the same name.
    _names.where(_worker.name == _name, _worker.number > _number)
    .union_all(_names.where(_worker.name > _name))
    .order_by("name", "number")
    .limit(_NAMES_AT_ONCE),
    postgres=_names.where(tuple_(*_order) > tuple_(_name, _number))
    .order_by(*_order)
    .limit(_NAMES_AT_ONCE),
)
_ONE = Prepared(
    select(
        _worker.active + _worker.stopping,
        *_worker["places", "waiting", "draining", "started_at", "demand"],
    ).where(*having(workers, "number"))
)


class _Supply(NamedTuple):
    selections: list[Selection]
    # No other worker claims in the scope.
    complete: bool


def note_missing_workers(
    session: Session, records: Sequence[Record], operations: Sequence[Operation], now: Now
) -> None:
    """Marks the work that could be claimed now, but that no listed worker would take."""
    claimable = [
        operation
        for record, operation in zip(records, operations, strict=True)
        if _is_claimable(record, operation, now)
    ]
    if not claimable:
        return
    supply_in = cache(lambda scope, size: _read_supply(session, scope, size, now))
    for operation in claimable:
        scope = Scope(operation.scope.workspace, operation.scope.environment)
        event = Event(operation=operation)
        for selections, complete in (supply_in(scope, size) for size in _WINDOWS):
            if any(selection.matches(event) for selection in selections):
                break
            if complete:
                operation.blocker.no_worker = True
                break


def _is_claimable(record: Record, shown: Operation, now: Now) -> bool:
    """Work that is reserved, or is another scheduler's, is not for the workers to take."""
    return (
        shown.state == STATE_QUEUED
        and not (shown.HasField("blocker") or shown.reserved_by or SCHEDULER_TAG in shown.tags)
        and micros(record.operation.next_attempt_at) <= now.stored
    )


def _read_supply(session: Session, scope: Scope, size: int, now: Now) -> _Supply:
    since = now.stored - LISTED_FOR
    rows = session.read(_DEMANDS, **scope._asdict(), all=ALL, size=size, since=since)
    demands = [demand for demand, _, taking in rows if taking]
    whole = len(rows) <= _MOST_DEMANDS and sum(count for _, count, _ in rows) < size
    return _Supply([_selection(one) for one in demands if one], whole and all(demands))


@lru_cache(_MOST_DEMANDS)
def _selection(data: bytes) -> Selection:
    demand = Demand.FromString(data)
    return replace(
        Selection.of_filter(demand.filter),
        workspaces=frozenset(demand.workspaces) or None,
        environments=frozenset(demand.environments) or None,
    )


@dataclass
class PageOfWorkers:
    """A sliced read of the workers that claim in a selection's scopes, in the order of names."""

    scopes: Selection
    size: int
    now: Now
    # The name and the number to go on after. It is None once no worker is left.
    position: tuple[str, int] | None
    workers: list[Worker] = field(default_factory=list)
    _room: int = bounds.PAGE_BYTES

    def step(self, session: Session) -> bool:
        assert self.position
        name, number = self.position
        rows = session.read(_FOLLOWING, name=name, number=number)
        for name, number, workspace, environment, heard_at in rows:
            self.position, scope = (name, number), Scope(workspace, environment)
            # Only a demand tells what "*" stands for.
            named = ([] if part == ALL else [part] for part in scope)
            if heard_at < self.now.stored - LISTED_FOR or not self._overlaps(*named):
                continue
            *figures, started_at, data = session.read(_ONE, number=number)[0]
            active, places, waiting, draining = figures
            demand = Demand.FromString(data or b"")
            if (data or active) and self._overlaps(demand.workspaces, demand.environments):
                worker = Worker(name=name, places=places, active=active)
                worker.scope.workspace, worker.scope.environment = scope
                worker.waiting, worker.draining = min(waiting, active), bool(draining)
                if data:
                    worker.filter.CopyFrom(demand.filter)
                assign(worker.started_at, started_at - self.now.step.offset)
                assign(worker.last_heard_at, heard_at - self.now.step.offset)
                self.workers.append(worker)
                self._room -= worker.ByteSize()
            if len(self.workers) == self.size or self._room < 0:
                return True
        if len(rows) < _NAMES_AT_ONCE:
            self.position = None
        return self.position is None

    def _overlaps(self, workspaces: Sequence[str], environments: Sequence[str]) -> bool:
        """An empty list stands for all."""
        pairs = (self.scopes.workspaces, workspaces), (self.scopes.environments, environments)
        return all(asked is None or not own or not asked.isdisjoint(own) for asked, own in pairs)
