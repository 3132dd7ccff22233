"""Chooses the part of a tree that `runwatch get` draws, in a bounded number of calls."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from runwatch import Client
from runwatch._frontend import formatting, trees
from runwatch._transport import rpc
from runwatch._transport.threads import drive
from runwatch.shared.enums import STATES
from runwatch.v1.operation_pb2 import Filter, Operation
from runwatch.v1.status_service_pb2 import ListRequest

_MOST_SHOWN = 24
_MOST_CALLS = 40
_PAGE_SIZE = 100
# A branch is as urgent as the first of these that has a state of any work in it.
_URGENT = (("awaiting_approval",), ("failed", "timed_out"), ("starting", "running"), ("queued",))


@dataclass
class Branch:
    operation: Operation
    # These are the children that are shown.
    children: list["Branch"] = field(default_factory=list)
    # This is true if it is known that no other child is kept.
    complete: bool = False


def read(rw: Client, top: Operation) -> Branch:
    return _Reader(rw).read(top)


def _urgency(operation: Operation) -> int:
    present = trees.counts(operation)
    found = (rank for rank, states in enumerate(_URGENT) if any(map(present.get, states)))
    return next(found, len(_URGENT))


def _order(operation: Operation) -> tuple[int, float, str]:
    return _urgency(operation), formatting.epoch(operation.created_at), operation.id


class _Reader:
    def __init__(self, rw: Client) -> None:
        self._caller, self._calls_left = rw._caller, _MOST_CALLS
        # Each entry is a child that may be shown, under its precedence, with its parent's branch.
        self._candidates: list[tuple[tuple[int, ...], Branch, Operation]] = []
        self._serial = count()

    def read(self, top: Operation) -> Branch:
        whole = self._branch(top)
        for _ in range(_MOST_SHOWN):
            if not self._candidates:
                break
            _, parent, child = heapq.heappop(self._candidates)
            parent.children.append(self._branch(child))
            parent.children.sort(key=lambda branch: _order(branch.operation))
        for _, parent, _ in self._candidates:
            parent.complete = False
        return whole

    def _branch(self, operation: Operation) -> Branch:
        """Returns a branch with no children yet, and makes those candidates."""
        branch = Branch(operation)
        if not operation.HasField("tree"):
            return branch
        children, branch.complete = self._page(Filter(parent_id=operation.id))
        below = trees.counts_below(operation)
        for states in () if branch.complete else _URGENT:
            if any(map(below.get, states)):
                numbers = [STATES.number(state, "states") for state in states]
                children |= self._page(Filter(parent_id=operation.id, states=numbers))[0]
        # The kinds of urgency take turns, so that a thousand failures hide nothing that runs.
        places = Counter[int]()
        for child in sorted(children.values(), key=_order):
            urgency = _urgency(child)
            places[urgency] += 1
            precedence = (urgency == len(_URGENT), places[urgency], urgency, next(self._serial))
            heapq.heappush(self._candidates, (precedence, branch, child))
        return branch

    def _page(self, filter: Filter) -> tuple[dict[str, Operation], bool]:
        """Returns one page of the matches by id, and whether that is all of them."""
        if not self._calls_left:
            return {}, False
        self._calls_left -= 1
        request = ListRequest(filter=filter, page_size=_PAGE_SIZE, scope=self._caller.scope())
        page = drive(self._caller.call(rpc.LIST, request))
        return {found.id: found for found in page.operations}, not page.next_page_token
