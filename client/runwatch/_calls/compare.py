"""Reads a whole ranking, of which Compare gives the first rows and the ids of the others."""

import logging
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any

from runwatch._transport import rpc
from runwatch._transport.caller import Caller
from runwatch.shared.proto_json import from_json
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.output_service_pb2 import CompareRequest, CompareResponse, Comparison
from runwatch.v1.status_service_pb2 import GetGroupRequest, GetRequest

logger = logging.getLogger("runwatch")

_IDS_AT_ONCE = 250


async def rows(
    caller: Caller, request: CompareRequest, first: CompareResponse
) -> AsyncGenerator[Comparison, None]:
    """Yields the rows in the order of the first answer, without work that is deleted meanwhile."""
    for row in first.rows:
        yield row
    for start in range(0, len(first.remaining_ids), _IDS_AT_ONCE):
        ids = first.remaining_ids[start : start + _IDS_AT_ONCE]
        found = await _by_id(caller, request, ids)
        for id in ids:
            if id in found:
                yield found[id]


async def collect(caller: Caller, request: CompareRequest) -> list[Comparison]:
    first = await caller.call(rpc.COMPARE, request)
    if not (found := [row async for row in rows(caller, request, first)]):
        await require_selected(caller, request)
    elif _lacks(found[0], request.order_by):
        # This is no error, since a program may ask before its sweep has reported anything.
        logger.warning(
            "no member has a value for %r, so the first is not the best", request.order_by
        )
    return found


def _lacks(row: Comparison, order_by: str) -> bool:
    source, _, name = order_by.partition(":")
    match source := source.strip().lower():
        case "last" | "min" | "max":
            names = set(row.metrics)
        case "tag":
            names = set(row.operation.tags)
        case "input" | "result":
            names = {key for key, _ in leaves(from_json(getattr(row.operation, source)))}
        case _:
            return False
    return names.isdisjoint({name, name.strip()})


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields a JSON value's parts by dotted key. A list is one part, and null is none."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    elif value is not None:
        yield ".".join(path), value


async def _by_id(
    caller: Caller, request: CompareRequest, ids: Sequence[str]
) -> dict[str, Comparison]:
    # Work that has changed its state keeps its row, but new work under a deleted id gets none.
    filter = Filter()
    filter.CopyFrom(request.filter)
    filter.ClearField("states")
    filter.ClearField("done")
    found: dict[str, Comparison] = {}
    while ids:
        filter.ids[:] = ids
        answer = await caller.call(rpc.COMPARE, CompareRequest(filter=filter, scope=request.scope))
        found |= {row.operation.id: row for row in answer.rows}
        ids = answer.remaining_ids
    return found


async def require_selected(caller: Caller, request: CompareRequest) -> None:
    """Raises NotFound for an unknown group, parent or root, which to Compare is only a filter."""
    filter, scope = request.filter, request.scope
    if filter.group_id:
        await caller.call(rpc.GET_GROUP, GetGroupRequest(group_id=filter.group_id, scope=scope))
    if id := filter.parent_id or filter.root_id:
        await caller.call(rpc.GET, GetRequest(id=id, scope=scope))
