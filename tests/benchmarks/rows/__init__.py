"""Each row takes the lab and yields its results."""

from functools import partial

from tests.benchmarks.rows import calls, stored, waiting, watching

ROWS = {
    "get": calls.get,
    "report": calls.report,
    "report-postgres": calls.report_postgres,
    "batch-report": calls.batch_report,
    "client": calls.client,
    "wake": watching.wake,
    "wake-replicas": watching.wake_replicas,
    "fan-out-1000": partial(watching.fan_out, watchers=1000),
    "fan-out-10000": partial(watching.fan_out, watchers=10_000),
    "idle-watches": waiting.idle_watches,
    "idle-gets": waiting.idle_gets,
    "catch-up": watching.catch_up,
    "claimers": waiting.claimers,
    "stored": stored.stored,
}
ON_POSTGRES = {"report-postgres", "wake-replicas"}
