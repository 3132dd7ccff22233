"""Warnings in the log that the server has fallen behind."""

import time

import structlog

_log = structlog.get_logger()

_TOLERATED_SECONDS = 1
_QUIET_SECONDS = 10
_warned_at: dict[str, float] = {}


def note_lag(what: str, seconds: float) -> None:
    """Warns if `what` is over a second late, but no more than once in ten seconds."""
    if seconds > _TOLERATED_SECONDS:
        now = time.monotonic()
        if what not in _warned_at or now - _warned_at[what] > _QUIET_SECONDS:
            _warned_at[what] = now
            _log.warning("the server is falling behind", what=what, seconds=round(seconds, 1))
