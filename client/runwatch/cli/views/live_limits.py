"""Keeps the limits and the trees' totals in a live table current.

A change to a group, to a tree or to what blocks queued work makes no event, so these are read anew.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runwatch import CallError, Client
from runwatch.cli.views.live_table import LiveTable

_PERIOD = 2.0


@contextmanager
def refreshed(table: LiveTable, rw: Client, group: str | None) -> Iterator[None]:
    """Refreshes the table's blockers and trees, and the limits of `group`, until the block ends."""
    stopped, rw = threading.Event(), rw.with_options(retry_for=0)

    def run() -> None:
        while not stopped.wait(_PERIOD):
            _refresh(table, rw, group)

    _refresh(table, rw, group)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
    # The last frame stays on the screen, and must not show slots in use by work that has ended.
    _refresh(table, rw, group)


def _refresh(table: LiveTable, rw: Client, group: str | None) -> None:
    # The watch reports outages. A group may also not exist yet, or be asked for in many scopes.
    if group:
        with suppress(CallError):
            table.show_limits(rw.group(group).proto)
    by_scope = defaultdict(list)
    for operation in table.on_screen():
        # Any unfinished work may have had its first child since its last event.
        if not operation.done or operation.HasField("tree"):
            by_scope[operation.scope.workspace, operation.scope.environment].append(operation.id)
    with suppress(CallError):
        for (workspace, environment), ids in by_scope.items():
            for found in rw.list(ids=ids, workspace=workspace, environment=environment):
                table.refresh(found.proto)
