"""An operation within a transaction, and the one place that derives its columns from its record."""

from typing import Any

from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key, Owner, owners_of
from runwatch_server.common.times import micros
from runwatch_server.lifecycle.deadlines import deadline_apart_from_lease

# An index is rewritten whenever a statement names its column, so most updates name only these.
EVERY_CHANGE = ("revision", "deadline", "record")
STATE_CHANGE = ("state", "ended_revision", "ended_at")


class Row:
    """Its record is replaced, never changed in place, since an answer may hold the earlier one."""

    def __init__(self, seq: int, key: Key, record: Record, deadline: int | None, size: int) -> None:
        """`deadline` is the stored column, which leaves out the lease."""
        self.seq = seq
        self.key = key
        self.owners = owners_of(record)
        # Roughly that of the record, in bytes.
        self.size = size
        # Its input, if that is small and the row has been in memory since its creation.
        self.input: bytes | None = None
        # What has happened to it since it was last written.
        self.is_new = self.changed_state = False
        self._set(record, deadline)

    @property
    def group(self) -> Owner | None:
        """The group that it is itself a member of."""
        group_id = self.record.operation.group_id
        return Owner(group_id, *self.key.scope) if group_id else None

    def replace(self, record: Record) -> None:
        self._set(record, deadline_apart_from_lease(record))

    def columns(self) -> dict[str, Any]:
        """The columns that may differ from what is stored."""
        record = self.record
        operation = record.operation
        columns: dict[str, Any] = {
            "seq": self.seq,
            "revision": operation.revision,
            "deadline": self._deadline,
            "record": record.SerializeToString(),
        }
        if self.is_new or self.changed_state:
            columns["state"] = operation.state
            columns["ended_revision"] = operation.ended_revision or None
            columns["ended_at"] = micros(operation.ended_at) if operation.done else None
        if self.is_new:
            columns |= self.key._asdict()
            columns["kind"] = operation.kind
            columns["name"] = operation.name
            columns["group_id"] = operation.group_id or None
            columns["spec_digest"] = record.spec_digest
        return columns

    def _set(self, record: Record, deadline: int | None) -> None:
        self.record, self._deadline = record, deadline
        if record.HasField("claim") and (deadline is None or record.claim.expires_at < deadline):
            deadline = record.claim.expires_at
        # Its first timer, the lease included.
        self.deadline = deadline
