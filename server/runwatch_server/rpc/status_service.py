"""runwatch.v1.StatusService."""

from collections.abc import AsyncIterator
from dataclasses import replace

from sqlalchemy import Connection

from runwatch.v1 import status_service_pb2 as pb
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import KIND_GENERATION, Operation
from runwatch.v1.run_pb2 import Decision
from runwatch_server import lifecycle, limits
from runwatch_server.access import Permission, require_id
from runwatch_server.feed import watching
from runwatch_server.feed.waiting import Seen, wait_for
from runwatch_server.record_pb2 import PageToken, RawWatchResponse
from runwatch_server.rpc import reading
from runwatch_server.rpc.calls import Call, wait_seconds
from runwatch_server.rpc.checks import fields, filters, paging
from runwatch_server.rpc.serving import needs
from runwatch_server.selection import FINAL, UNFINISHED, Selection
from runwatch_server.store import log, queries
from runwatch_server.store.writes.steering import CancelChunk, Steer
from runwatch_server.words import kind_name

_DECISIONS: dict[int, str] = {number: name for name, number in Decision.items() if number}


class StatusService:
    def __init__(self, idle_seconds: float) -> None:
        # A little early, so that a response arrives within the period.
        self._idle_seconds = idle_seconds * 0.8

    @needs(Permission.READ)
    async def Get(self, request: pb.GetRequest, call: Call) -> pb.GetResponse:
        key = call.caller.key(request.scope, request.id)
        wait = wait_seconds(request.wait_seconds)
        operation = await reading.get(call, key, wait, stop_at_approval=request.stop_at_approval)
        return pb.GetResponse(operation=operation)

    @needs(Permission.CANCEL)
    async def Cancel(self, request: pb.CancelRequest, call: Call) -> pb.CancelResponse:
        write = Steer(call.caller.key(request.scope, request.id), _cancel(request, call))
        return pb.CancelResponse(operation=await call.backend.store.write(write))

    @needs(Permission.READ)
    def Watch(self, request: pb.WatchRequest, call: Call) -> AsyncIterator[RawWatchResponse]:
        selection = filters.select(request.filter, request.scope, call.caller)
        selection = replace(selection, endings_only=request.endings_only)
        watch = watching.Watch(
            selection=selection,
            snapshot=None if request.HasField("after_revision") else _snapshot_of(selection),
            after_revision=fields.number(request.after_revision, "after_revision"),
            log_id=request.log_id,
            until_done=request.until_done,
            idle_seconds=self._idle_seconds,
        )
        return watching.stream(watch, call.backend.feed, call.backend.store, call.guard)

    @needs(Permission.READ)
    async def List(self, request: pb.ListRequest, call: Call) -> pb.ListResponse:
        return await reading.list_operations(call, request)

    @needs(Permission.READ)
    async def ListEvents(self, request: pb.ListEventsRequest, call: Call) -> pb.ListEventsResponse:
        key = call.caller.key(request.scope, request.id)
        size, newest_first = paging.page_size(request.page_size), request.newest_first
        query = ("ListEvents", *key, str(newest_first))
        token = paging.read_token(request.page_token, *query)

        def read(connection: Connection) -> pb.ListEventsResponse:
            seq, _, _ = queries.read_operation(connection, key)
            page = log.read_history(connection, seq, token.position, size, newest_first)
            head = log.read_head(connection)
            head.require_log(token.log_id)
            response = pb.ListEventsResponse(
                events=map(Event.FromString, page.items), truncated=seq <= head.floor
            )
            if page.position:
                following = PageToken(position=page.position, log_id=head.log_id)
                response.next_page_token = paging.write_token(following, *query)
            return response

        return await call.backend.store.read(read)

    @needs(Permission.READ)
    async def WaitImages(self, request: pb.WaitImagesRequest, call: Call) -> pb.WaitImagesResponse:
        key = call.caller.key(request.scope, request.id)
        size, query = paging.page_size(request.page_size), ("WaitImages", *key)
        position = paging.read_token(request.page_token, *query).position
        until = call.wait_until(wait_seconds(request.wait_seconds))

        async def look() -> Seen[pb.WaitImagesResponse]:
            operation = await reading.get(call, key, 0)
            page, following = _page_of_images(operation, position, size)
            if following is not None:
                page.next_page_token = paging.write_token(PageToken(position=following), *query)
            return Seen(page, following != position)

        changes = Selection.of_operation(key)
        return await wait_for(call.backend.feed, changes, call.guard, until, look)

    @needs(Permission.READ)
    async def GetGroup(self, request: pb.GetGroupRequest, call: Call) -> pb.GetGroupResponse:
        scope, store = call.caller.scope(request.scope), call.backend.store
        group_id = require_id(request.group_id, "group_id")
        endings = replace(Selection.of_group(scope, group_id), endings_only=True)

        async def look() -> Seen[None]:
            # One probe of an index, however large the group; the count comes once, at the end.
            _, unfinished = await store.read(queries.read_unfinished, endings)
            return Seen(None, not unfinished)

        if wait := wait_seconds(request.wait_seconds):
            await wait_for(call.backend.feed, endings, call.guard, call.wait_until(wait), look)
        group = await store.read(queries.read_group, scope, group_id, store.now())
        return pb.GetGroupResponse(group=group)

    @needs(Permission.CANCEL)
    async def CancelGroup(
        self, request: pb.CancelGroupRequest, call: Call
    ) -> pb.CancelGroupResponse:
        scope, store = call.caller.scope(request.scope), call.backend.store
        group_id = require_id(request.group_id, "group_id")
        members, command = Selection.of_group(scope, group_id), _cancel(request, call)
        head = await store.look_up(log.read_head)
        position: int | None = 0
        while position is not None:
            position = await store.write(CancelChunk(members, position, head.revision, command))
        group = await store.read(queries.read_group, scope, group_id, store.now())
        return pb.CancelGroupResponse(group=group)

    @needs(Permission.APPROVE)
    async def Decide(self, request: pb.DecideRequest, call: Call) -> pb.DecideResponse:
        key = call.caller.key(request.scope, request.id)
        fields.choice(request.decision, _DECISIONS, "decision")
        command = lifecycle.Decide(
            key=fields.label(request.key, "key", required=True),
            decision=request.decision,
            comment=fields.cut(request.comment),
            actor=call.caller.name,
            on_behalf_of=fields.label(request.on_behalf_of, "on_behalf_of"),
        )
        return pb.DecideResponse(operation=await call.backend.store.write(Steer(key, command)))


def _cancel(request: pb.CancelRequest | pb.CancelGroupRequest, call: Call) -> lifecycle.Cancel:
    on_behalf_of = fields.label(request.on_behalf_of, "on_behalf_of")
    return lifecycle.Cancel(fields.cut(request.reason), call.caller.name, on_behalf_of)


def _snapshot_of(selection: Selection) -> Selection:
    """All of history is sent only to those who ask for it."""
    if selection.endings_only:
        states = FINAL if selection.states is None else selection.states & FINAL
        return replace(selection, states=states)
    if selection.ids or selection.group_id or selection.states is not None:
        return selection
    return replace(selection, states=UNFINISHED)


def _page_of_images(
    operation: Operation, position: int, size: int
) -> tuple[pb.WaitImagesResponse, int | None]:
    """Both lists only grow, so a position is how many of each have been returned."""
    if operation.kind != KIND_GENERATION:
        raise fields.invalid("id", f"names a {kind_name(operation.kind)}, which has no images")
    task = operation.generation
    ready, failed = divmod(position, limits.IMAGES + 1)
    images = task.images[ready : ready + size]
    failed_images = task.failed_images[failed : failed + size - len(images)]
    ready, failed = ready + len(images), failed + len(failed_images)
    page = pb.WaitImagesResponse(
        images=images,
        failed_images=failed_images,
        state=operation.state,
        image_progress=task.image_progress,
        settlement=task.settlement,
    )
    complete = operation.done and ready + failed >= task.image_progress.total
    return page, None if complete else ready * (limits.IMAGES + 1) + failed
