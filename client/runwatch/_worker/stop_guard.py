"""Ends a wait for a descendant as soon as the work in which the code runs is stopped."""

import copy
import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeVar

from runwatch._calls import pages
from runwatch._models.operation import Event, Operation
from runwatch._transport import rpc
from runwatch._transport.caller import Caller
from runwatch._transport.forks import ActiveCall
from runwatch._worker import places
from runwatch._worker.claim_state import ClaimState
from runwatch.shared.errors import CallError, ClaimLost, InvalidField, NotAllowed, NotFound
from runwatch.shared.limits import PAGE_SIZE
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import ListRequest
from runwatch.v1.worker_service_pb2 import ClaimRequest

T = TypeVar("T")

_BUDGET_CODES = ("budget_reached", "group_budget_reached")

# These are the claims in whose blocks or functions the code is running, the innermost first.
enclosing: ContextVar[tuple[ClaimState, ...]] = ContextVar("enclosing", default=())


def enter(claim: ClaimState) -> tuple[ClaimState, ...]:
    """Makes a claim the innermost. Returns the value that `enclosing` is to get back afterwards."""
    outer = enclosing.get()
    # A task can outlive the block that started it, and must not collect the claims of old blocks.
    enclosing.set((claim, *(other for other in outer if not other.left_by_code)))
    return outer


class StopGuard:
    """Guards one wait for the work that a filter selects. The wait makes its calls with `caller`.

    A stop interrupts the wait's call. Only then does the guard ask whether any of that work is
    below the stopped one. If so it raises Stopped, and otherwise the call is made again.
    """

    def __init__(
        self,
        caller: Caller,
        filter: pb.Filter,
        scope: pb.Scope | None = None,
        *,
        deadline: float = math.inf,
    ) -> None:
        scope = scope or caller.scope()
        # A stopped claim leaves this list once the wait is known to be for other work.
        self._claims = [claim for claim in enclosing.get() if _admits(scope, claim)]
        self._filter, self._plain, self._deadline = filter, caller, deadline
        # The wait is known to be for descendants of these.
        self._ancestors: set[ClaimState] = set()
        # The claims' own operations have been read as of this revision.
        self._read_through = 0

    @property
    def caller(self) -> Caller:
        return replace(self._plain, guard=self) if self._claims else self._plain

    async def during(self, wait: Awaitable[T], *, yields: bool = False) -> T:
        """Awaits the wait itself, in which work may give up its place to its descendants."""
        runtime, test = self._plain.runtime, self._is_for_descendant
        async with places.waiting(self._claims, runtime, test, self._deadline, yields=yields):
            return await wait

    async def _is_for_descendant(self, claim: ClaimState) -> bool:
        caller = replace(claim.caller, retry_for=0)
        with suppress(NotAllowed, NotFound, InvalidField):
            if claim in self._ancestors or await _selects_descendant(caller, self._filter, claim):
                self._ancestors.add(claim)
        return claim in self._ancestors

    def attach(self, active: ActiveCall) -> None:
        notifiers = [claim.changes for claim in self._claims]

        def wake() -> None:
            for notifier in notifiers:
                notifier.wakers.add(wake)
            if active.ended:
                detach()
            elif any(claim.is_stopped for claim in self._claims):
                active.cut()

        def detach() -> None:
            for notifier in notifiers:
                notifier.wakers.discard(wake)

        active.on_end = detach
        wake()

    async def check(self) -> None:
        # The wait itself repeats a call that fails, and checks again before that.
        await self._check(replace(self._plain, retry_for=0))

    async def check_after(self, awaited: Operation | Event) -> None:
        """Raises Stopped before the wait hands out work which that very stop has ended."""
        if not self._claims:
            return
        operation = (awaited.operation if isinstance(awaited, Event) else awaited)._message
        stopped_from_above = operation.cancel_requested or operation.failure.code in _BUDGET_CODES
        in_tree = any(operation.root_id == claim.root_id for claim in self._claims)
        if stopped_from_above and in_tree and operation.revision > self._read_through:
            await self.catch_up()
        else:
            await self._check_if_possible()

    async def catch_up(self) -> None:
        """Checks with fresh news, since a descendant's ending can overtake a claim's notice."""
        for claim in self._claims:
            if claim.held and not claim.stop_reason:
                with suppress(CallError):
                    await self._refresh(claim)
        await self._check_if_possible()

    def each(
        self, items: AsyncGenerator[T, None], shows_stop: Callable[[T], object] = lambda _: False
    ) -> AsyncGenerator[T, None]:
        """Checks before each item. `shows_stop` is for items that are no operation or event."""
        return self._each(items, shows_stop) if self._claims else items

    async def _each(
        self, items: AsyncGenerator[T, None], shows_stop: Callable[[T], object]
    ) -> AsyncGenerator[T, None]:
        async with aclosing(items := self._awaited(items)):
            async for item in items:
                if isinstance(item, Operation | Event):
                    await self.check_after(item)
                elif shows_stop(item):
                    await self.catch_up()
                yield item

    async def to_the_end(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Checks after the last item, for a wait that does not show how the work has ended."""
        async with aclosing(items := self._awaited(items) if self._claims else items):
            async for item in items:
                yield item
        await self.catch_up()

    async def _awaited(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        async with aclosing(items):
            # The end comes as a value, since a wait that raises takes no place.
            while (item := await self.during(anext(items, None), yields=True)) is not None:
                yield item

    async def _refresh(self, claim: ClaimState) -> None:
        caller = self._plain
        self._read_through = await _read(caller, claim)
        same_service = caller.connection.target == claim.caller.connection.target
        if claim.stop_reason or not (claim.token and same_service):
            return
        # A cancel or a budget goes through a tree in steps. Any write, such as this renewal of the
        # lease, brings on what is due for its operation.
        holder = replace(caller, credentials=claim.caller.credentials)
        try:
            renewed = await holder.call(rpc.CLAIM, ClaimRequest(claim_token=claim.token))
        except ClaimLost:
            await _read(caller, claim)
        else:
            claim.stop_if_shown_by(renewed.operation)

    async def _check_if_possible(self) -> None:
        """Checks when the wait has its answer, which an outage must not take away."""
        with suppress(CallError):
            await self._check(self._plain)

    async def _check(self, caller: Caller) -> None:
        for claim in [claim for claim in self._claims if claim.is_stopped]:
            # A ticket may not list, and the wait may be for another service's work.
            with suppress(NotAllowed, NotFound):
                if await _selects_descendant(caller, self._filter, claim):
                    claim.raise_if_stopped()
            self._claims = [other for other in self._claims if other is not claim]


def _admits(scope: pb.Scope, claim: ClaimState) -> bool:
    own = claim.as_claimed.scope
    parts = (scope.workspace, own.workspace), (scope.environment, own.environment)
    # A pending claim does not know its token's default scope yet.
    return all(wanted in ("", "*", part) or not part for wanted, part in parts)


async def _read(caller: Caller, claim: ClaimState) -> int:
    """Stops the claim if its operation says so. Returns the revision as of which that was read."""
    own = claim.as_claimed
    page = await caller.call(rpc.LIST, ListRequest(filter=pb.Filter(ids=[own.id]), scope=own.scope))
    for operation in page.operations:
        claim.stop_if_shown_by(operation)
    return page.revision


async def _selects_descendant(caller: Caller, filter: pb.Filter, claim: ClaimState) -> bool:
    """Whether the filter selects work below the claim's, in whatever state."""
    own, root = claim.as_claimed, claim.root_id

    async def parents_of(selection: pb.Filter) -> set[str]:
        request = ListRequest(filter=selection, scope=own.scope)
        found = pages.responses(caller, rpc.LIST, request, lambda page: page.operations, PAGE_SIZE)
        return {one.parent_id async for page in found for one in page.operations} - {""}

    if filter.roots_only or filter.root_id not in ("", root):
        return False
    if filter.root_id == own.id and not filter.ids:
        return True
    if filter.parent_id:
        level = {filter.parent_id}
    else:
        in_tree = copy.deepcopy(filter)
        in_tree.ClearField("states")
        in_tree.ClearField("done")
        in_tree.root_id = root
        level = await parents_of(in_tree)
    while level and own.id not in level:
        level = await parents_of(pb.Filter(ids=level))
    return bool(level)
