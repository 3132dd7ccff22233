"""Large SQLite databases, made by multiplying operations that went through the API.

A copy has its own id, group and revisions, in its row and in each event. It keeps the times.
"""

import contextlib
from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import select

from runwatch.v1 import worker_service_pb2 as worker
from runwatch.v1.event_pb2 import Event
from runwatch_server.record_pb2 import Record
from runwatch_server.selection import Key
from runwatch_server.store import opening, tables
from runwatch_server.store.prepared import insert_into
from runwatch_server.store.rows import Row
from tests.benchmarks.systems.ours import LEASE, TAGS, progress

RUNS, JOBS = ("summarise", "translate", "pay_invoice", "transcribe"), ("train", "evaluate", "etl")
NAMES = RUNS + JOBS
TEAMS = [f"team-{number}" for number in range(11)]
# Of each group, the first is running, the second queued, three have failed and the rest succeeded.
GROUP_SIZE = 50
RUNNING, QUEUED, _FAILED = 0, 1, (2, 3, 4)
_MODELS = 2000
_CHUNK = 10_000


def id_of(number):
    """Scattered, as callers' own ids are, which is the harder case for the index."""
    return f"op-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def group_of(number):
    return f"sweep-{number // GROUP_SIZE}"


def spec(number, name):
    return {
        "name": name,
        "group_id": group_of(number),
        "tags": {"team": TEAMS[number % len(TEAMS)]} | {k: TAGS[k] for k in ("region", "customer")},
        "input": {"string_value": f"s3://inputs/{number:08}/request.json"},
        # A timer that is stored, and that no run of the benchmark lives to see.
        "policy": {"timeout": {"seconds": 3650 * 86_400}},
        "job" if name in JOBS else "run": {},
    }


def success(name):
    result = {"string_value": "s3://outputs/0f3a9c1e/result.json"}
    if name in JOBS:
        return {"exit": {"exit_code": 0, "result": result}}
    return {"succeed": {"result": result}}


async def fill(lab, path, count):
    models = path.with_name(f"{path.stem}-models.db")
    partial = path.with_name(f"{path.stem}-partial.db")
    for stale in (*path.parent.glob(f"{models.name}*"), *path.parent.glob(f"{partial.name}*")):
        stale.unlink()
    async with contextlib.aclosing(lab.serve("models", models, profiled=False)) as ours:
        await _make_models(ours.calls, min(count, _MODELS))
    _multiply(models, partial, count)
    partial.rename(path)


async def _make_models(calls, count):
    """With four events each when finished: created, claimed, some progress, ended."""
    reports = []
    for number in range(count):
        name, place = NAMES[number % len(NAMES)], number % GROUP_SIZE
        # Running ones have no lease, which would run out before the database is used again.
        lease = None if place in (RUNNING, QUEUED) else LEASE
        created = await calls.Create(worker.CreateRequest(spec=spec(number, name), lease=lease))
        report = {"id": created.operation.id, "claim_token": created.claim_token}
        if place != QUEUED:
            updates = [{"start": {}}, progress(1), {"spend": {"cost_usd": "0.04"}}]
            reports.append(report | {"updates": updates})
        if lease:
            failure = {"fail": {"code": "bad_input", "message": "the request has no body"}}
            reports.append(report | {"updates": [failure if place in _FAILED else success(name)]})
    for start in range(0, len(reports), 1000):
        answer = await calls.BatchReport(
            worker.BatchReportRequest(reports=reports[start : start + 1000])
        )
        assert not any(outcome.code for outcome in answer.outcomes), answer


class _Model(NamedTuple):
    row: Row
    input: bytes
    # Each event's columns, and its parsed body.
    events: list[tuple[dict, Event]]


def _read_models(connection):
    inputs = dict(connection.execute(select(tables.inputs)).all())
    events = defaultdict(list)
    for found in connection.execute(select(tables.events).order_by("revision")):
        events[found.seq].append((found._asdict(), Event.FromString(found.body)))
    for found in connection.execute(select(tables.operations).order_by("seq")):
        key = Key(found.workspace, found.environment, found.id)
        row = Row(found.seq, key, Record.FromString(found.record), found.deadline)
        yield _Model(row, inputs[found.seq], events[found.seq])


def _copy(model, number, revision, rows):
    """Adds to `rows` a copy whose events follow `revision`. Gives its last revision."""
    id, group_id, seq = id_of(number), group_of(number), revision + 1

    def relabel(operation):
        operation.id, operation.group_id, operation.revision = id, group_id, revision
        if operation.done:
            operation.ended_revision = revision

    for columns, event in model.events:
        event.revision = revision = revision + 1
        relabel(event.operation)
        changes = {"revision": revision, "seq": seq, "id": id, "group_id": group_id}
        rows[tables.events].append(columns | changes | {"body": event.SerializeToString()})
    record = model.row.record
    relabel(record.operation)
    row = Row(seq, model.row.key._replace(id=id), record, model.row.deadline)
    row.stored_state = None
    rows[tables.operations].append(row.columns())
    rows[tables.inputs].append({"seq": seq, "value": model.input})
    for key, value in record.operation.tags.items():
        rows[tables.tags].append({"seq": seq, "key": key, "value": value})
    return revision


def _multiply(source, target, count):
    with opening.connect(str(source), create=False) as database, database.for_operator() as reading:
        models = list(_read_models(reading))
    with opening.connect(str(target), create=True) as database:
        opening.migrate(database)
        with database.for_operator() as connection:
            # No journal: an unfinished file is thrown away. The server turns it on again.
            connection.exec_driver_sql("PRAGMA journal_mode=OFF")
            connection.exec_driver_sql("PRAGMA cache_size=-500000")
            database.lock_schema(connection)
            revision = 0
            for start in range(0, count, _CHUNK):
                rows = defaultdict(list)
                for number in range(start, min(start + _CHUNK, count)):
                    revision = _copy(models[number % len(models)], number, revision, rows)
                for table, values in rows.items():
                    insert_into(table).run_many(connection, values)
            connection.execute(tables.counter.update().values(revision=revision))
            database.commit(connection)
