"""Reads trees' totals until they are done, since a change of those makes no event."""

import time
from collections.abc import Iterator

from runwatch import Client
from runwatch._frontend import trees
from runwatch._transport import retry, rpc
from runwatch._transport.caller import deadline_after
from runwatch._transport.threads import drive
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.status_service_pb2 import GetRequest

# A long poll answers at once when its own tree is done, but not at a failure or for another tree.
_POLL_SECONDS = 1


def poll(rw: Client, ids: list[str], deadline: float) -> Iterator[list[Operation]]:
    """Yields the operations again and again until `deadline`, each until its tree is done.

    Once a server has answered, it outlasts outages.
    """
    tell, in_outage = rw._caller.on_outage or (lambda _: None), False
    operations = [rw.get(id).proto for id in ids]
    while True:
        yield operations
        operations = [one for one in operations if trees.unfinished(trees.counts(one))]
        if not operations or time.monotonic() >= deadline:
            return
        try:
            operations = _read_again(rw, [one.id for one in operations], deadline)
        except retry.TRANSIENT as cause:
            if not in_outage:
                tell(cause)
            in_outage = True
        else:
            if in_outage:
                tell(None)
            in_outage = False


def _read_again(rw: Client, ids: list[str], deadline: float) -> list[Operation]:
    request = GetRequest(id=ids[0], wait_for_tree=True, scope=rw._caller.scope())
    until = min(deadline, deadline_after(_POLL_SECONDS))
    first = drive(rw._caller.long_poll(rpc.GET, request, until)).operation
    others = {other.id: other for other in rw.list(ids=ids[1:])}
    # Work that has been deleted meanwhile is missing from the list, and its Get raises NotFound.
    return [first, *((others.get(id) or rw.get(id)).proto for id in ids[1:])]
