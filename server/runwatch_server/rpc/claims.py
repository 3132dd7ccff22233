"""What Claim and BatchClaim share: their terms, and waiting for work."""

import asyncio
from dataclasses import replace

from runwatch.shared.errors import invalid
from runwatch.v1.operation_pb2 import STATE_QUEUED
from runwatch.v1.worker_service_pb2 import BatchClaimRequest, ClaimRequest, ClaimResponse
from runwatch_server.common.access import ALL
from runwatch_server.common.selection import Selection
from runwatch_server.common.times import SECOND
from runwatch_server.feed.claim_waiters import ClaimWaiters
from runwatch_server.feed.long_poll import Seen, wait_for
from runwatch_server.kernel.records.filters import named_scopes
from runwatch_server.kernel.signals import ANY_QUEUE, queue_channel
from runwatch_server.kernel.writes.claim import ClaimResult, ClaimTerms, look_for_work
from runwatch_server.rpc import turns
from runwatch_server.rpc.call import Call, wait_seconds
from runwatch_server.rpc.handover import Handover
from runwatch_server.rpc.validation import filters, holders

_QUEUED = frozenset({STATE_QUEUED})
_RENEWALS_A_LEASE = 4


class Claims:
    """The claims of one server, as they wait for work."""

    def __init__(self, stretch_seconds: float) -> None:
        self._stretch_seconds = stretch_seconds
        self.handover = Handover()
        self._lines = ClaimWaiters()

    async def claim(
        self, call: Call, request: ClaimRequest | BatchClaimRequest, count: int
    ) -> list[ClaimResponse]:
        terms, wait = await _terms(call, request, count), wait_seconds(request.wait_seconds)
        now, until = asyncio.get_running_loop().time, call.wait_until(wait)
        with turns.following(call, request, until) as turn:
            while True:
                end = min(until, now() + self._stretch_seconds)
                # It looks before it gets in line, so that a repeat finds its claims at once.
                claimed = await look_for_work(call.backend.store, terms, call.size)
                if wait and not claimed.claims:
                    line = terms.selection, call.principal, turn
                    async with self._lines.first_in_line(line, end) as first:
                        while first and not (claimed.claims or turn.is_over or now() >= end):
                            claimed = await self._wait(call, terms, turn, claimed, end)
                if claimed.claims or turn.is_over or now() >= until:
                    return claimed.claims or await turn.answer()

    async def _wait(
        self, call: Call, terms: ClaimTerms, turn: turns.Turn, last: ClaimResult, until: float
    ) -> ClaimResult:
        """Waits until there is work, the claim waits for something else, or `until` has come."""
        feed, now = call.backend.feed, asyncio.get_running_loop().time

        def renewal_at(claimed: ClaimResult) -> float:
            lease = claimed.renew_within
            return (
                until if lease is None else min(until, now() + lease / SECOND / _RENEWALS_A_LEASE)
            )

        look_at = renewal_at(last)

        async def look(is_first: bool = True) -> Seen[ClaimResult]:
            nonlocal look_at
            if turn.is_over:
                return Seen(last, True)
            if not is_first and now() < look_at:
                return Seen(last, False, look_at)
            claimed = await waiter.look()
            look_at = renewal_at(claimed)
            is_news = bool(claimed.claims) or claimed.blocked_at != last.blocked_at
            return Seen(claimed, is_news, look_at)

        with self.handover.waiting(call, terms) as waiter:
            news: list[Selection | str] = [terms.selection, waiter.channel, *turn.channels]
            if last.blocked_at is None:
                scopes = named_scopes(terms.selection)
                news += [ANY_QUEUE] if scopes is None else map(queue_channel, scopes)
                return await wait_for(feed, news, call.guard, until, look)
            gate, rank = last.blocked_at
            with self._lines.at_gate(feed.channels, gate.channel, rank) as is_first:
                news += gate.channels
                return await wait_for(feed, news, call.guard, until, lambda: look(is_first()))


async def _terms(call: Call, request: ClaimRequest | BatchClaimRequest, count: int) -> ClaimTerms:
    principal, asked = call.principal, request.scope
    selection = await filters.select(request.filter, asked, call)
    if selection.states is not None and STATE_QUEUED not in selection.states:
        raise invalid("filter", "leaves out queued work, and only that can be claimed")
    lease = holders.check(request, principal, selection)
    request_id = call.request_id(
        request.request_id,
        ALL if asked.workspace == ALL else principal.workspaces.one(asked.workspace),
        ALL if asked.environment == ALL else principal.environments.one(asked.environment),
        # A repeat may ask for fewer or more, since it gets what the first try took.
        "Claim" if isinstance(request, ClaimRequest) else "BatchClaim",
        request.filter,
        *lease.content,
    )
    selection = replace(selection, states=_QUEUED, arrivals_only=True)
    return ClaimTerms(selection, lease, call.actor, request_id, count)
