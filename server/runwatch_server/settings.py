"""The settings of `runwatch serve`, with their defaults. Their flags and help are in cli/."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_DB = "runwatch.db"


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The settings that have no flag. Only tests give them other values."""

    longest_stop_seconds: float = 10
    # How often the database is looked at, for what no notification tells.
    poll_seconds: float = 0.5
    # How long PostgreSQL may take to answer, and how long the holder of its lock may send nothing.
    silent_database_seconds: float = 30
    frozen_server_seconds: float = 5
    ping_timeout_seconds: float = 5
    # How long beyond their length a session's stream keeps leases that are not renewed.
    silent_session_seconds: float = 300
    # A claim that waits looks again this often, which keeps its worker listed.
    claim_stretch_seconds: float = 30
    # How long a caller may keep the server waiting. It is above the minute for which balancers
    # commonly keep an idle connection.
    patience_seconds: float = 75
    # How long a gRPC request may take to arrive when there is no room to reserve for it.
    brief_read_seconds: float = 2
    # How long an idle webhook keeps its sender and its connections.
    webhook_linger_seconds: float = 4
    # The memory for open calls, for those without a token, and for each kind of large message.
    call_bytes: int = 2048 << 20
    public_call_bytes: int = 256 << 20
    large_message_bytes: int = 256 << 20
    # The memory for HTTP connections between requests. TLS adds room for a number of them.
    idle_http_bytes: int = 64 << 20
    idle_tls_connections: int = 1000
    usage_page_bytes: int = 3 << 20
    # These limit the metrics of one operation.
    kept_points: int = 1_000_000
    series: int = 256
    dashboard: Path = Path(__file__).parent / "dashboard"


@dataclass(frozen=True, kw_only=True)
class Settings:
    listen: str = "127.0.0.1:50051"
    http_listen: str | None = None
    http_origin: Sequence[str] = ()
    http_user_header: str | None = None
    # It may hold a password.
    db: str = field(default=DEFAULT_DB, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    metrics_listen: str | None = None
    log_level: str = "info"
    max_queue: int = 10_000
    # In bytes.
    max_output: int = 64 << 20
    # Networks in CIDR notation.
    webhook_allow: Sequence[str] = ()
    # These are lengths of time, in seconds.
    keep_events: float = 604_800
    keep_operations: float | None = None
    keep_output: float = 2_592_000
    idle_period: float = 15
    ping_period: float = 3
    webhook_retry: float = 5
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def idle_seconds(self) -> float:
        """Idle responses are sent a little early, so that they arrive within the period."""
        return 0.8 * self.idle_period
