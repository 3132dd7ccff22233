"""The rules of an operation's life, as pure functions: no I/O, no SQL, no clock.

Commands arrive validated and in canonical form; what is checked here depends on the record.
"""

from runwatch_server.lifecycle.commands import (
    Adjust,
    Cancel,
    Command,
    Decide,
    EndAtBudget,
    Extend,
    HandBack,
    Heartbeat,
    NoteOutput,
    OriginalStopped,
    PriceTerms,
    Reassign,
    Refund,
    Report,
    Reserve,
    Supersede,
    TakeClaim,
    Timer,
    Transition,
)
from runwatch_server.lifecycle.deadlines import next_deadline
from runwatch_server.lifecycle.rules import apply, create, meter, spec_of, view

__all__ = [
    "Adjust",
    "Cancel",
    "Command",
    "Decide",
    "EndAtBudget",
    "Extend",
    "HandBack",
    "Heartbeat",
    "NoteOutput",
    "OriginalStopped",
    "PriceTerms",
    "Reassign",
    "Refund",
    "Report",
    "Reserve",
    "Supersede",
    "TakeClaim",
    "Timer",
    "Transition",
    "apply",
    "create",
    "meter",
    "next_deadline",
    "spec_of",
    "view",
]
