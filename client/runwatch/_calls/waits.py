"""The waits for events, endings and images. A watch is one call, unless it is cut."""

import logging
import math
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from google.protobuf import text_format

from runwatch._calls import cursors
from runwatch._models.generation import FailedImage, Image
from runwatch._models.operation import Event, Operation
from runwatch._models.work_errors import NotDone
from runwatch._transport import retry, rpc
from runwatch._transport.caller import Caller, wait_seconds
from runwatch._transport.watch_stream import DeadlineReached, follow
from runwatch.shared.errors import NotAllowed, NotFound
from runwatch.shared.limits import PAGE_SIZE
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.status_service_pb2 import (
    GetGroupRequest,
    GetRequest,
    WaitImagesRequest,
    WatchRequest,
)

logger = logging.getLogger("runwatch")


async def events(
    caller: Caller,
    request: WatchRequest,
    deadline: float,
    start: cursors.Cursor | None,
    on_synced: Callable[[], object] | None,
) -> AsyncGenerator[Event, None]:
    """Yields a watch's events, each with its cursor. A cursor that the server refuses ends it."""
    # A resumed watch may still have the tombstones of a purged group to deliver.
    if request.until_done and not start:
        await _require_group(caller, request, deadline)
    with suppress(DeadlineReached):
        async with aclosing(follow(caller, request, deadline)) as responses:
            async for response in responses:
                for event in cursors.events_of(response, request.endings_only, start):
                    yield event
                if response.synced and on_synced:
                    on_synced()
                    on_synced = None


async def wait(
    caller: Caller,
    id: str,
    deadline: float,
    *,
    stop_at_approval: bool,
    on_change: Callable[[Operation], object] = lambda _: None,
) -> Operation:
    """Returns the operation when it has ended, or as it last changed at `deadline`."""
    request = WatchRequest(filter=Filter(ids=[id]), until_done=True, scope=caller.scope())
    latest = None
    with suppress(DeadlineReached):
        async with aclosing(follow(caller, request, deadline, start_over=True)) as responses:
            async for response in responses:
                if response.events:
                    # A tombstone has no result or failure, so it must not pass for the ending.
                    if any(event.purged for event in response.events):
                        raise NotFound(f"{id} has been purged", field="id")
                    latest = Operation(response.events[-1].operation)
                    on_change(latest)
                if latest and latest.done:
                    break
                asks = latest and latest.state == "awaiting_approval"
                if stop_at_approval and asks and response.synced:
                    break
    if latest is None:
        raise NotFound(f"{id} has been deleted", field="id")
    return latest


async def wait_for_tree(
    caller: Caller, id: str, deadline: float, *, stop_at_approval: bool
) -> Operation:
    """Returns the operation when all of its tree has ended, or as it stands at `deadline`.

    After a server's first answer, only `deadline` ends the wait.
    """
    request = GetRequest(
        id=id, wait_for_tree=True, stop_at_approval=stop_at_approval, scope=caller.scope()
    )
    answer = await _limited(caller, deadline, caller.retry_for).call(rpc.GET, request)
    while True:
        latest = Operation(answer.operation)
        asks = stop_at_approval and latest.state == "awaiting_approval"
        if (latest.tree or latest).done or asks or not wait_seconds(deadline):
            return latest
        try:
            answer = await _limited(caller, deadline).long_poll(rpc.GET, request, deadline)
        except retry.TRANSIENT:
            return latest


async def endings(
    caller: Caller, request: WatchRequest, deadline: float
) -> AsyncGenerator[Operation, None]:
    """Yields each matching operation once as it ends, although a new snapshot repeats some."""
    await _require_group(caller, request, deadline)
    seen: set[tuple[str, str, str]] = set()
    try:
        async with aclosing(follow(caller, request, deadline, start_over=True)) as responses:
            async for response in responses:
                # A tombstone goes to every watch that it might match, so it may be another's.
                ended = (event.operation for event in response.events if not event.purged)
                for operation in sorted(ended, key=lambda found: found.ended_revision):
                    key = (operation.scope.workspace, operation.scope.environment, operation.id)
                    if key not in seen:
                        seen.add(key)
                        yield Operation(operation)
    except DeadlineReached:
        raise NotDone(f"the time ran out with work unfinished; {len(seen)} had ended") from None
    except NotFound:
        # Retention may have deleted an operation between its ending and a new snapshot.
        if not seen or set(request.filter.ids) - {id for _, _, id in seen}:
            raise
    if not seen:
        logger.warning(
            "as_completed has nothing to wait for, because no operation matches (%s); "
            "check that and the workspace, and whether the work has been deleted",
            text_format.MessageToString(request.filter, as_one_line=True) or "no filter",
        )


async def _require_group(caller: Caller, request: WatchRequest, deadline: float) -> None:
    """Raises NotFound for an unknown group, which to a Watch is one with nothing unfinished."""
    group, scope = request.filter.group_id, request.scope
    # GetGroup looks in one scope only.
    if group and "*" not in (scope.workspace, scope.environment):
        asking = GetGroupRequest(group_id=group, scope=scope)
        # A ticket may watch its group, but may not call GetGroup.
        with suppress(NotAllowed):
            await _limited(caller, deadline, caller.retry_for).call(rpc.GET_GROUP, asking)


async def images(
    caller: Caller, request: WaitImagesRequest, deadline: float
) -> AsyncGenerator[Image | FailedImage, None]:
    """Yields each image once. After a server's first answer, only `deadline` ends the wait."""
    seen: set[int] = set()
    request.page_size = PAGE_SIZE
    page = await _limited(caller, deadline, caller.retry_for).call(rpc.WAIT_IMAGES, request)
    while True:
        found: list[Image | FailedImage] = [*map(Image, page.images)]
        found += map(FailedImage, page.failed_images)
        for image in found:
            if image.index not in seen:
                seen.add(image.index)
                yield image
        progress = page.image_progress
        # A page token counts images. After a failover that lost some, they may have come again
        # in another order, and the token would then skip one.
        skipped = bool(request.page_token) and len(seen) < progress.ready + progress.failed
        if not (page.next_page_token or skipped):
            return
        late = NotDone(f"{request.id} still has {progress.pending} images pending")
        if progress.pending and time.monotonic() >= deadline:
            raise late
        request.page_token = "" if skipped else page.next_page_token
        try:
            page = await _limited(caller, deadline).long_poll(rpc.WAIT_IMAGES, request, deadline)
        except retry.TRANSIENT as error:
            raise late from error


def _limited(caller: Caller, deadline: float, longest: float = math.inf) -> Caller:
    return replace(caller, retry_for=min(longest, deadline - time.monotonic()))


async def nothing() -> AsyncGenerator[Any, None]:
    return
    yield
