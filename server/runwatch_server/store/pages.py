"""Reads a page that is bounded by count and by bytes, without holding a transaction."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, literal_column

from runwatch_server import limits
from runwatch_server.store.prepared import AnySelect

_SMALL = 8192


class Page(NamedTuple):
    items: list[bytes]
    # The key to go on after; None if nothing is left.
    position: int | None


def small(blob: ColumnElement[bytes], limit: int = _SMALL) -> ColumnElement[bytes]:
    """Null for a large value, so that a thousand rows are never a gigabyte."""
    return case((func.length(blob) <= literal_column(str(limit)), blob))


def read_page(
    connection: Connection,
    query: AnySelect,
    key: ColumnElement[int],
    blob: ColumnElement[bytes],
    size: int,
    **parameters: Any,
) -> Page:
    """`query` selects `key` and `small(blob)`, in order, with a limit above `size`."""
    rows = connection.execute(query, parameters).all()
    items: list[bytes] = []
    room, position = limits.PAGE_BYTES, None
    for number, item in rows[:size]:
        if item is None:
            alone = query.with_only_columns(blob, maintain_column_froms=True).where(key == number)
            item = connection.scalar(alone, parameters)
        if item is not None:
            room -= len(item)
            if room < 0 and items:
                return Page(items, position)
            items.append(item)
        position = number
    return Page(items, position if len(rows) > size else None)
