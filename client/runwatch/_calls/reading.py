"""Reading operations, their histories, their images and their groups.

What gives an iterator builds its request first, so that a bad argument is refused at the call.
"""

import math
import operator
import time
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from datetime import datetime

from runwatch._calls import filters
from runwatch._endings import NotDone
from runwatch._snapshots.generation import FailedImage, Image
from runwatch._snapshots.operation import Event, Group, Operation
from runwatch._transport import failures
from runwatch._transport.caller import Caller, deadline_after, wait_seconds
from runwatch._values import Seconds, Several, invalid, to_timeout
from runwatch.v1 import status_service_pb2 as pb

_PAGE_SIZE = 500


async def get(caller: Caller, id: str) -> Operation:
    """The operation as it is now, with its input."""
    response = await caller.call("Get", pb.GetRequest(id=id, scope=caller.scope()))
    return Operation(response.operation)


def list(
    caller: Caller,
    *,
    ids: Several = None,
    kinds: Several = None,
    states: Several = None,
    names: Several = None,
    group: str | None = None,
    tags: Mapping[str, str] | None = None,
    done: bool | None = None,
    ended_after: datetime | None = None,
    ended_before: datetime | None = None,
    limit: int | None = None,
    workspace: str | None = None,
    environment: str | None = None,
) -> AsyncGenerator[Operation, None]:
    """The matching operations, the latest created first. Pages are fetched as needed."""
    if limit is not None and operator.index(limit) < 0:
        raise invalid("limit", f"is {limit}; it must not be negative")
    filter = filters.select(ids, kinds, names, group, tags, states, done, ended_after, ended_before)
    request = pb.ListRequest(filter=filter, scope=caller.scope(workspace, environment))
    return _listed(caller, request, 0 if filter is None else limit)


async def _listed(
    caller: Caller, request: pb.ListRequest, limit: int | None
) -> AsyncGenerator[Operation, None]:
    while limit != 0:
        request.page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
        page = await caller.call("List", request)
        for operation in page.operations:
            yield Operation(operation)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
        if limit:
            limit -= len(page.operations)


def events(caller: Caller, id: str, *, newest_first: bool = False) -> AsyncGenerator[Event, None]:
    """One operation's history, as far back as the server keeps events."""
    request = pb.ListEventsRequest(id=id, newest_first=newest_first, scope=caller.scope())
    return _history(caller, request)


async def _history(caller: Caller, request: pb.ListEventsRequest) -> AsyncGenerator[Event, None]:
    while True:
        page = await caller.call("ListEvents", request)
        for event in page.events:
            yield Event(event)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def images(
    caller: Caller, id: str, *, timeout: Seconds | None = None
) -> AsyncGenerator[Image | FailedImage, None]:
    """A generation task's images, as each is ready or fails. At `timeout`, raises NotDone."""
    request = pb.WaitImagesRequest(id=id, scope=caller.scope())
    return _images(caller, request, deadline_after(to_timeout(timeout)))


async def _images(
    caller: Caller, request: pb.WaitImagesRequest, deadline: float
) -> AsyncGenerator[Image | FailedImage, None]:
    # As with a watch: once a server has answered, only the deadline ends the wait.
    page = await _limited(caller, deadline, caller.retry_for).call("WaitImages", request)
    while True:
        for image in page.images:
            yield Image(image)
        for failed in page.failed_images:
            yield FailedImage(failed)
        if not page.next_page_token:
            return
        late = NotDone(f"{request.id} still has {page.image_progress.pending} images pending")
        if page.image_progress.pending and time.monotonic() >= deadline:
            raise late
        request.page_token = page.next_page_token
        try:
            page = await _limited(caller, deadline).call_waiting("WaitImages", request, deadline)
        except failures.TRANSIENT as error:
            raise late from error


def _limited(caller: Caller, deadline: float, longest: float = math.inf) -> Caller:
    return replace(caller, retry_for=min(longest, deadline - time.monotonic()))


async def group(caller: Caller, group: str, *, wait: Seconds | None = 0) -> Group:
    """Counts a group's operations and adds up their cost.

    It first waits up to `wait` for all of them to end; None sets no limit.
    """
    deadline = deadline_after(to_timeout(wait, "wait"))
    request = pb.GetGroupRequest(group_id=group, scope=caller.scope())
    while True:
        found = (await caller.call_waiting("GetGroup", request, deadline)).group
        if found.done or not wait_seconds(deadline):
            return Group(found)
