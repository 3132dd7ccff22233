"""Says why no worker takes queued work. The dashboard's lib/shortage.js does too."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from runwatch._frontend import formatting, workers
from runwatch._frontend.workers import choices, quoted
from runwatch._transport import rpc
from runwatch._transport.caller import Caller
from runwatch.shared.errors import CallError
from runwatch.shared.tags import SCHEDULER_TAG
from runwatch.v1.operation_pb2 import STATE_QUEUED, Operation, Scope
from runwatch.v1.status_service_pb2 import GetRequest
from runwatch.v1.worker_service_pb2 import ListWorkersRequest, ListWorkersResponse, Worker

_PAGE_SIZE = 200


class Shortage(NamedTuple):
    # With "absent" no worker asks for work, and with "unmatched" they ask for other work.
    cause: Literal["absent", "unmatched", "draining", "busy"]
    reason: str


_UNEXPLAINED = Shortage("unmatched", "no worker has asked for it")


def is_offered(operation: Operation) -> bool:
    """Whether any worker that asked for it could claim it now."""
    return (
        operation.state == STATE_QUEUED
        and not (formatting.is_blocked(operation) or operation.reserved_by)
        and SCHEDULER_TAG not in operation.tags
        and (
            operation.blocker.no_worker
            or formatting.epoch(operation.next_attempt_at) <= time.time()
        )
    )


async def read_workers(caller: Caller, scope: Scope) -> ListWorkersResponse:
    request = ListWorkersRequest(page_size=_PAGE_SIZE, scope=scope)
    return await caller.call(rpc.LIST_WORKERS, request)


async def find(caller: Caller, operation: Operation) -> Shortage | None:
    """Asks the server why the work is not taken. A call that fails only costs the details."""
    if not is_offered(operation):
        return None
    caller = replace(caller, retry_for=0)
    with suppress(CallError):
        page = await read_workers(caller, operation.scope)
        if page.next_page_token and not operation.blocker.no_worker:
            # Only a Get answers for the workers beyond the page.
            request = GetRequest(id=operation.id, scope=operation.scope)
            operation = (await caller.call(rpc.GET, request)).operation
        return explain(operation, page)
    return _UNEXPLAINED if operation.blocker.no_worker else None


def explain(operation: Operation, page: ListWorkersResponse) -> Shortage | None:
    """Returns None if a worker may be about to take it, or if it waits for something else."""
    is_whole = not page.next_page_token
    if not is_offered(operation) or not (is_whole or operation.blocker.no_worker):
        return None
    takers = [worker for worker in page.workers if workers.asks_for(worker, operation)]
    if staying := [worker for worker in takers if not worker.draining]:
        return _busy(staying) if is_whole and all(map(workers.is_full, staying)) else None
    if takers:
        return Shortage("draining", f"{_subject(takers)} draining")
    # One that claims by id is waiting for its own work, and offers to take no other.
    offering = (one for one in page.workers if one.HasField("filter") and not one.filter.ids)
    asking = [one for one in offering if not one.draining]
    if asking:
        return Shortage("unmatched", _mismatch(operation, asking, is_whole))
    return Shortage("absent", _absence(page.workers)) if is_whole else _UNEXPLAINED


def _subject(takers: Sequence[Worker]) -> str:
    if len(takers) == 1:
        return f"the worker that takes it, {quoted(takers[0].name)}, is"
    return f"the {len(takers):,} workers that take it are"


def _busy(takers: Sequence[Worker]) -> Shortage:
    places = sum(worker.places for worker in takers)
    return Shortage("busy", f"{_subject(takers)} busy, with {places:,} of {places:,} places in use")


def _absence(present: Sequence[Worker]) -> str:
    if not present:
        return "no worker is here"
    doings = {"are draining" if one.draining else "do only their own work" for one in present}
    return f"no worker is asking for work; those that are here {' or '.join(sorted(doings))}"


def _mismatch(operation: Operation, asking: Sequence[Worker], is_whole: bool) -> str:
    name = operation.name
    if named := [worker for worker in asking if name in worker.filter.names]:
        lacks = sorted((workers.unmet(worker.filter, operation) for worker in named), key=len)
        ways = list(dict.fromkeys(" and ".join(lacking) for lacking in lacks))
        return f"workers take {quoted(name)} only {choices(ways)}"
    names = {offered for worker in asking for offered in worker.filter.names}
    nearest = sorted(names, key=lambda offered: (-_likeness(name, offered), offered))
    others = {workers.takes(worker, quoted) for worker in asking if not worker.filter.names}
    wanted = "such work" if not names else quoted(name) if name else "work without a name"
    who = "those" if is_whole else "some of those"
    offers = choices([*map(quoted, nearest), *sorted(others)])
    return f"no worker has asked for {wanted}; {who} that are here take {offers}"


def _likeness(one: str, other: str) -> float:
    """Returns the share of letters that two names have in common, which a typo hardly changes."""
    shared = Counter(one.lower()) & Counter(other.lower())
    return shared.total() / max(len(one), len(other), 1)
