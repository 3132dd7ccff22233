"""One write transaction: the rows as they stand in it, and the events that it will log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from google.protobuf.struct_pb2 import Value
from sqlalchemy import Connection, Result, bindparam, select

from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_UNSPECIFIED, Operation, State
from runwatch_server import lifecycle, limits, metrics, receipts
from runwatch_server.record_pb2 import Record
from runwatch_server.selection import Key, Scope
from runwatch_server.store import keys, queries, rows, tables
from runwatch_server.store.database import Counter
from runwatch_server.store.ledger import Ledger
from runwatch_server.store.log import Logged
from runwatch_server.store.pages import small
from runwatch_server.store.prepared import Among, AnySelect, Bulk, Prepared, insert_into, update_by
from runwatch_server.store.repeats import Repeats, RequestId
from runwatch_server.store.rows import Row
from runwatch_server.store.tables import operations
from runwatch_server.times import SECOND

# A longer gap between two commits means that no server could take a heartbeat.
OUTAGE_GAP = 3 * SECOND

# Each event holds its whole operation, so small requests can make a gigabyte of them.
_EVENT_BYTES = 8 * limits.MIB
# A larger record is read only once its turn has come.
_READ_AHEAD_BYTES = 64 * 1024

ROWS = select(
    *operations.c["seq", "workspace", "environment", "id", "deadline"],
    small(operations.c.record, _READ_AHEAD_BYTES),
)
_READ_RECORD = Prepared(select(operations.c.record).where(operations.c.seq == bindparam("seq")))
_ROWS_BY_ID = Among(
    ROWS.where(*(operations.c[name] == bindparam(name) for name in Scope._fields)), operations.c.id
)
_INSERT_ROW = insert_into(operations)
_UPDATE_ROW = update_by(operations, "seq", rows.EVERY_CHANGE)
_UPDATE_ROW_AND_STATE = update_by(operations, "seq", rows.EVERY_CHANGE + rows.STATE_CHANGE)
_INSERT_TAG = insert_into(tables.tags)
_INSERT_INPUT = insert_into(tables.inputs)
_INSERT_CHECKPOINT = insert_into(tables.checkpoints)
_UPDATE_CHECKPOINT = update_by(tables.checkpoints, "seq", ["value"])
_READ_INPUT, _READ_CHECKPOINT = (
    Prepared(select(table.c.value).where(table.c.seq == bindparam("seq")))
    for table in (tables.inputs, tables.checkpoints)
)
_INSERT_EVENT = insert_into(tables.events)
_UPDATE_COUNTER = update_by(tables.counter, "id", Counter._fields)


class Commit(NamedTuple):
    log_id: str
    head: int
    events: list[Logged]


class Batch:
    """Changes gather here and reach the database in a few statements.

    A command raises its refusal before its first change, so it needs no savepoint.
    """

    def __init__(
        self, connection: Connection, counter: Counter, clock: int, ids: Sequence[RequestId]
    ) -> None:
        self.connection = connection
        self.now = max(clock, counter.alive_at)
        self.revision = counter.revision
        self.floor = counter.floor
        in_outage = self.now - counter.alive_at > OUTAGE_GAP
        self.outage_ended_at = self.now if in_outage else counter.outage_ended_at
        self.ledger = Ledger(connection)
        self.repeats = Repeats(connection, ids, self.now)
        # Without a change, the counter is left alone and the commit costs no disk write.
        self.changed = in_outage
        # It has logged enough, so whatever can wait for the next commit should.
        self.full = False
        self._logged_bytes = 0
        self._log_id = counter.log_id
        self._rows: dict[Key, Row | None] = {}
        # The seq and deadline of each row whose record is still to be read.
        self._large: dict[Key, tuple[int, int | None]] = {}
        self._dirty: dict[int, Row] = {}
        self._inserts: defaultdict[Bulk, list[dict[str, Any]]] = defaultdict(list)
        self._logged: list[Logged] = []
        self._signer: lifecycle.Signer | None = None

    def load(self, wanted: Iterable[Key]) -> None:
        by_scope = defaultdict(list)
        for key in wanted:
            if key not in self._rows:
                self._rows[key] = None
                by_scope[key[:2]].append(key.id)
        for (workspace, environment), ids in by_scope.items():
            self._adopt(
                _ROWS_BY_ID.run(self.connection, ids, workspace=workspace, environment=environment)
            )

    def find(self, key: Key) -> Row | None:
        """The row, once its due timers have fired. They stand even if the command is refused."""
        if key not in self._rows:
            self.load([key])
        row = self._rows[key]
        if row is None and key in self._large:
            seq, deadline = self._large.pop(key)
            record = _READ_RECORD.run(self.connection, seq=seq).scalar_one()
            row = self._rows[key] = Row(seq, key, Record.FromString(record), deadline)
        return row and self._fire_due_timers(row)

    def get(self, key: Key) -> Row:
        if row := self.find(key):
            return row
        raise queries.not_found(self.connection, key)

    def search(self, query: AnySelect, **parameters: Any) -> Iterator[Row]:
        """Runs a refinement of ROWS, which sees this batch's changes.

        Gives each row as `find` would, and stops early, after at least one, once `full`.
        """
        self._flush_rows()
        for key in self._adopt(self.connection.execute(query, parameters)):
            yield self.get(key)
            if self.full:
                return

    def view(self, row: Row) -> Operation:
        return lifecycle.view(row.record, self.now)

    def input(self, row: Row) -> bytes | None:
        """Of a row that `search` found, or that an earlier commit made."""
        return _READ_INPUT.run(self.connection, seq=row.seq).scalar()

    def checkpoint(self, row: Row) -> Value | None:
        if not row.record.checkpoint_digest:
            return None
        return Value.FromString(_READ_CHECKPOINT.run(self.connection, seq=row.seq).scalar_one())

    def insert(self, key: Key, created: lifecycle.Outcome, input: bytes, actor: str) -> Row:
        row = self._rows[key] = Row(self.revision + 1, key, created.record, None)
        row.stored_state = None
        self._stage(row, created, STATE_UNSPECIFIED, actor)
        for name, value in created.record.operation.tags.items():
            self._inserts[_INSERT_TAG].append({"seq": row.seq, "key": name, "value": value})
        if input:
            self._inserts[_INSERT_INPUT].append({"seq": row.seq, "value": input})
        return row

    def apply(self, row: Row, command: lifecycle.Command, actor: str = "") -> bool:
        """True if the command made an event."""
        before = row.record
        outcome = lifecycle.apply(before, command, self.now)
        if outcome.record is before:
            return False
        if outcome.checkpoint is not None:
            self._store_checkpoint(row, outcome.checkpoint)
        self._stage(row, outcome, before.operation.state, actor)
        return bool(outcome.cause)

    def delete(self, doomed: Sequence[tuple[int, Key]]) -> None:
        self._flush_rows()
        for table in (operations, tables.tags, tables.inputs, tables.checkpoints):
            self.connection.execute(table.delete().where(table.c.seq.in_(dict(doomed))))
        for _, key in doomed:
            self._rows[key] = None
            self._large.pop(key, None)

    def sign(self, claims: dict[str, str | int]) -> str:
        self._signer = self._signer or receipts.signer(keys.read_keys(self.connection)[-1])
        return self._signer(claims)

    def flush(self) -> Commit:
        if self.changed:
            self._flush_rows()
            self.ledger.flush()
            self.repeats.flush()
            counter = Counter(
                self.revision, self.floor, self._log_id, self.now, self.outage_ended_at
            )
            _UPDATE_COUNTER.run(self.connection, id=1, **counter._asdict())
        return Commit(self._log_id, self.revision, self._logged)

    def _adopt(self, result: Result[*tuple[Any, ...]]) -> list[Key]:
        found = []
        for seq, workspace, environment, id, deadline, record in result.all():
            key = Key(workspace, environment, id)
            found.append(key)
            if self._rows.setdefault(key, None) is not None:
                continue
            if record is None:
                self._large[key] = (seq, deadline)
            else:
                self._rows[key] = Row(seq, key, Record.FromString(record), deadline)
        return found

    def _fire_due_timers(self, row: Row) -> Row:
        while (deadline := row.deadline) is not None and deadline <= self.now:
            if self.apply(row, lifecycle.Timer(self.outage_ended_at)):
                metrics.TIMER_LATENESS.observe((self.now - deadline) / SECOND)
        return row

    def _stage(
        self, row: Row, outcome: lifecycle.Outcome, previous_state: State.ValueType, actor: str
    ) -> None:
        record = row.record = outcome.record
        row.deadline = lifecycle.next_deadline(record)
        self._dirty[row.seq] = row
        self.changed = True
        if outcome.points:
            self.ledger.add(row.key.scope, charged=outcome.points)
        if not outcome.cause:
            return

        operation = record.operation
        revision = operation.revision = self.revision = self.revision + 1
        ending = operation.done and not operation.ended_revision
        if ending:
            operation.ended_revision = revision
        event = Event(
            revision=revision, cause=outcome.cause, previous_state=previous_state, actor=actor
        )
        # A constructor would serialise it and parse it again.
        event.operation.CopyFrom(lifecycle.view(record, self.now))
        body = event.SerializeToString()
        self._logged_bytes += len(body)
        self.full = self._logged_bytes >= _EVENT_BYTES
        self._logged.append(Logged(revision, event, body))
        workspace, environment, id = row.key
        self._inserts[_INSERT_EVENT].append(
            {
                "revision": revision,
                "seq": row.seq,
                "workspace": workspace,
                "environment": environment,
                "id": id,
                "group_id": operation.group_id or None,
                "ending": ending,
                "at": self.now,
                "body": body,
            }
        )

    def _store_checkpoint(self, row: Row, checkpoint: Value) -> None:
        statement = _UPDATE_CHECKPOINT if row.record.checkpoint_digest else _INSERT_CHECKPOINT
        statement.run(self.connection, seq=row.seq, value=checkpoint.SerializeToString())

    def _flush_rows(self) -> None:
        statements, self._inserts = self._inserts, defaultdict(list)
        for row in self._dirty.values():
            if row.stored_state is None:
                statement = _INSERT_ROW
            else:
                statement = _UPDATE_ROW_AND_STATE if row.changed_state else _UPDATE_ROW
            statements[statement].append(row.columns())
            row.stored_state = row.record.operation.state
        self._dirty.clear()
        for statement, parameters in statements.items():
            statement.run_many(self.connection, parameters)
