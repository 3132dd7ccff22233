"""Purge: erases finished operations, and then whatever else names them or their account."""

from collections.abc import AsyncIterator
from dataclasses import replace

from runwatch.shared.errors import invalid
from runwatch.shared.states import FINAL, UNFINISHED
from runwatch.v1.worker_service_pb2 import PurgeRequest, PurgeResponse
from runwatch_server.common.access import Permission
from runwatch_server.common.selection import Owner, Scope, Selection
from runwatch_server.features.credits.balances import AccountKey
from runwatch_server.features.output.writes import forget_output
from runwatch_server.features.purge import orphans
from runwatch_server.features.purge.erasure import Erasure, erase_reasons
from runwatch_server.features.purge.pseudonyms import rename_account, rename_labels
from runwatch_server.kernel.records.search import Search
from runwatch_server.kernel.records.tallies import read_tally
from runwatch_server.kernel.store import Store
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, filters
from runwatch_server.sql.scans import LARGEST_WINDOW


class PurgeService:
    @needs(Permission.ADMIN)
    async def Purge(self, request: PurgeRequest, call: Call) -> PurgeResponse:
        filter, store = request.filter, call.backend.store
        scope = call.principal.scope(request.scope)
        selection = await filters.select(filter, request.scope, call)
        in_tree = filter.parent_id or filter.root_id
        if not (filter.ids or filter.group_id or filter.account or in_tree):
            raise invalid("filter", "must name ids, a group_id, an account, a parent or a root")
        states = FINAL | UNFINISHED if selection.states is None else selection.states
        finished = replace(selection, states=states & FINAL)

        response = PurgeResponse()
        limits: dict[str, int] = {"deletable": True}
        if request.HasField("through_revision"):
            limits["ended_by"] = fields.number(request.through_revision, "through_revision")
        async for seqs in _operations(store, finished, **limits):
            response.purged += await _erase(store, scope, seqs)
        # Work that has ended meanwhile is left too, and must not be taken for erased.
        async for seqs in _operations(store, replace(selection, states=states)):
            response.unfinished += len(seqs)
        tally = await store.look_up(read_tally, Owner("", *scope))
        if tally and tally.expired_through:
            endings = replace(finished, arrivals_only=True)
            for found in (
                orphans.in_log(store, endings, scope, tally.expired_through),
                orphans.in_usage(store, endings, scope),
                # The outbox may hold an operation's earlier states without its ending.
                orphans.in_outbox(store, endings if selection.states else selection, scope),
            ):
                async for seqs in found:
                    await _erase(store, scope, seqs)
        while await store.write(forget_output(None)):
            pass
        given = [field.name for field, _ in filter.ListFields()]
        await rename_labels(store, scope, filter.group_id if given == ["group_id"] else "")
        if given == ["account"]:
            account = AccountKey(*scope, filter.account)
            await _erase_reasons(store, account)
            if not response.unfinished:
                response.account_renamed_to = await rename_account(store, account, selection)
        await store.erase_old_pages()
        return response


async def _operations(
    store: Store, selection: Selection, **limits: int
) -> AsyncIterator[list[int]]:
    search = Search(selection, 0, limits=limits)
    while not search.finished:
        yield await store.read(search.advance, LARGEST_WINDOW)


async def _erase(store: Store, scope: Scope, seqs: list[int]) -> int:
    erasure = Erasure(scope, seqs)
    while erasure.seqs:
        erasure = await store.write(erasure)
    return erasure.purged


async def _erase_reasons(store: Store, account: AccountKey) -> None:
    position: int | None = 0
    while position is not None:
        position = await store.write(erase_reasons(account, position))
