"""The ids that are made for work which is given none."""

import base64
import secrets
import time

_PREFIXES = {"run": "run", "job": "job", "generation": "gen"}


def new_id(kind: str | None) -> str:
    """Makes a random id that sorts by time, which keeps inserts into the index together."""
    milliseconds = time.time_ns() // 1_000_000
    word = base64.b32hexencode(milliseconds.to_bytes(6) + secrets.token_bytes(9)).decode()
    return f"{_PREFIXES[kind or 'run']}_{word}"
