"""Sends a waiting claim to the writer right behind a create, so that they share a commit.

It is only a shortcut. A claim that it misses is woken by the create's event.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product

from runwatch.shared.errors import CallError
from runwatch.v1.operation_pb2 import KIND_GENERATION, KIND_JOB, KIND_RUN
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server.common.selection import Scope
from runwatch_server.kernel.records.filters import named_scopes
from runwatch_server.kernel.writes.claim import ClaimNext, ClaimResult, ClaimTerms, look_for_work
from runwatch_server.rpc.call import Call
from runwatch_server.sql.scans import MOST_PREFIXES

_KINDS = {"run": KIND_RUN, "job": KIND_JOB, "generation": KIND_GENERATION}

# A scope, and a name or None for any.
_Place = tuple[Scope, str | None]


class Waiter:
    """A claim that is first in its line."""

    def __init__(self, call: Call, terms: ClaimTerms) -> None:
        # It is signalled, on this server alone, when a look has been begun for the claim.
        self.channel = f"waiter/{id(self)}"
        self._call, self._terms = call, terms
        self._is_asleep = False
        self._begun: asyncio.Future[ClaimResult] | None = None

    async def look(self) -> ClaimResult:
        begun, self._begun, self._is_asleep = self._begun, None, False
        result = await look_for_work(self._call.backend.store, self._terms, self._call.size, begun)
        self._is_asleep = True
        return result

    def begin_look(self, spec: OperationSpec) -> bool:
        kinds, backend = self._terms.selection.kinds, self._call.backend
        if self._is_asleep and (kinds is None or _KINDS[spec.WhichOneof("kind") or "run"] in kinds):
            with suppress(CallError):
                self._call.guard()
                self._begun = backend.store.write(ClaimNext(self._terms), self._call.size)
                self._is_asleep = False
                backend.feed.channels.signal(self.channel)
                return True
        return False

    def leave(self) -> None:
        if self._begun:
            self._begun.cancel()


class Handover:
    def __init__(self) -> None:
        self._waiters: dict[_Place, dict[Waiter, None]] = {}

    @contextmanager
    def waiting(self, call: Call, terms: ClaimTerms) -> Iterator[Waiter]:
        waiter, places = Waiter(call, terms), _places(terms)
        for place in places:
            self._waiters.setdefault(place, {})[waiter] = None
        try:
            yield waiter
        finally:
            waiter.leave()
            for place in places:
                del self._waiters[place][waiter]
                if not self._waiters[place]:
                    del self._waiters[place]

    def offer(self, scope: Scope, spec: OperationSpec) -> None:
        """Follows the submitting of a create, before anything is awaited."""
        for place in ((scope, spec.name), (scope, None)):
            if any(waiter.begin_look(spec) for waiter in self._waiters.get(place, ())):
                return


def _places(terms: ClaimTerms) -> list[_Place]:
    """A claim that asks for more than kinds and names would mostly be sent in vain."""
    wanted = terms.selection
    narrowed = wanted.ids or wanted.group_id or wanted.tags or wanted.parent_id or wanted.root_id
    if narrowed or len(wanted.names or ()) > MOST_PREFIXES:
        return []
    return list(product(named_scopes(wanted) or (), wanted.names or [None]))
