"""Usage within a transaction: when each cost accrued, and each point was charged.

A report finds the rows of its period by their anchor, which is the time of a row's first item and
never changes. A row whose items lie further apart also has a radius, which says in coarse steps how
far from its anchor they reach. While a machine is up, its row is open-ended.
"""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from sqlalchemy import and_, select

from runwatch.shared.money import read_dollars
from runwatch.v1.operation_pb2 import KIND_GENERATION, KIND_JOB, Operation
from runwatch_server.common.record_pb2 import Record, UsageMark
from runwatch_server.common.selection import Scope
from runwatch_server.common.times import HOUR, LATEST, SECOND, Step, micros
from runwatch_server.features.usage.tables import spending, usage, usage_items
from runwatch_server.kernel import clock_steps
from runwatch_server.kernel.interface import Change, Part
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.lifecycle import cost, settlement
from runwatch_server.sql.prepared import Given, Prepared, insert_into, update_by
from runwatch_server.sql.session import Answer, Session

QUARTER = HOUR // 4
# Each part of a cost has this many bits, so thousands of them add up within 64.
COST_BITS = 46
# How far from its anchor a row of the radius 1, 2 and so on may reach. The last covers all time.
RADII = tuple(SECOND * 32**power for power in range(9))

_INSERT = insert_into(usage)
_LABELS = ("kind", "name", "group_id", "account", "parent_id", "root_id")
_SUMS = ("cost_high", "cost_middle", "cost_low", "points")
_UPDATE = update_by(usage, ["state", "first_at", "last_at", "radius", "open_ended", *_SUMS])
_INSERT_ITEM = insert_into(usage_items)
_STOP_MACHINE = update_by(usage_items, ["at", "until"])
_quarters = Given("keys")
_READ_QUARTERS = Prepared(
    select(spending).select_from(
        _quarters.table.join(
            spending,
            and_(
                spending.c.workspace == _quarters.text(0),
                spending.c.environment == _quarters.text(1),
                spending.c.start == _quarters.number(2),
            ),
        )
    )
)
_INSERT_QUARTER = insert_into(spending)
_UPDATE_QUARTER = update_by(spending)


class _Amount(NamedTuple):
    spend_key: str
    cost: int
    points: int


def tag_key(key: str) -> str:
    return quote(key, safe="")


class Usage(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._step = Step()
        self._stored_quarters: Answer | None = None
        # Each changed row, and whether it is new.
        self._dirty: dict[int, tuple[Row, bool]] = {}
        self._items: list[dict[str, Any]] = []
        self._stops: list[dict[str, Any]] = []
        self._quarters: defaultdict[tuple[str, str, int], list[int]] = defaultdict(lambda: [0, 0])

    def after_change(self, tx: Transaction, change: Change) -> None:
        self._step = tx.clock.step
        self.move(change.row, change.before, change.transition.spend_keys, change.at)

    def before_commit(self, tx: Transaction) -> None:
        if self._quarters:
            self._stored_quarters = self._ask_for_quarters()

    def move(self, row: Row, before: Record | None, spend_keys: Iterable[str], at: int) -> None:
        """Follows a change, and notes in the row's new record how far its usage has come."""
        record, had_usage = row.record, row.record.HasField("usage")
        old, new = Operation() if before is None else before.operation, record.operation
        if new.kind == KIND_JOB:
            self._move_machines(row, old)
        for amount in _amounts(old, new, spend_keys):
            self._add_item(row, at, None, amount)
            self._change_line(row.key.scope, at, amount.cost, 0)
        if record.HasField("usage"):
            self._dirty.setdefault(row.seq, (row, not had_usage))
            self._session.defer(self._flush, usage, usage_items, spending)

    def _flush(self) -> None:
        session = self._session
        if self._quarters:
            self._flush_quarters()
        for statement, new in ((_INSERT, True), (_UPDATE, False)):
            rows = [_columns(row, new) for row, is_new in self._dirty.values() if is_new is new]
            session.write_many(statement, rows)
        session.write_many(_INSERT_ITEM, self._items)
        session.write_many(_STOP_MACHINE, self._stops)
        self._dirty, self._items, self._stops = {}, [], []

    def _move_machines(self, row: Row, old: Operation) -> None:
        """Machines are only ever added, and only the last can have been up."""
        known, machines = len(old.job.machines), row.record.operation.job.machines
        was_up = bool(known) and not old.job.machines[-1].HasField("down_at")
        for place in range(known - was_up, len(machines)):
            machine = machines[place]
            if not (rate := read_dollars(machine.cost_per_hour)):
                continue
            mark, up_at = row.record.usage, micros(machine.up_at)
            if place >= known:
                mark.machine_clock_offset = self._step.offset
                mark.machine_item = self._add_item(row, up_at, LATEST, _Amount("", rate, 0))
                self._change_line(row.key.scope, up_at, 0, rate)
            if machine.HasField("down_at"):
                down_at = micros(machine.down_at)
                if shift := self._shift_of_backdated(mark, up_at, down_at):
                    self._change_line(row.key.scope, up_at, 0, -rate)
                    up_at, down_at = up_at + shift, down_at + shift
                    self._change_line(row.key.scope, up_at, 0, rate)
                    _widen(mark, up_at)
                place_in_time = {"at": up_at, "until": down_at}
                self._stops.append({"seq": row.seq, "number": mark.machine_item, **place_in_time})
                self._change_line(row.key.scope, down_at, 0, -rate)
                mark.machine_item, mark.last_at = 0, max(mark.last_at, down_at)

    def _shift_of_backdated(self, mark: UsageMark, up_at: int, down_at: int) -> int:
        """How far to move a machine's time so that it counts on the days that were stated for it.

        Stated times get the clock's offset of the moment, which keeps their difference. If they
        lie before a step of the clock, usage would read them back with another.
        """
        offset, session = mark.machine_clock_offset, self._session
        if down_at >= self._step.at or clock_steps.step_before(session, up_at).offset == offset:
            return 0
        latest_start = self._step.at - (down_at - up_at)
        spans = clock_steps.read_spans(session, up_at - offset, up_at - offset + 1, latest_start)
        return spans[-1].start - up_at if spans else 0

    def _add_item(self, row: Row, at: int, until: int | None, amount: _Amount) -> int:
        mark = row.record.usage
        if not mark.items:
            mark.first_at = mark.last_at = at
        _widen(mark, at)
        mark.items += 1
        place = {"seq": row.seq, "number": mark.items, "at": at, "until": until}
        sums = {"spend_key": amount.spend_key, "amount": str(amount.cost), "points": amount.points}
        self._items.append(place | sums)
        return mark.items

    def _change_line(self, scope: Scope, at: int, amount: int, rate: int) -> None:
        """Changes the line of the scope's cost at one time, by a step and by a change of slope."""
        if amount or rate:
            step = self._step if at >= self._step.at else clock_steps.step_before(self._session, at)
            change = self._quarters[*scope, max(step.at, at - (at - step.offset) % QUARTER)]
            change[0] += amount - rate * at
            change[1] += rate

    def _ask_for_quarters(self) -> Answer:
        return self._session.load(_READ_QUARTERS, keys=list(self._quarters))

    def _flush_quarters(self) -> None:
        rows = (self._stored_quarters or self._ask_for_quarters()).rows
        stored = {tuple(key): (int(fixed), int(rate)) for *key, fixed, rate in rows}
        changed: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
        for key, (fixed, rate) in self._quarters.items():
            old_fixed, old_rate = stored.get(key, (0, 0))
            values = (*key, str(old_fixed + fixed), str(old_rate + rate))
            changed[key in stored].append(dict(zip(spending.c.keys(), values, strict=True)))
        self._session.write_many(_INSERT_QUARTER, changed[False])
        self._session.write_many(_UPDATE_QUARTER, changed[True])
        self._quarters.clear()
        self._stored_quarters = None


def _widen(mark: UsageMark, at: int) -> None:
    """Widens the span of a row's items."""
    if at < mark.first_at and not mark.HasField("anchor"):
        mark.anchor = mark.first_at
    mark.first_at, mark.last_at = min(mark.first_at, at), max(mark.last_at, at)


def _amounts(old: Operation, new: Operation, spend_keys: Iterable[str]) -> Iterator[_Amount]:
    for key in spend_keys:
        if spent := _difference(old.spend_usd.get(key, ""), new.spend_usd.get(key, "")):
            yield _Amount(key, spent, 0)
    if old.adjustment_usd != new.adjustment_usd:
        yield _Amount("", _difference(old.adjustment_usd, new.adjustment_usd), 0)
    if new.kind == KIND_GENERATION and (points := _points(new) - _points(old)):
        yield _Amount("", 0, points)


def _difference(old: str, new: str) -> int:
    return (read_dollars(new or "0") - read_dollars(old or "0")) * HOUR


def _points(operation: Operation) -> int:
    return settlement.kept_points(operation.generation) if operation.kind == KIND_GENERATION else 0


def _columns(row: Row, new: bool) -> dict[str, Any]:
    record = row.record
    operation, mark = record.operation, record.usage
    total = cost.line(record)[0] + _difference("", operation.adjustment_usd)
    rest, low = divmod(total, 1 << COST_BITS)
    high, middle = divmod(rest, 1 << COST_BITS)
    # A row with no end is added up item by item, so its sums go unused.
    unsummed = mark.machine_item or abs(high) >> COST_BITS
    anchor = mark.anchor if mark.HasField("anchor") else mark.first_at
    reach = max(anchor - mark.first_at, mark.last_at - anchor)
    columns = {
        "seq": row.seq,
        "state": operation.state,
        "first_at": mark.first_at,
        "last_at": LATEST if unsummed else mark.last_at,
        "radius": bisect_left(RADII, reach) + 1 if reach else 0,
        "open_ended": bool(unsummed),
        "cost_high": 0 if unsummed else high,
        "cost_middle": middle,
        "cost_low": low,
        "points": _points(operation),
    }
    if not new:
        return columns
    tags = json.dumps({tag_key(key): value for key, value in operation.tags.items()})
    labels = {name: getattr(operation, name) for name in _LABELS} | {"root_name": record.root_name}
    return columns | row.key._asdict() | labels | {"tags": tags, "anchor": anchor, "erased": False}
