"""The reads that more than one service offers."""

from dataclasses import replace

from sqlalchemy import Connection

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import ListRequest, ListResponse
from runwatch_server import lifecycle
from runwatch_server.feed.waiting import Seen, wait_for
from runwatch_server.money import write_points
from runwatch_server.record_pb2 import PageToken, Record
from runwatch_server.rpc.calls import Call
from runwatch_server.rpc.checks import filters, paging
from runwatch_server.selection import FINAL, Key, Selection
from runwatch_server.store import ledger, log, queries


async def get(call: Call, key: Key, wait: float, *, stop_at_approval: bool = False) -> pb.Operation:
    store = call.backend.store
    if not wait:
        return await store.look_up(_read_whole, key, store.now())
    awaited = FINAL | {pb.STATE_AWAITING_APPROVAL} if stop_at_approval else FINAL

    async def look() -> Seen[pb.Operation]:
        operation = await store.look_up(_read_whole, key, store.now())
        return Seen(operation, operation.state in awaited)

    arrivals = replace(Selection.of_operation(key), states=awaited, arrivals_only=True)
    return await wait_for(call.backend.feed, arrivals, call.guard, call.wait_until(wait), look)


async def list_operations(call: Call, request: ListRequest) -> ListResponse:
    selection = filters.select(request.filter, request.scope, call.caller, listing=True)
    size = paging.page_size(request.page_size)
    query = ("List", request.filter, request.scope.workspace, request.scope.environment)
    token = paging.read_token(request.page_token, *query)
    store = call.backend.store

    def read(connection: Connection) -> ListResponse:
        head = log.read_head(connection)
        head.require_log(token.log_id)
        revision = token.revision or head.revision
        page = queries.read_list(connection, selection, token.position or revision + 1, size)
        now = store.now()
        response = ListResponse(
            operations=[lifecycle.view(Record.FromString(item), now) for item in page.items],
            revision=revision,
            log_id=head.log_id,
        )
        if page.position:
            following = PageToken(position=page.position, revision=revision, log_id=head.log_id)
            response.next_page_token = paging.write_token(following, *query)
        return response

    return await store.read(read)


def _read_whole(connection: Connection, key: Key, now: int) -> pb.Operation:
    _, record, input = queries.read_operation(connection, key)
    operation = lifecycle.view(record, now)
    if input:
        operation.input.MergeFromString(input)
    if operation.kind == pb.KIND_GENERATION:
        balance = ledger.read_balance(connection, key.scope)
        if balance.metered:
            operation.generation.credits_remaining = write_points(balance.remaining)
    return operation
