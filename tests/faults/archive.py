"""What the database holds, read from it and not through the server that is on trial.

Triggers keep what retention deletes and what purges erase.
"""

import contextlib
import sqlite3
from collections import defaultdict

from runwatch.v1.credit_service_pb2 import Entry
from runwatch.v1.event_pb2 import Event
from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common.record_pb2 import EventDelta, RawEvent, TextBlock
from runwatch_server.kernel.log import deltas
from tests.faults.history import PSEUDONYM, Item, Stored
from tests.support.postgres import sql

_KEPT = {
    "events": ["revision", "seq", "at", "id", "data"],
    "text_blocks": ["seq", "position", "attempt", "claim", "at", "data"],
    "points": ["seq", "position", "level", "data"],
    "balances": ["id", "workspace", "environment", "account"],
    "entries": ["balance_id", "number", "reason", "data"],
}
_LOSSES = [
    *(("DELETE", table) for table in ("events", "text_blocks", "points")),
    *(("UPDATE", table) for table in ("events", "entries")),
    ("UPDATE OF account", "balances"),
]


def install(db):
    for table, columns in _KEPT.items():
        _run(db, f"CREATE TABLE old_{table} AS SELECT {', '.join(columns)} FROM {table}")
    for number, (change, table) in enumerate(_LOSSES):
        keep = f"INSERT INTO old_{table} VALUES (OLD.{', OLD.'.join(_KEPT[table])})"
        trigger = f"CREATE TRIGGER keep_{number} AFTER {change} ON {table} FOR EACH ROW"
        if _is_postgres(db):
            function = f"FUNCTION keep_{number}()"
            body = f"BEGIN {keep}; RETURN OLD; END"
            _run(db, f"CREATE {function} RETURNS trigger LANGUAGE plpgsql AS '{body}'")
            _run(db, f"{trigger} EXECUTE {function}")
        else:
            _run(db, f"{trigger} BEGIN {keep}; END")


def read(db):
    """No server may be writing."""
    steps = _run(db, "SELECT at, clock_offset FROM clock_steps ORDER BY at")
    return Stored(_read_log(db), _read_output(db), *_read_ledgers(db), steps)


def _read_log(db):
    """Whole events. The checker compares what was stored as a delta with what watchers saw."""
    log, latest = {}, {}
    for revision, seq, at, id, data in _rows(db, "events"):
        if revision in log:
            continue
        if id:
            event = Event.FromString(data)
        else:
            raw = RawEvent.FromString(latest[seq].SerializeToString())
            deltas.apply(raw, EventDelta.FromString(data), revision, at)
            event = Event.FromString(raw.SerializeToString())
        if not event.purged:
            log[revision] = latest[seq] = event
    return list(log.values())


def _read_output(db):
    output = {}
    for seq, last, attempt, claim, at, data in _rows(db, "text_blocks"):
        chunks = TextBlock.FromString(data).chunks
        for position, chunk in enumerate(chunks, last - len(chunks) + 1):
            item = Item(position, attempt, at, (chunk.stream, chunk.text), claim)
            output.setdefault(seq, []).append(item)
    for seq, position, level, data in _rows(db, "points"):
        if level == 0:
            point = Point.FromString(data)
            at, content = point.at.ToMicroseconds(), (point.step, point.value)
            output.setdefault(seq, []).append(Item(position, point.attempt, at, content))
    return {seq: sorted(items, key=lambda item: item.position) for seq, items in output.items()}


def _read_ledgers(db):
    """The entries and the accounts' names as they were before any purge, and the pseudonyms."""
    accounts, pseudonyms, versions = {}, {}, defaultdict(list)
    for id, *account in _rows(db, "balances"):
        (pseudonyms if account[2].startswith(PSEUDONYM) else accounts)[id] = tuple(account)
    for id, number, reason, data in _rows(db, "entries"):
        versions[id, number].append(entry := Entry.FromString(data))
        entry.reason = reason
    ledgers = {}
    for (id, _), entries in sorted(versions.items()):
        first = min(entries, key=lambda it: (it.operation_id.startswith(PSEUDONYM), not it.reason))
        ledgers.setdefault(accounts[id], []).append(first)
    return ledgers, {account[2]: accounts[id][2] for id, account in pseudonyms.items()}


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
