"""runwatch.v1.StatusService."""

from collections.abc import AsyncIterator
from dataclasses import replace

from runwatch.shared.errors import invalid
from runwatch.shared.states import FINAL, UNFINISHED
from runwatch.v1 import status_service_pb2 as pb
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import KIND_GENERATION, Operation
from runwatch.v1.run_pb2 import Decision
from runwatch_server import lifecycle
from runwatch_server.common import bounds
from runwatch_server.common.access import Permission
from runwatch_server.common.formatting import kind_name
from runwatch_server.common.record_pb2 import PageToken, RawWatchResponse
from runwatch_server.common.selection import Key, Selection
from runwatch_server.common.times import Now
from runwatch_server.feed.long_poll import Seen, wait_for
from runwatch_server.feed.watch import Watch, stream_events
from runwatch_server.kernel.log import event_log
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.writes.control import ApplyCommand
from runwatch_server.rpc import reads
from runwatch_server.rpc.call import Call, wait_seconds
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, filters, paging, specs
from runwatch_server.sql.session import Session


class StatusService:
    DESCRIPTOR = pb.DESCRIPTOR

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds

    @needs(Permission.READ)
    async def Get(self, request: pb.GetRequest, call: Call) -> pb.GetResponse:
        key = call.principal.key(request.scope, request.id)
        wait = wait_seconds(request.wait_seconds)
        operation = await reads.get(
            call, key, wait, stop_at_approval=request.stop_at_approval, tree=request.wait_for_tree
        )
        return pb.GetResponse(operation=operation)

    @needs(Permission.READ)
    async def BatchGet(self, request: pb.BatchGetRequest, call: Call) -> pb.BatchGetResponse:
        scope, store = call.principal.scope(request.scope), call.backend.store
        ids = list(dict.fromkeys(fields.ids(request.ids, "ids")))
        return await store.read(reads.read_batch, store, scope, ids, store.clock.read())

    @needs(Permission.CANCEL)
    async def Cancel(self, request: pb.CancelRequest, call: Call) -> pb.CancelResponse:
        key = call.principal.key(request.scope, request.id)
        command = specs.check_cancel(request, call.actor)
        content = "Cancel", key.id, command.reason, command.actor.on_behalf_of
        write = ApplyCommand(
            key, command, call.request_id(request.request_id, *key.scope, *content)
        )
        operation, changed = await call.backend.store.write(write)
        return pb.CancelResponse(operation=operation, changed=changed)

    @needs(Permission.READ)
    def Watch(self, request: pb.WatchRequest, call: Call) -> AsyncIterator[RawWatchResponse]:
        selection = filters.check(request.filter, request.scope, call.principal)
        selection = replace(selection, endings_only=request.endings_only)
        watch = Watch(
            selection=selection,
            snapshot=None if request.HasField("after_revision") else _snapshot_of(selection),
            after_revision=fields.number(request.after_revision, "after_revision"),
            log_id=request.log_id,
            until_done=request.until_done,
            idle_seconds=self._idle_seconds,
        )
        return stream_events(watch, call.backend.feed, call.backend.store, call.guard)

    @needs(Permission.READ)
    async def List(self, request: pb.ListRequest, call: Call) -> pb.ListResponse:
        return await reads.list_operations(call, request)

    @needs(Permission.READ)
    async def ListEvents(self, request: pb.ListEventsRequest, call: Call) -> pb.ListEventsResponse:
        key = call.principal.key(request.scope, request.id)
        size, newest_first = paging.page_size(request.page_size), request.newest_first
        query = ("ListEvents", *key, str(newest_first))
        token = paging.read_token(request.page_token, *query)

        def read(session: Session) -> pb.ListEventsResponse:
            seq = queries.read_seq(session, key)
            bodies, position = event_log.read_history(
                session, seq, token.position, size, newest_first
            )
            head = session.read_head()
            head.require_log(token.log_id)
            response = pb.ListEventsResponse(
                events=map(Event.FromString, bodies), truncated=seq <= head.floor
            )
            if position:
                following = PageToken(position=position, log_id=head.log_id)
                response.next_page_token = paging.write_token(following, *query)
            return response

        return await call.backend.store.read(read)

    @needs(Permission.READ)
    async def WaitImages(self, request: pb.WaitImagesRequest, call: Call) -> pb.WaitImagesResponse:
        key = call.principal.key(request.scope, request.id)
        size, query = paging.page_size(request.page_size), ("WaitImages", *key)
        position = paging.read_token(request.page_token, *query).position
        until = call.wait_until(wait_seconds(request.wait_seconds))

        async def look() -> Seen[pb.WaitImagesResponse]:
            store = call.backend.store
            operation = await store.look_up(_read_task, key, store.clock.read())
            page, following = _page_of_images(operation, position, size)
            if following is not None:
                page.next_page_token = paging.write_token(PageToken(position=following), *query)
            return Seen(page, following != position)

        changes = Selection.of_operation(key)
        return await wait_for(call.backend.feed, [changes], call.guard, until, look)

    @needs(Permission.APPROVE)
    async def Decide(self, request: pb.DecideRequest, call: Call) -> pb.DecideResponse:
        key = call.principal.key(request.scope, request.id)
        fields.choice(request.decision, Decision, "decision")
        command = lifecycle.Decide(
            key=fields.label(request.key, "key", required=True),
            decision=request.decision,
            comment=fields.cut(request.comment),
            actor=specs.with_person(call.actor, request.on_behalf_of),
        )
        answer = command.key, str(command.decision), command.comment, command.actor.on_behalf_of
        request_id = call.request_id(request.request_id, *key.scope, "Decide", key.id, *answer)
        operation, changed = await call.backend.store.write(ApplyCommand(key, command, request_id))
        return pb.DecideResponse(operation=operation, changed=changed)


def _snapshot_of(selection: Selection) -> Selection:
    """Selects a watch's snapshot, which has finished work only if the filter asks for it."""
    if selection.endings_only:
        states = FINAL if selection.states is None else selection.states & FINAL
        return replace(selection, states=states)
    named = selection.ids or selection.group_id or selection.parent_id or selection.root_id
    if named or selection.states is not None:
        return selection
    return replace(selection, states=UNFINISHED)


def _read_task(session: Session, key: Key, now: Now) -> Operation:
    if (record := queries.find_record(session, key)) is None:
        raise queries.not_found(session, key)
    return lifecycle.view(record, *now)


def _page_of_images(
    operation: Operation, position: int, size: int
) -> tuple[pb.WaitImagesResponse, int | None]:
    """Returns a page and the next position, which counts the ready and failed images sent."""
    if operation.kind != KIND_GENERATION:
        raise invalid("id", f"names a {kind_name(operation.kind)}, which has no images")
    task = operation.generation
    ready, failed = divmod(position, bounds.IMAGES + 1)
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
    return page, None if complete else ready * (bounds.IMAGES + 1) + failed
