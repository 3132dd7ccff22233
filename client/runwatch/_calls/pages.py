"""Paged reads as iterators."""

import operator
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Protocol, TypeVar

from runwatch._transport.caller import Caller
from runwatch._transport.method import Unary
from runwatch.shared.errors import invalid

_PAGE_SIZE = 500


class _PageRequest(Protocol):
    page_size: int
    page_token: str


class _Page(Protocol):
    next_page_token: str


Request = TypeVar("Request", bound=_PageRequest)
Page = TypeVar("Page", bound=_Page)
Item = TypeVar("Item")
T = TypeVar("T")


def check_limit(limit: int | None) -> None:
    if limit is not None and operator.index(limit) < 0:
        raise invalid("limit", f"is {limit}; it must not be negative")


async def items(
    caller: Caller,
    method: Unary[Request, Page],
    request: Request,
    items_of: Callable[[Page], Sequence[Item]],
    wrap: Callable[[Item], T],
    limit: int | None = None,
) -> AsyncGenerator[T, None]:
    """Yields `wrap` of each item of the method's pages, up to `limit` of them."""
    async with aclosing(responses(caller, method, request, items_of, limit)) as pages:
        async for page in pages:
            for item in items_of(page):
                yield wrap(item)


async def responses(
    caller: Caller,
    method: Unary[Request, Page],
    request: Request,
    items_of: Callable[[Page], Sequence[object]],
    limit: int | None = None,
) -> AsyncGenerator[Page, None]:
    """Yields the method's pages, until they have held `limit` items."""
    while limit != 0:
        request.page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
        yield (page := await caller.call(method, request))
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
        if limit:
            limit -= len(items_of(page))
