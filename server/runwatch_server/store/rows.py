"""The one place that derives a row's query columns from its record."""

from typing import Any

from runwatch.v1.operation_pb2 import KIND_GENERATION, STATE_QUEUED
from runwatch_server.lifecycle import cost
from runwatch_server.record_pb2 import Record
from runwatch_server.selection import Key
from runwatch_server.times import micros

# An index is rewritten whenever a statement names its column, so most updates name only these.
EVERY_CHANGE = ("revision", "deadline", "cost_usd", "net_points", "record")
STATE_CHANGE = ("state", "ended_revision", "ended_at", "claimable_at")


class Row:
    """An operation within a transaction. Its record is replaced, never changed in place."""

    __slots__ = ("deadline", "key", "record", "seq", "stored_state")

    def __init__(self, seq: int, key: Key, record: Record, deadline: int | None) -> None:
        self.seq = seq
        self.key = key
        self.record = record
        self.deadline = deadline
        # None until it is inserted.
        self.stored_state: int | None = record.operation.state

    @property
    def changed_state(self) -> bool:
        state = self.record.operation.state
        return state != self.stored_state or state == STATE_QUEUED

    def columns(self) -> dict[str, Any]:
        """Those that may differ from what is stored."""
        record = self.record
        operation = record.operation
        is_generation = operation.kind == KIND_GENERATION
        points = operation.generation.settlement.net_charged_points if is_generation else None
        columns: dict[str, Any] = {
            "seq": self.seq,
            "revision": operation.revision,
            "deadline": self.deadline,
            "cost_usd": None if cost.accruing(record) else operation.cost_usd,
            "net_points": points,
            "record": record.SerializeToString(),
        }
        if self.changed_state:
            queued = operation.state == STATE_QUEUED
            columns["state"] = operation.state
            columns["ended_revision"] = operation.ended_revision or None
            columns["ended_at"] = micros(operation.ended_at) if operation.done else None
            columns["claimable_at"] = micros(operation.next_attempt_at) if queued else None
        if self.stored_state is None:
            columns |= self.key._asdict()
            columns["kind"] = operation.kind
            columns["name"] = operation.name
            columns["group_id"] = operation.group_id or None
        return columns
