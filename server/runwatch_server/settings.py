"""What `runwatch serve` was told. The defaults and their help are in runwatch/cli/operating.py."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Settings:
    listen: str
    # It may hold a password.
    db: str = field(repr=False)
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    metrics_listen: str | None
    log_level: str
    max_queue: int
    # Lengths of time, in seconds.
    keep_events: float
    keep_operations: float | None
    idle_period: float
    ping_period: float
