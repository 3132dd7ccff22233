"""The disk that a report of progress or spend takes for good: its event, with the indexes."""

import contextlib
import secrets
import sqlite3
from decimal import Decimal

from benchmarks.results import RUNWATCH, SQLITE, Result, Target
from benchmarks.systems.ours import LEASE, PROGRESS_MESSAGE, TAGS, progress
from runwatch.v1 import worker_service_pb2 as worker
from tests.support.postgres import sql

# The largest operation is stored whole about once in 1,000 events, so this takes in a few of those.
_EVENTS, _BATCH = 5000, 100
_MOST_BYTES = 300


def _link():
    return f"https://files.example.com/{secrets.token_hex(16)}?signature={secrets.token_hex(32)}"


def _artifact(number):
    file = {"url": _link(), "size_bytes": 1 << 30, "sha256": secrets.token_hex(32)}
    return {"artifact": {"name": f"checkpoint-{number}", **file}}


def _image(number):
    file = {"url": _link(), "mime_type": "image/png", "sha256": secrets.token_hex(32)}
    return {"image": {"index": number, "width": 1024, "height": 1024, **file}}


def _spend(step):
    return {"spend": {"cost_usd": f"{Decimal(137 * step).scaleb(-6):f}"}}


_SHAPES = {
    "a plain job": ({"job": {}}, []),
    "a job with 20 artifacts": ({"job": {}}, [*map(_artifact, range(20))]),
    "a task with 99 images": ({"generation": {"image_count": 100}}, [*map(_image, range(99))]),
}
_UPDATES = {"progress": (progress, len(PROGRESS_MESSAGE)), "spend": (_spend, 0)}


async def disk(lab, kind):
    count = lab.effort.scaled(_EVENTS)
    async with lab.serving("disk", kind) as ours:
        for shape, (spec, additions) in _SHAPES.items():
            for name, (update, message_bytes) in _UPDATES.items():
                request = worker.CreateRequest(spec=spec | {"tags": TAGS}, lease=LEASE)
                created = await ours.calls.Create(request)
                report = {"id": created.operation.id, "claim_token": created.claim_token}
                request = worker.ReportRequest(updates=[{"start": {}}, *additions], **report)
                operation = (await ours.calls.Report(request)).operation
                before = _stored_bytes(kind, ours.db)
                reports = [report | {"updates": [update(step + 1)]} for step in range(count)]
                assert await _send(ours, reports) == operation.revision + count
                each = (_stored_bytes(kind, ours.db) - before) / count - message_bytes
                yield Result(
                    f"{kind}: disk for a {name} event of {shape}, beyond any message",
                    " bytes",
                    {RUNWATCH: [each], "the operation": [operation.ByteSize()]},
                    [Target("at most", _MOST_BYTES)],
                )


async def _send(ours, reports):
    """Gives the last one's revision."""
    for start in range(0, len(reports), _BATCH):
        request = worker.BatchReportRequest(reports=reports[start : start + _BATCH])
        outcomes = (await ours.calls.BatchReport(request)).outcomes
    return outcomes[-1].revision


def _stored_bytes(kind, db):
    """On SQLite, the whole file's. PostgreSQL's other tables swell only until they are vacuumed."""
    if kind != SQLITE:
        return sql(db, "SELECT pg_total_relation_size('events')")[0][0]
    used = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    with contextlib.closing(sqlite3.connect(db)) as connection:
        return connection.execute(used).fetchone()[0]
