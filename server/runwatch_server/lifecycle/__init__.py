"""The rules of an operation's life, as pure functions: no I/O, no SQL, no clock.

Commands arrive validated and in canonical form; what is checked here depends on the record.
"""

from runwatch_server.lifecycle.commands import (
    Cancel,
    Claim,
    Command,
    Decide,
    Heartbeat,
    Outcome,
    Report,
    Signer,
    Timer,
)
from runwatch_server.lifecycle.deadlines import next_deadline
from runwatch_server.lifecycle.rules import apply, create, view

__all__ = [
    "Cancel",
    "Claim",
    "Command",
    "Decide",
    "Heartbeat",
    "Outcome",
    "Report",
    "Signer",
    "Timer",
    "apply",
    "create",
    "next_deadline",
    "view",
]
