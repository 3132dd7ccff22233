"""The watches that bring news of held operations. Many claims share a few of them."""

import math
import threading
from collections import defaultdict
from contextlib import aclosing, suppress
from dataclasses import replace

from runwatch._errors import CallError, NotFound
from runwatch._transport.following import follow
from runwatch._transport.runtime import Task
from runwatch._work.holding import Holding
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.status_service_pb2 import WatchRequest

# A watch costs the blocking client three threads, and a merged one begins with a snapshot of all
# its operations. So a new claim gets its own, and only past this many are the smallest merged.
_MOST_WATCHES = 16
_MERGED_AT_ONCE = 8
_MOST_IDS = 1000


class _Watch:
    """Of operations in one scope, for as long as one of them is held."""

    def __init__(self, holdings: list[Holding]) -> None:
        self._holdings = holdings
        self._caller = replace(holdings[0].caller, retry_for=math.inf)
        self.task: Task = self._caller.runtime.spawn(self._watch())
        for holding in holdings:
            holding.on_release = self._end_if_unneeded
        self._end_if_unneeded()

    def held(self) -> list[Holding]:
        return [holding for holding in self._holdings if holding.held]

    def _end_if_unneeded(self) -> None:
        if not any(holding.held for holding in self._holdings):
            self.task.cancel()

    async def _watch(self) -> None:
        # A refusal that ends the watch also reaches the heartbeat, which says so.
        with suppress(CallError):
            while holdings := self.held():
                try:
                    await self._follow(holdings)
                except NotFound:
                    # One that ended long ago may have been deleted by the time the watch resumes.
                    if holdings == self.held():
                        raise

    async def _follow(self, holdings: list[Holding]) -> None:
        by_id = defaultdict(list)
        for holding in holdings:
            by_id[holding.as_claimed.id].append(holding)
        request = WatchRequest(filter=Filter(ids=by_id), scope=self._caller.scope())
        async with aclosing(follow(self._caller, request, math.inf, start_over=True)) as responses:
            async for response in responses:
                for event in response.events:
                    for holding in by_id[event.operation.id]:
                        holding.learn(event.operation)


class Lookout:
    def __init__(self) -> None:
        self._watches: list[_Watch] = []
        self._lock = threading.Lock()

    def add(self, holding: Holding) -> None:
        with self._lock:
            self._watches = [watch for watch in self._watches if watch.held()]
            replaced = self._to_merge_with(holding)
            joining = [other for watch in replaced for other in watch.held()]
            self._watches = [watch for watch in self._watches if watch not in replaced]
            self._watches.append(_Watch([holding, *joining]))
        for watch in replaced:
            watch.task.cancel()

    def _to_merge_with(self, holding: Holding) -> list[_Watch]:
        sizes = {
            watch: len(held)
            for watch in self._watches
            if (held := watch.held()) and held[0].as_claimed.scope == holding.as_claimed.scope
        }
        if len(sizes) < _MOST_WATCHES:
            return []
        smallest = sorted(sizes, key=sizes.__getitem__)[:_MERGED_AT_ONCE]
        return smallest if sum(sizes[watch] for watch in smallest) < _MOST_IDS else []
