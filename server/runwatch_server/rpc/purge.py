"""Purge: erases finished operations, and then whatever else names them or their account."""

import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial

from runwatch._errors import invalid
from runwatch._states import FINAL, UNFINISHED
from runwatch.v1.worker_service_pb2 import PurgeRequest, PurgeResponse
from runwatch_server.common.selection import AccountKey, Scope, Selection, TallyKey
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.validation import filters
from runwatch_server.store.parts.balances import read_balance
from runwatch_server.store.parts.tallies import read_tally
from runwatch_server.store.reads import remains
from runwatch_server.store.reads.lanes import WIDEST
from runwatch_server.store.reads.search import Search
from runwatch_server.store.store import Store
from runwatch_server.store.writes.output import ForgetOutput
from runwatch_server.store.writes.purge import (
    STEP,
    EraseOperations,
    EraseReasons,
    Erasure,
    RenameBalance,
    RenameUsage,
)

_Finder = Callable[..., tuple[list[int], int | None]]


async def purge(request: PurgeRequest, call: Call) -> PurgeResponse:
    filter, store = request.filter, call.backend.store
    scope = call.principal.scope(request.scope)
    selection = filters.select(filter, request.scope, call.principal)
    if not (filter.ids or filter.group_id or filter.account):
        raise invalid("filter", "must name ids, a group_id or an account")
    states = FINAL | UNFINISHED if selection.states is None else selection.states
    finished = replace(selection, states=states & FINAL)

    response = PurgeResponse()
    async for seqs in _operations(store, finished):
        response.purged += await _erase(store, seqs)
    async for seqs in _operations(store, replace(selection, states=states & UNFINISHED)):
        response.unfinished += len(seqs)
    tally = await store.look_up(read_tally, TallyKey("", *scope))
    if tally and tally.expired_through:
        in_log = partial(remains.in_log, last=tally.expired_through)
        endings = replace(finished, arrivals_only=True)
        # The outbox may hold an operation's earlier states without its ending.
        for find, wanted in (
            (in_log, endings),
            (remains.in_usage, endings),
            (remains.in_outbox, endings if selection.states else selection),
        ):
            async for seqs in _remains(store, find, wanted, scope):
                await _erase(store, seqs)
    while await store.write(ForgetOutput(None)):
        pass
    if [field.name for field, _ in filter.ListFields()] == ["account"]:
        account = AccountKey(*scope, filter.account)
        await _erase_reasons(store, account)
        if not response.unfinished:
            response.account_renamed_to = await _rename(store, account, selection)
    await store.erase_old_pages()
    return response


async def _operations(store: Store, selection: Selection) -> AsyncIterator[list[int]]:
    search = Search(selection, 0)
    while not search.finished:
        yield await store.read(search.advance, WIDEST)


async def _remains(
    store: Store, find: _Finder, selection: Selection, scope: Scope
) -> AsyncIterator[list[int]]:
    position: int | None = 0
    while position is not None:
        seqs, position = await store.read(find, selection, scope, position)
        yield seqs


async def _erase(store: Store, seqs: list[int]) -> int:
    erasure = Erasure(seqs)
    while erasure.seqs:
        erasure = await store.write(EraseOperations(erasure))
    return erasure.purged


async def _erase_reasons(store: Store, account: AccountKey) -> None:
    position: int | None = 0
    while position is not None:
        position = await store.write(EraseReasons(account, position))


async def _rename(store: Store, account: AccountKey, selection: Selection) -> str:
    """Returns the account's new name, or nothing if it keeps its own or nothing bears it."""
    balance = await store.look_up(read_balance, account)
    if balance.remaining:
        return ""
    # The balance's id is random, and gives a purge that is run again the same name.
    pseudonym, named = f"purged:{balance.id or secrets.randbits(63):016x}", bool(balance.entries)
    async for seqs in _remains(store, remains.in_usage, selection, Scope(*account[:2])):
        for first in range(0, len(seqs), 5 * STEP):
            await store.write(RenameUsage(seqs[first : first + 5 * STEP], pseudonym))
            named = True
    return pseudonym if named and await store.write(RenameBalance(account, pseudonym)) else ""
