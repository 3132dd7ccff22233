"""Watching and waiting. Each of these is one Watch, however long it takes."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any

from runwatch._calls import cursors, filters
from runwatch._endings import NotDone, result_of
from runwatch._errors import NotFound
from runwatch._snapshots.operation import Event, Operation
from runwatch._transport.caller import Caller, deadline_after
from runwatch._transport.following import Deadline, follow
from runwatch._values import Seconds, Several, invalid, to_timeout
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.status_service_pb2 import WatchRequest


def watch(
    caller: Caller,
    *,
    ids: Several = None,
    kinds: Several = None,
    states: Several = None,
    names: Several = None,
    group: str | None = None,
    tags: Mapping[str, str] | None = None,
    done: bool | None = None,
    after: str | int | None = None,
    endings_only: bool = False,
    until_done: bool = False,
    timeout: Seconds | None = None,
    on_synced: Callable[[], object] | None = None,
    workspace: str | None = None,
    environment: str | None = None,
) -> AsyncGenerator[Event, None]:
    """Every change to the matching operations, once each and in order.

    It starts with a snapshot, or `after` an event's cursor. `on_synced` is called once, when it
    has caught up with the present. It ends at `timeout`, but not before it has caught up, or with
    `until_done` when nothing that matches is unfinished.
    """
    filter = filters.select(ids, kinds, names, group, tags, states, done)
    request = WatchRequest(
        filter=filter,
        endings_only=endings_only,
        until_done=until_done,
        scope=caller.scope(workspace, environment),
    )
    start = cursors.read(after)
    if start and not start.within_snapshot:
        request.after_revision, request.log_id = start.revision, start.log_id
    elif start and not endings_only:
        raise invalid("after", "is from a watch with endings_only, and suits no other")
    if filter is None:
        return _nothing()
    return _events(caller, request, deadline_after(to_timeout(timeout)), start, on_synced)


async def _events(
    caller: Caller,
    request: WatchRequest,
    deadline: float,
    start: cursors.Cursor | None,
    on_synced: Callable[[], object] | None,
) -> AsyncGenerator[Event, None]:
    with suppress(Deadline):
        async with aclosing(follow(caller, request, deadline)) as responses:
            async for response in responses:
                for event in cursors.events_of(response, request.endings_only, start):
                    yield event
                if response.synced and on_synced:
                    on_synced()
                    on_synced = None


async def wait(
    caller: Caller, id: str, *, timeout: Seconds | None = None, stop_at_approval: bool = False
) -> Operation:
    """Waits for the operation to end, through any outage.

    At `timeout` it gives the operation as it last changed, with `done` false.
    """
    request = WatchRequest(filter=Filter(ids=[id]), until_done=True, scope=caller.scope())
    responses = follow(caller, request, deadline_after(to_timeout(timeout)), start_over=True)
    latest = None
    with suppress(Deadline):
        async with aclosing(responses):
            async for response in responses:
                if response.events:
                    latest = Operation(response.events[-1].operation)
                if latest and latest.done:
                    break
                asks = latest and latest.state == "awaiting_approval"
                if stop_at_approval and asks and response.synced:
                    break
    if latest is None:
        raise NotFound(f"{id} has been deleted", field="id")
    return latest


async def result(caller: Caller, id: str, *, timeout: Seconds | None = None) -> Any:
    """Waits for the result. Raises Failed, Cancelled or TimedOut, or at `timeout`, NotDone."""
    return result_of(await wait(caller, id, timeout=timeout))


def as_completed(
    caller: Caller,
    ids: Several = None,
    *,
    kinds: Several = None,
    names: Several = None,
    group: str | None = None,
    tags: Mapping[str, str] | None = None,
    timeout: Seconds | None = None,
    workspace: str | None = None,
    environment: str | None = None,
) -> AsyncGenerator[Operation, None]:
    """Each matching operation once, in the order of their endings, until none is unfinished.

    At `timeout`, raises NotDone.
    """
    filter = filters.select(ids, kinds, names, group, tags)
    if filter is None:
        return _nothing()
    scope = caller.scope(workspace, environment)
    request = WatchRequest(filter=filter, endings_only=True, until_done=True, scope=scope)
    return _endings(caller, request, deadline_after(to_timeout(timeout)))


async def _endings(
    caller: Caller, request: WatchRequest, deadline: float
) -> AsyncGenerator[Operation, None]:
    responses = follow(caller, request, deadline, start_over=True)
    # Starting over brings the earlier endings again.
    seen: set[tuple[str, str, str]] = set()
    try:
        async with aclosing(responses):
            async for response in responses:
                ended = (event.operation for event in response.events)
                for operation in sorted(ended, key=lambda found: found.ended_revision):
                    key = (operation.scope.workspace, operation.scope.environment, operation.id)
                    if key not in seen:
                        seen.add(key)
                        yield Operation(operation)
    except Deadline:
        raise NotDone(f"the time ran out with work unfinished; {len(seen)} had ended") from None


async def _nothing() -> AsyncGenerator[Any, None]:
    return
    yield
