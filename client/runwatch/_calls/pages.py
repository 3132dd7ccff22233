"""Paged reads as iterators."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from runwatch._transport.caller import Caller

T = TypeVar("T")

_PAGE_SIZE = 500


async def items(
    caller: Caller,
    method: str,
    request: Any,
    field: str,
    wrap: Callable[[Any], T],
    limit: int | None = None,
) -> AsyncGenerator[T, None]:
    """Yields `wrap` of each message in `field` of the method's pages, up to `limit` of them."""
    async with aclosing(responses(caller, method, request, field, limit)) as pages:
        async for page in pages:
            for message in getattr(page, field):
                yield wrap(message)


async def responses(
    caller: Caller, method: str, request: Any, field: str, limit: int | None = None
) -> AsyncGenerator[Any, None]:
    """Yields the method's pages, until `field` has held `limit` messages."""
    while limit != 0:
        request.page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
        yield (page := await caller.call(method, request))
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
        if limit:
            limit -= len(getattr(page, field))
