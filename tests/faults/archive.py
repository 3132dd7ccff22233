"""What the database holds, read from it and not through the server that is on trial.

Triggers keep what retention deletes, and each offset that the stored clock has had.
"""

import contextlib
import sqlite3

from runwatch.v1.credit_service_pb2 import Entry
from runwatch.v1.event_pb2 import Event
from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common.record_pb2 import EventDelta, TextBlock
from runwatch_server.store import deltas
from tests.faults.history import Item, Stored
from tests.support.postgres import sql

_KEPT = {
    "events": ["revision", "seq", "at", "id", "data"],
    "text_blocks": ["seq", "position", "attempt", "at", "data"],
    "points": ["seq", "position", "level", "data"],
    "counter": ["clock_offset"],
}
_STEPPED = "UPDATE ON counter FOR EACH ROW WHEN (OLD.clock_offset <> NEW.clock_offset)"
_ENTRIES = """
    SELECT workspace, environment, account, reason, data
    FROM balances JOIN entries ON balance_id = id ORDER BY id, number
"""


def install(db):
    for table, columns in _KEPT.items():
        _run(db, f"CREATE TABLE old_{table} AS SELECT {', '.join(columns)} FROM {table}")
        keep = f"INSERT INTO old_{table} VALUES (OLD.{', OLD.'.join(columns)})"
        change = _STEPPED if table == "counter" else f"DELETE ON {table} FOR EACH ROW"
        trigger = f"CREATE TRIGGER keep_{table} AFTER {change}"
        if _is_postgres(db):
            function = f"FUNCTION keep_{table}()"
            body = f"BEGIN {keep}; RETURN OLD; END"
            _run(db, f"CREATE {function} RETURNS trigger LANGUAGE plpgsql AS '{body}'")
            _run(db, f"{trigger} EXECUTE {function}")
        else:
            _run(db, f"{trigger} BEGIN {keep}; END")


def read(db):
    """No server may be writing."""
    offsets = [offset for (offset,) in _rows(db, "counter")]
    return Stored(_read_log(db), _read_output(db), _read_ledgers(db), offsets)


def _read_log(db):
    """Whole events. The checker compares what was stored as a delta with what watchers saw."""
    log, latest = [], {}
    for revision, seq, at, id, data in _rows(db, "events"):
        if id:
            event = Event.FromString(data)
        else:
            (event := Event()).CopyFrom(latest[seq])
            deltas.apply(event, EventDelta.FromString(data), revision, at)
        log.append(event)
        latest[seq] = event
    return log


def _read_output(db):
    output = {}
    for seq, last, attempt, at, data in _rows(db, "text_blocks"):
        chunks = TextBlock.FromString(data).chunks
        for position, chunk in enumerate(chunks, last - len(chunks) + 1):
            item = Item(position, attempt, at, (chunk.stream, chunk.text))
            output.setdefault(seq, []).append(item)
    for seq, position, level, data in _rows(db, "points"):
        if level == 0:
            point = Point.FromString(data)
            at, content = point.at.ToMicroseconds(), (point.step, point.value)
            output.setdefault(seq, []).append(Item(position, point.attempt, at, content))
    return {seq: sorted(items, key=lambda item: item.position) for seq, items in output.items()}


def _read_ledgers(db):
    ledgers = {}
    for *account, reason, data in _run(db, _ENTRIES):
        ledgers.setdefault(tuple(account), []).append(entry := Entry.FromString(data))
        entry.reason = reason
    return ledgers


def _rows(db, table):
    select = f"SELECT {', '.join(_KEPT[table])} FROM"
    return _run(db, f"{select} old_{table} UNION ALL {select} {table} ORDER BY 1")


def _is_postgres(db):
    return db.startswith("postgresql:")


def _run(db, statement):
    if _is_postgres(db):
        return sql(db, statement)
    with contextlib.closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()
