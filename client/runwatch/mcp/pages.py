"""Keeps answers short. Sizes are bytes of JSON, in which a control character takes six."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import accumulate, takewhile
from typing import Any, TypeVar

from runwatch import InvalidField
from runwatch.shared.errors import invalid

T = TypeVar("T")

PAGE_BYTES = 16_000
_LINE_BYTES = 400
MORE = "There is more: call again with next_cursor as cursor."


def to_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def size(value: object) -> int:
    return len(to_text(value).encode())


def head(text: str, room: int = PAGE_BYTES) -> str:
    """Returns the longest beginning of a text that fits."""
    lengths = range(1, min(len(text), room) + 1)
    return text[: bisect_right(lengths, room, key=lambda length: size(text[:length]))]


def clip(text: str | None, room: int = _LINE_BYTES) -> str | None:
    """Returns a text that fits, ending in an ellipsis if it was cut, or None for no text."""
    if not text or size(text) <= room:
        return text or None
    return head(text, room) + "…"


def fitting(items: Iterable[Any], room: int = PAGE_BYTES) -> int:
    """Counts how many of the first items fit."""
    totals = accumulate(size(item) + len(", ") for item in items)
    return sum(1 for _ in takewhile(lambda total: total <= room, totals))


async def from_server(
    read: Callable[[int], Awaitable[tuple[list[T], str]]], limit: int
) -> tuple[list[T], str | None]:
    """Reads a page that fits. Only the server can say where a shorter one ends, so it asks anew."""
    while True:
        items, token = await read(limit)
        limit = max(1, fitting(items))
        if len(items) <= limit:
            return items, token or None


def from_list(
    items: Sequence[T], key: Callable[[T], object], cursor: str, limit: int | None = None
) -> tuple[list[T], str | None]:
    """Cuts a page from a list that is read anew for each page, and may have grown anywhere."""
    start = 0
    if cursor:
        places = (place for place, item in enumerate(items, 1) if digest(key(item)) == cursor)
        if not (start := next(places, 0)):
            raise bad_cursor()
    rest = items[start:][:limit]
    page = list(rest[: max(1, fitting(rest))])
    return page, digest(key(page[-1])) if start + len(page) < len(items) else None


def continuation(cursor: str | None, last_hint: str | None = None) -> dict[str, Any]:
    """Returns how a page's answer ends. `last_hint` is for a page that no other follows."""
    hint = MORE if cursor else last_hint
    return {"next_cursor": cursor} | ({"hint": hint} if hint else {})


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def bad_cursor() -> InvalidField:
    return invalid("cursor", "is damaged or belongs to another request; pass it on as it came")
