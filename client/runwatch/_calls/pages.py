"""Paged reads as iterators."""

from collections.abc import AsyncGenerator, Callable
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
    while limit != 0:
        request.page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
        page = await caller.call(method, request)
        messages = getattr(page, field)
        for message in messages:
            yield wrap(message)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
        if limit:
            limit -= len(messages)
