"""The calls that a ticket may make. Each narrows the request, and hides most of the answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar, cast

from google.protobuf.descriptor import MethodDescriptor

from runwatch.shared.errors import NotAllowed, NotFound
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_QUEUED, Filter
from runwatch_server.common.access import DEFAULT_STREAM
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.common.selection import ACCOUNT_TAG, Selection
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.records import filters
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.tickets.fields import hide
from runwatch_server.rpc.tickets.ticket import Ticket, TicketHolder, expired_ticket
from runwatch_server.rpc.validation import fields
from runwatch_server.sql.session import Session

T = TypeVar("T")
Handler = Callable[[Any, Call], Any]

_OPEN_FILTERS = {"ids", "kinds", "states", "done", "ended_after", "ended_before"}


def for_tickets(method: MethodDescriptor, handler: Handler) -> Handler | None:
    """Returns the handler that a ticket's holder gets, if the call is open to tickets."""
    wrapper = _WRAPPERS.get(method.full_name)
    return None if wrapper is None else partial(wrapper, handler)


async def _read_one(handler: Handler, request: Any, call: Call) -> Any:
    call.principal.key(request.scope, request.id)
    await _require_named(call, [request.id])
    response = await _in_time(call, handler(request, call))
    # During a wait, the id may have been freed and given to another customer's work.
    await _require_named(call, [request.id])
    hide(response, _ticket(call).with_results)
    return response


async def _get(handler: Handler, request: Any, call: Call) -> Any:
    if request.wait_for_tree:
        raise NotAllowed(
            "a ticket may not wait for a tree, which is hidden from it", field="wait_for_tree"
        )
    return await _read_one(handler, request, call)


async def _list(handler: Handler, request: Any, call: Call) -> Any:
    _narrow(request.filter, _ticket(call))
    response = await _in_time(call, handler(request, call))
    hide(response, _ticket(call).with_results)
    return response


async def _watch(handler: Handler, request: Any, call: Call) -> AsyncIterator[RawWatchResponse]:
    ticket, ids = _ticket(call), list(request.filter.ids)
    _narrow(request.filter, ticket)
    async with aclosing(handler(request, call)) as responses:
        await _require_named(call, ids)
        while (response := await _in_time(call, anext(responses, None))) is not None:
            # The response is shared with other watchers, so a new one is made.
            yield RawWatchResponse(
                events=[shown for body in response.events if (shown := _show(body, ticket))],
                revision=response.revision if response.HasField("revision") else None,
                synced=response.synced,
                log_id=response.log_id,
            )


async def _read_output(handler: Handler, request: Any, call: Call) -> AsyncIterator[Any]:
    ticket = _ticket(call)
    call.principal.key(request.scope, request.id)
    if getattr(request, "with_points", False):
        raise NotAllowed("a ticket may not read metrics", field="with_points")
    if getattr(request, "attempt", 0):
        raise NotAllowed(
            "a ticket may not pick an attempt, which is hidden from it", field="attempt"
        )
    asked = {stream or DEFAULT_STREAM for stream in request.streams or ticket.streams}
    if not (asked and asked.issubset(ticket.streams)):
        raise NotAllowed("a ticket may read only the streams that it lists", field="streams")
    request.streams[:] = asked
    await _require_named(call, [request.id])
    async with aclosing(handler(request, call)) as pages:
        page = await _in_time(call, anext(pages))
        # From its first page on, the read is tied to one operation, whatever becomes of the id.
        await _require_named(call, [request.id])
        while page is not None:
            hide(page, with_results=False)
            yield page
            page = await _in_time(call, anext(pages, None))


_WRAPPERS: dict[str, Callable[[Handler, Any, Call], Any]] = {
    "runwatch.v1.StatusService.Get": _get,
    "runwatch.v1.StatusService.WaitImages": _read_one,
    "runwatch.v1.StatusService.List": _list,
    "runwatch.v1.StatusService.Watch": _watch,
    "runwatch.v1.OutputService.ReadOutput": _read_output,
    "runwatch.v1.OutputService.ReadLines": _read_output,
}


def _ticket(call: Call) -> Ticket:
    return cast(TicketHolder, call.principal).ticket


async def _in_time(call: Call, answer: Awaitable[T]) -> T:
    """Waits for a handler's answer, but not past the ticket's expiry."""
    seconds = (_ticket(call).expires_at - call.backend.store.now()) / SECOND
    try:
        async with asyncio.timeout(seconds):
            return await answer
    except TimeoutError:
        raise expired_ticket() from None
    except NotFound:
        # The usual message names the scope, and tells whether the id is a group's.
        raise _missing() from None


def _missing() -> NotFound:
    return NotFound("this ticket names no such operation")


def _narrow(filter: Filter, ticket: Ticket) -> None:
    own = {"group_id": ticket.group_id, "account": ticket.account}
    for field, value in filter.ListFields():
        if field.name not in _OPEN_FILTERS and value != own.get(field.name):
            name = f"filter.{field.name}"
            raise NotAllowed(f"a ticket may not use {name}, which is hidden from it", field=name)
    fields.ids(filter.ids, "filter.ids")
    filter.group_id, filter.account = ticket.group_id, ticket.account
    if ticket.ids:
        named = [id for id in ticket.ids if not filter.ids or id in filter.ids]
        filter.ids[:] = named or ticket.ids
        if not named:
            # An empty list would match everything. No work is both queued and done.
            filter.states[:], filter.done = [STATE_QUEUED], True


async def _require_named(call: Call, ids: Collection[str]) -> None:
    ticket, wanted = _ticket(call), frozenset(ids)
    if ticket.ids or not wanted:
        named = wanted.issubset(ticket.ids)
    else:
        store = call.backend.store
        read = store.look_up if len(wanted) == 1 else store.read
        named = await read(_count_named, ticket, wanted) == len(wanted)
    if not named:
        raise _missing()


def _count_named(session: Session, ticket: Ticket, ids: frozenset[str]) -> int:
    selection = Selection(
        frozenset({ticket.workspace}),
        frozenset({ticket.environment}),
        ids,
        group_id=ticket.group_id,
        tags=frozenset({(ACCOUNT_TAG, ticket.account)} if ticket.account else ()),
    )
    seqs = filters.with_ids(session, selection)
    return len(filters.matching(session, seqs, filters.lifelong(selection)))


def _show(body: bytes, ticket: Ticket) -> bytes | None:
    event = Event.FromString(body)
    # A tombstone has lost its group and its account, so it may be another customer's.
    if event.purged and not ticket.ids:
        return None
    hide(event, ticket.with_results)
    return event.SerializeToString()
