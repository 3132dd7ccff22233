"""Prometheus metrics. No label comes from a caller, so their number is bounded."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics, start_http_server

_QUICK = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

CALLS = Counter("runwatch_calls", "Calls that have ended.", ["method", "reason"])
CALL_SECONDS = Histogram(
    "runwatch_call_seconds",
    "How long unary calls took, their waits included.",
    ["method"],
    buckets=(*_QUICK, 30, 120),
)
COMMIT_SECONDS = Histogram(
    "runwatch_commit_seconds", "From asking for the write lock to the commit.", buckets=_QUICK
)
BATCH_SIZE = Histogram(
    "runwatch_batch_size", "Commands in one commit.", buckets=(1, 2, 4, 16, 64, 256, 1024)
)
QUEUE_DEPTH = Gauge("runwatch_queue_depth", "Commands that wait for the writer.")
WATCHERS = Gauge("runwatch_watchers", "Open watches and waits.")
FEED_LAG = Gauge("runwatch_feed_lag", "Committed revisions not yet offered to watchers.")
OPERATIONS = Gauge("runwatch_operations", "Stored operations in the database.", ["state"])
COST = Gauge("runwatch_cost_usd", "What all the database's work has cost, deleted work too.")
BURN_RATE = Gauge("runwatch_cost_usd_per_hour", "The rates of all machines that are up.")
WEBHOOK_ATTEMPTS = Counter("runwatch_webhook_attempts", "Requests made to webhooks.", ["outcome"])
BACKGROUND_FAULTS = Counter(
    "runwatch_background_faults", "Unexpected errors in the server's own tasks.", ["task"]
)
CLOCK_SKEW = Gauge("runwatch_clock_skew_seconds", "How far stored time is ahead of the wall clock.")
TIMER_LATENESS = Histogram(
    "runwatch_timer_lateness_seconds", "From a deadline to acting on it.", buckets=_QUICK
)


def serve(host: str, port: int) -> int:
    """Serves the metrics over HTTP. Returns the port, which differs if 0 asked for a free one."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    server, _ = start_http_server(port, host)
    return server.server_port
