"""Forgets what is old, in small steps beside live traffic."""

from functools import partial

from runwatch_server.common.supervisor import Loop, repeat
from runwatch_server.common.times import SECOND
from runwatch_server.features import registry
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.write import Write
from runwatch_server.kernel.writes.maintenance import (
    ForgetOperations,
    forget_events,
    forget_requests,
    forget_turns,
)
from runwatch_server.kernel.writes.sessions import forget_workers
from runwatch_server.settings import Settings

# Retention takes most of the writer while it is behind, so it does a little often.
_LONGEST_PAUSE = 5.0


def loops(store: Store, settings: Settings) -> dict[str, Loop]:
    """Returns a loop for each kind of thing, so that a fault in one holds up no other."""
    steps: dict[str, Write[bool]] = {
        "events": forget_events(int(settings.keep_events * SECOND)),
        "requests": forget_requests(),
        "turns": forget_turns(),
        "workers": forget_workers(),
        **registry.retention(settings),
    }
    periods = [settings.keep_events, settings.keep_output]
    if settings.keep_operations is not None:
        steps["operations"] = ForgetOperations(int(settings.keep_operations * SECOND))
        periods.append(settings.keep_operations)
    pause = min(_LONGEST_PAUSE, min(periods) / 2)
    return {
        f"old {kind}": partial(repeat, partial(store.repeat, step), pause)
        for kind, step in steps.items()
    }
