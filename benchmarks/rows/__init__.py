"""The rows, by topic. Each takes the lab and yields its results."""

from functools import partial

from benchmarks.results import POSTGRES, SQLITE
from benchmarks.rows import (
    calls,
    claims,
    compare,
    dashboard,
    disk,
    heartbeats,
    http,
    limits,
    money,
    output,
    round_trips,
    searches,
    stored,
    tasks,
    trees,
    unmatched,
    waiting,
    watching,
    webhooks,
    workers,
)


def _on_both(name, row):
    return {name: partial(row, kind=SQLITE), f"{name}-postgres": partial(row, kind=POSTGRES)}


TOPICS = {
    "calls": {
        "get": calls.get,
        "report": calls.report,
        "report-postgres": calls.report_postgres,
        "batch-report": calls.batch_report,
        "client": calls.client,
        "client-get": calls.client_get,
        "round-trips-postgres": round_trips.round_trips,
        "delay-postgres": round_trips.delayed,
    },
    "tasks": {
        "worker-postgres": tasks.throughput,
        "wal-postgres": tasks.wal,
        **_on_both("result", tasks.latency),
    },
    "watching": {
        "wake": watching.wake,
        "wake-replicas": watching.wake_replicas,
        "fan-out-1000": partial(watching.fan_out, watchers=1000),
        "fan-out-10000": partial(watching.fan_out, watchers=10_000),
        "catch-up": watching.catch_up,
    },
    "waiting": {
        "idle-watches": waiting.idle_watches,
        "idle-gets": waiting.idle_gets,
        "claimers": waiting.claimers,
        **_on_both("idle-workers", workers.idle),
        "blocking-waits": waiting.blocking_waits,
    },
    "storage": {"stored": stored.stored, **_on_both("disk", disk.disk)},
    "bounded": {
        **_on_both("backlog", claims.behind_backlog),
        **_on_both("outage", claims.after_outage),
        **_on_both("dead-worker", claims.dead_worker),
        **_on_both("heartbeats", heartbeats.heartbeats),
        **_on_both("unmatched", unmatched.unmatched),
        **_on_both("searches", searches.searches),
    },
    "output": {
        **_on_both("follow", output.follow),
        **_on_both("text", output.text),
        **_on_both("excerpts", output.excerpts),
        **_on_both("redraws", output.redraws),
        **_on_both("chatty", output.chatty),
        **_on_both("compare", compare.best),
    },
    "limits": {
        **_on_both("blocked", limits.claims),
        **_on_both("customers", limits.accounts),
        **_on_both("freed-slot", limits.freed_slot),
        **_on_both("unlimited", limits.unlimited),
    },
    "trees": {**_on_both("large-tree", trees.large), **_on_both("deep-tree", trees.deep)},
    "money": {**_on_both("usage", money.usage), **_on_both("charge", money.charge)},
    "http": {
        "http-get": http.get,
        "http-streams": http.streams,
        "dashboard": dashboard.first_screen,
        "dashboard-memory": dashboard.memory,
        **_on_both("webhooks", webhooks.deliveries),
    },
}
ROWS = {name: row for rows in TOPICS.values() for name, row in rows.items()}


def picked(words):
    """The names of the rows that these names of rows and topics stand for, each once."""
    return [*dict.fromkeys(name for word in words for name in TOPICS.get(word, [word]))]


def needs_postgres(name):
    return name.endswith(("-postgres", "-replicas"))
