"""Operations within a transaction, which loads rows and writes back those that changed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from google.protobuf.struct_pb2 import Value
from sqlalchemy import and_, bindparam, func, select

from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import (
    OWNER_COLUMNS,
    Key,
    Owner,
    is_in_tree,
    owners_of,
    searchable_tags,
)
from runwatch_server.kernel import tables
from runwatch_server.kernel.records import rows
from runwatch_server.kernel.records.cache import Cache
from runwatch_server.kernel.records.leases import Leases
from runwatch_server.kernel.records.loading import LEASE, WITH_LEASES, keyed, parse_record
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.kernel.tables import operations, tallies
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import (
    Bulk,
    Prepared,
    among,
    delete_among,
    having,
    insert_into,
    small,
    update_by,
)
from runwatch_server.sql.session import Answer, Session

# One query reads ahead this much at most. A larger share is read when a command asks for it.
_READ_AHEAD_BYTES = 8 * bounds.MIB
# It stands for an input that is larger than its share. No stored input is empty.
_TOO_LARGE = b""
# A new row keeps an input of up to this size, which spares its claim a round trip.
_KEPT_INPUT_BYTES = 8192

_WITH_GROUP = tallies, and_(*(tallies.c[name] == operations.c[name] for name in OWNER_COLUMNS))
_COLUMNS = select(
    *operations.c["seq", "workspace", "environment", "id", "group_id"],
    tallies.c.data,
    *operations.c["deadline", "spec_digest"],
    func.length(operations.c.record),
    small(operations.c.record, bindparam("share")),
    *LEASE,
)
_BY_KEYS = Prepared(
    _COLUMNS.select_from(keyed("keys").outerjoin(*WITH_LEASES).outerjoin(*_WITH_GROUP))
)
_BY_SEQS = Prepared(
    _COLUMNS.select_from(operations.outerjoin(*WITH_LEASES).outerjoin(*_WITH_GROUP)).where(
        among(operations.c.seq, "seqs")
    )
)
_READ_RECORD = Prepared(select(operations.c.record).where(*having(operations, "seq")))
_INSERT_ROW = insert_into(operations)
_UPDATE_ROW = update_by(operations, rows.EVERY_CHANGE)
_UPDATE_ROW_AND_STATE = update_by(operations, rows.EVERY_CHANGE + rows.STATE_CHANGE)
_INSERT_CHECKPOINT = insert_into(tables.checkpoints)
_UPDATE_CHECKPOINT = update_by(tables.checkpoints)
_READ_INPUT, _READ_CHECKPOINT = (
    Prepared(select(table.c.value).where(*having(table, "seq")))
    for table in (tables.inputs, tables.checkpoints)
)
_READ_INPUTS = Prepared(
    select(tables.inputs.c.seq, small(tables.inputs.c.value, bindparam("share"))).where(
        among(tables.inputs.c.seq, "seqs")
    )
)
_PAYLOAD_SIZES = [
    Prepared(select(table.c.seq, func.length(table.c.value)).where(among(table.c.seq, "seqs")))
    for table in (tables.inputs, tables.checkpoints)
]
_DELETIONS = [
    delete_among(table.c.seq)
    for table in (operations, tables.tags, tables.inputs, tables.checkpoints)
]


class _Unparsed(NamedTuple):
    seq: int
    deadline: int | None
    spec_digest: bytes
    size: int
    # None if it was too large to read ahead.
    record: bytes | None
    lease: Sequence[Any]


class Operations:
    def __init__(self, session: Session, leases: Leases, totals: Tallies, cache: Cache) -> None:
        self.changed = False
        self._session = session
        self._cache = cache
        self._leases = leases
        self._tallies = totals
        # None stands for an operation that does not exist, once `_answers` have been adopted.
        self._rows: dict[Key, Row | _Unparsed | None] = {}
        self._keys: dict[int, Key] = {}
        self._answers: list[Answer] = []
        # The records that were read ahead, and whose owners' tallies have not been asked for.
        self._unsearched: list[bytes | None] = []
        self._dirty: dict[int, Row] = {}
        self._deleted: list[int] = []
        self._inputs: Loader[int, bytes] = Loader(
            lambda seqs: session.ask(_READ_INPUTS, seqs=seqs, share=_READ_AHEAD_BYTES // len(seqs)),
            lambda seq, input: (seq, input or _TOO_LARGE),
        )

    def expect(self, keys: Sequence[Key]) -> None:
        """Asks in one query for those of the rows that are not in the cache."""
        wanted, cached = [k for k in dict.fromkeys(keys) if k not in self._rows], self._cache.rows
        self._expect_tallies([cached[key] for key in wanted if key in cached])
        if new := [key for key in wanted if key not in cached]:
            self._rows.update(dict.fromkeys(new))
            share = _READ_AHEAD_BYTES // len(new)
            self._answers.append(self._session.load(_BY_KEYS, keys=new, share=share))

    def expect_inputs(self, seqs: Sequence[int]) -> None:
        """Asks in one query for those that no row in memory has."""
        self._inputs.expect(seq for seq in seqs if not self._has_input(seq))

    def keys_of(self, seqs: Sequence[int]) -> list[Key]:
        """Loads rows by their seqs, and returns the keys of those that exist, in order."""
        keys = self.keys_by_seq(seqs)
        return [keys[seq] for seq in seqs if seq in keys]

    def keys_by_seq(self, seqs: Sequence[int]) -> dict[int, Key]:
        self._adopt()
        cached = {seq: key for seq in seqs if (key := self._cache.keys.get(seq))}
        self._keys |= cached
        self._expect_tallies([self._cache.rows[key] for key in cached.values()])
        if new := [seq for seq in seqs if seq not in self._keys]:
            share = _READ_AHEAD_BYTES // len(new)
            self._answers.append(self._session.load(_BY_SEQS, seqs=new, share=share))
            self._adopt()
        return {seq: self._keys[seq] for seq in seqs if seq in self._keys}

    def find(self, key: Key) -> Row | None:
        found = self._look_up(key)
        if isinstance(found, _Unparsed):
            data = found.record or self._session.load(_READ_RECORD, seq=found.seq).scalar
            record = parse_record(data, *self._leases.current(found.seq, found.lease))
            found = self._rows[key] = Row(found.seq, key, record, found.deadline, found.size)
            if found.owners and is_in_tree(record):
                self._expect_owners(found)
        return found

    def is_loaded(self, key: Key) -> bool:
        """Whether a command has had the row, so that it may differ from what is stored."""
        return isinstance(self._rows.get(key), Row)

    def spec_digest(self, key: Key) -> bytes | None:
        """The digest of an existing operation's spec, without the cost of reading its record."""
        found = self._look_up(key)
        if isinstance(found, Row):
            return found.record.spec_digest
        return None if found is None else found.spec_digest

    def input(self, row: Row) -> bytes | None:
        if row.input is not None:
            return row.input
        if (input := self._inputs.get(row.seq)) == _TOO_LARGE:
            input = self._session.ask(_READ_INPUT, seq=row.seq).scalar
        return input

    def checkpoint(self, row: Row) -> Value | None:
        if not row.record.checkpoint_digest:
            return None
        return Value.FromString(self._session.ask(_READ_CHECKPOINT, seq=row.seq).scalar)

    def add(self, seq: int, key: Key, record: Record, input: bytes) -> Row:
        row = self._rows[key] = Row(seq, key, record, None, 0)
        row.is_new, self._keys[seq] = True, key
        row.input = input if len(input) <= _KEPT_INPUT_BYTES else None
        for name, value in searchable_tags(record.operation).items():
            self._session.insert(tables.tags, {"seq": seq, "key": name, "value": value})
        if input:
            self._session.insert(tables.inputs, {"seq": seq, "value": input})
        return row

    def save(self, row: Row) -> None:
        if not self._dirty:
            self.changed = True
            self._session.defer(self._flush, operations)
        self._dirty[row.seq] = row

    def save_checkpoint(self, row: Row, checkpoint: Value, *, first: bool) -> None:
        statement = _INSERT_CHECKPOINT if first else _UPDATE_CHECKPOINT
        self._session.write(statement, seq=row.seq, value=checkpoint.SerializeToString())

    def deletable(self, seqs: Sequence[int], room: int) -> list[int]:
        """The first operations whose inputs and checkpoints fit into `room`, and at least one."""
        sizes: Counter[int] = Counter()
        if seqs:
            for answer in [self._session.ask(query, seqs=list(seqs)) for query in _PAYLOAD_SIZES]:
                sizes.update(dict(answer.rows))
        totals = accumulate((sizes[seq] for seq in seqs), initial=0)
        return [seq for seq, before in zip(seqs, totals, strict=False) if before < room]

    def delete(self, row: Row) -> None:
        self._rows[row.key] = None
        del self._keys[row.seq]
        self._dirty.pop(row.seq, None)
        self._cache.drop_row(row.seq)
        self._deleted.append(row.seq)
        self.changed = True
        self._session.defer(self._flush, operations)

    def _flush(self) -> None:
        # Deletions go first, since a new operation may have taken the id of a deleted one.
        if self._deleted:
            for deletion in _DELETIONS:
                self._session.write(deletion, keys=self._deleted)
        changed: defaultdict[Bulk, list[dict[str, Any]]] = defaultdict(list)
        for row in self._dirty.values():
            if row.is_new:
                statement = _INSERT_ROW
            else:
                statement = _UPDATE_ROW_AND_STATE if row.changed_state else _UPDATE_ROW
            changed[statement].append(columns := row.columns())
            row.is_new = row.changed_state = False
            self._cache.put_row(row, len(columns["record"]))
        for statement, values in changed.items():
            self._session.write_many(statement, values)
        self._dirty, self._deleted = {}, []

    def _has_input(self, seq: int) -> bool:
        key = self._keys.get(seq) or self._cache.keys.get(seq)
        row = key and (self._rows.get(key) or self._cache.rows.get(key))
        return isinstance(row, Row) and row.input is not None

    def _expect_tallies(self, cached: Sequence[Row]) -> None:
        if cached:
            self._tallies.expect({owner for row in cached for owner in row.owners})
            self._tallies.expect_scopes({row.key[:2] for row in cached})

    def _expect_owners(self, row: Row) -> None:
        """Asks in one query for the tallies of this row and of the others that were read ahead.

        Only records name their trees, and work without any should not pay for a second parse.
        """
        others, self._unsearched = self._unsearched if len(self._unsearched) > 1 else [], []
        records = (Record.FromString(data) for data in others if data)
        owners = (owner for record in records for owner in owners_of(record))
        self._tallies.expect([*row.owners, *owners])

    def _look_up(self, key: Key) -> Row | _Unparsed | None:
        if key not in self._rows:
            if cached := self._cache.rows.get(key):
                return self._take(cached)
            self.expect([key])
        if self._answers:
            self._adopt()
        return self._rows[key]

    def _take(self, cached: Row) -> Row:
        """Takes a row from the cache, with any renewal of its lease in this transaction."""
        if lease := self._leases.current(cached.seq, ()):
            cached.replace(parse_record(cached.record.SerializeToString(), *lease))
        self._rows[cached.key], self._keys[cached.seq] = cached, cached.key
        return cached

    def _adopt(self) -> None:
        scopes: set[tuple[str, str]] = set()
        for answer in self._answers:
            for seq, workspace, environment, id, group_id, tally, *rest in answer.rows:
                if seq not in self._keys and seq not in self._deleted:
                    deadline, digest, size, data, *lease = rest
                    key = self._keys[seq] = Key(workspace, environment, id)
                    self._rows[key] = _Unparsed(seq, deadline, digest, size, data, lease)
                    self._unsearched.append(data)
                    scopes.add((workspace, environment))
                    if group_id:
                        self._tallies.offer(Owner(group_id, workspace, environment), tally)
        self._answers.clear()
        self._tallies.expect_scopes(scopes)
