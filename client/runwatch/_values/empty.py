"""Refuses empty arguments, which the server would take as left out.

An unset variable or an empty selection must not widen a call, so only None leaves an argument out.
"""

from collections.abc import Sized

from runwatch._values.scalars import Several, several
from runwatch.shared.errors import InvalidField, invalid


def refuse_blank(value: object, field: str) -> None:
    """Refuses a text that holds nothing but space, or the byte-order mark of an empty file."""
    if _is_blank(value):
        raise _empty(field)


def refuse_empty(items: Sized | None, field: str) -> None:
    if items is not None and not len(items):
        raise _empty(field)


def required_text(text: str, field: str) -> str:
    if _is_blank(text):
        raise invalid(field, "is empty; give it a value")
    return text


def optional_text(text: str | None, field: str) -> str:
    """Returns a text for a field in which an empty one means "left out"."""
    refuse_blank(text, field)
    return "" if text is None else text


def optional_texts(items: Several, field: str) -> list[str] | None:
    """Returns a list with no blank item, or None if it was left out. The list may be empty."""
    if items is None:
        return None
    listed = several(items, field)
    for item in listed:
        refuse_blank(item, field)
    return listed


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.replace("\ufeff", "").strip()


def _empty(field: str) -> InvalidField:
    return invalid(field, "is empty; give it a value, or leave it out")
