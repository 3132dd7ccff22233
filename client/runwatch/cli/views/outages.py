"""Tells the user when a watch has lost its server, and when it has one again."""

from collections.abc import Callable
from dataclasses import replace

from runwatch import CallError, Client, Unreachable
from runwatch.cli.views.output import remark


def reported(rw: Client, before: Callable[[], object] = lambda: None) -> Client:
    """Returns a client whose watches remark on outages, each time after a call of `before`."""

    def on_outage(cause: CallError | None) -> None:
        before()
        _remark_on(cause)

    return rw._with(replace(rw._own_caller, on_outage=on_outage))


def _remark_on(cause: CallError | None) -> None:
    if cause is None:
        remark("the server answers again")
        return
    problem = cause.message
    if isinstance(cause, Unreachable):
        problem = f"cannot reach the server at {cause.metadata['address']}"
    remark(f"{problem}; still trying, and what is shown may be out of date")
