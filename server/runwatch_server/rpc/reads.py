"""The reads that more than one service offers."""

from dataclasses import replace

from runwatch.shared.states import FINAL
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import (
    LIST_ORDER_ENDED,
    BatchGetResponse,
    ListOrder,
    ListRequest,
    ListResponse,
)
from runwatch_server.common.record_pb2 import PageToken, Record
from runwatch_server.common.selection import Key, Owner, Scope, Selection
from runwatch_server.common.times import Now
from runwatch_server.feed.long_poll import Seen, wait_for
from runwatch_server.kernel.records import queries, supply
from runwatch_server.kernel.records.endings import EndingSearch
from runwatch_server.kernel.records.search import PageOfOperations, Search
from runwatch_server.kernel.signals import owner_channel
from runwatch_server.kernel.store import Store
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.validation import fields, filters, paging
from runwatch_server.sql.session import Session


async def get(
    call: Call, key: Key, wait: float, *, stop_at_approval: bool = False, tree: bool = False
) -> pb.Operation:
    store = call.backend.store
    if not wait:
        return await store.look_up(_read_whole, store, key, store.clock.read())
    awaited = FINAL | {pb.STATE_AWAITING_APPROVAL} if stop_at_approval else FINAL

    async def look() -> Seen[pb.Operation]:
        operation = await store.look_up(_read_whole, store, key, store.clock.read())
        busy_below = tree and operation.done and operation.tree.total and not operation.tree.done
        return Seen(operation, operation.state in awaited and not busy_below)

    arrivals = replace(Selection.of_operation(key), states=awaited, arrivals_only=True)
    news: list[Selection | str] = [arrivals]
    if tree:
        seq = await store.look_up(queries.read_seq, key)
        news.append(owner_channel(Owner.of_tree(seq, key.scope)))
    return await wait_for(call.backend.feed, news, call.guard, call.wait_until(wait), look)


async def list_operations(call: Call, request: ListRequest) -> ListResponse:
    selection = await filters.select(request.filter, request.scope, call, listing=True)
    size = paging.page_size(request.page_size)
    if request.order:
        fields.choice(request.order, ListOrder, "order")
    by_ending = request.order == LIST_ORDER_ENDED
    method = "List by ending" if by_ending else "List"
    query = (method, request.filter, request.scope.workspace, request.scope.environment)
    token = paging.read_token(request.page_token, *query)
    store = call.backend.store
    head = await store.look_up(Session.read_head)
    head.require_log(token.log_id, token.revision)
    revision = token.revision or head.revision
    search: Search | EndingSearch
    if by_ending:
        after = (token.ended_at, token.position) if token.position else None
        search = EndingSearch(selection, revision, after)
    else:
        search = Search(selection, token.position or revision + 1, descending=True)
    page = PageOfOperations(search, size, store.clock.read, store.view)
    await store.read_in_slices(page)
    response = ListResponse(operations=page.operations, revision=revision, log_id=head.log_id)
    if page.position:
        following = PageToken(position=page.position, revision=revision, log_id=head.log_id)
        if isinstance(search, EndingSearch):
            following.ended_at = search.ended_at(page.position)
        response.next_page_token = paging.write_token(following, *query)
    return response


def read_batch(
    session: Session, store: Store, scope: Scope, ids: list[str], now: Now
) -> BatchGetResponse:
    found, unread = queries.read_operations(session, scope, ids)
    known = {*unread, *(record.operation.id for record, _ in found)}
    missing = [id for id in ids if id not in known]
    operations = _with_details(session, store, found, now)
    return BatchGetResponse(operations=operations, missing_ids=missing, unread_ids=unread)


def _read_whole(session: Session, store: Store, key: Key, now: Now) -> pb.Operation:
    found = queries.read_operation(session, key)
    if queries.needs_snapshot(found[0]):
        session.begin_snapshot()
        found = queries.read_operation(session, key)
    return _with_details(session, store, [found], now)[0]


def _with_details(
    session: Session, store: Store, found: list[tuple[Record, bytes | None]], now: Now
) -> list[pb.Operation]:
    operations = store.view(session, [record for record, _ in found], now)
    for operation, (_, input) in zip(operations, found, strict=True):
        if input:
            operation.input.MergeFromString(input)
    supply.note_missing_workers(session, [record for record, _ in found], operations, now)
    for part in (store.parts.gatekeeper, *store.parts.others):
        part.add_details(session, operations)
    return operations
