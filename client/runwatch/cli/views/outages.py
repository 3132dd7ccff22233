"""Tells the user when a watch has lost its server, and when it has one again."""

from dataclasses import replace

from runwatch import CallError, Client, Unreachable
from runwatch.cli.views.output import remark


def reported(rw: Client) -> Client:
    """Returns a client whose watches remark on outages."""
    return rw._with(replace(rw._own_caller, on_outage=_remark_on))


def _remark_on(cause: CallError | None) -> None:
    if cause is None:
        remark("the server answers again")
        return
    problem = cause.message
    if isinstance(cause, Unreachable):
        problem = f"cannot reach the server at {cause.metadata['address']}"
    remark(f"{problem}; still trying, and what is shown may be out of date")
