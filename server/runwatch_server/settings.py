"""The settings of `runwatch serve`, with their defaults. Their flags and help are in cli/."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_DB = "runwatch.db"


@dataclass(frozen=True, kw_only=True)
class Settings:
    listen: str = "127.0.0.1:50051"
    http_listen: str | None = None
    http_origin: Sequence[str] = ()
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
    ping_period: float = 30
    webhook_retry: float = 5

    @property
    def idle_seconds(self) -> float:
        """Idle responses are sent a little early, so that they arrive within the period."""
        return 0.8 * self.idle_period
