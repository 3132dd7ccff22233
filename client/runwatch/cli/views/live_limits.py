"""Keeps the limits, the trees' totals and the warnings in a live table current.

Output makes no event, nor does a change to a group, to a tree, to the workers or to what blocks
queued work. So these are read anew.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runwatch import CallError, Client
from runwatch._frontend import shortages, silence
from runwatch._transport.threads import drive
from runwatch.cli.views.live_table import LiveTable
from runwatch.v1.operation_pb2 import Operation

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
            found = rw.list(ids=ids, workspace=workspace, environment=environment)
            _refresh_rows(table, rw, [operation.proto for operation in found])


def _refresh_rows(table: LiveTable, rw: Client, operations: list[Operation]) -> None:
    """The operations are those of one scope."""
    offered = any(map(shortages.is_offered, operations))
    page = drive(shortages.read_workers(rw._caller, operations[0].scope)) if offered else None
    for operation in operations:
        shortage = page and shortages.explain(operation, page)
        # A queue behind busy workers is no cause for a warning.
        missing = shortage.reason if shortage and shortage.cause != "busy" else ""
        table.refresh(operation, missing or silence.warning(operation))
