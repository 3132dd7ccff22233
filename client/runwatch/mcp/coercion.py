"""Reads arguments in the forms that hosts send in place of the schema's, such as JSON in a text.

A text in the place of a text is left as it is, so a group may be named `null` or `[1]`.
"""

import re
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from runwatch._values.json import RepeatedKey, parse_json
from runwatch.shared.limits import EXACT_INTEGERS

_NULLS = ("null", "none", "undefined")
# These arguments are texts, but no word for null is a value of theirs.
_CODED = {"cursor", "kind", "month", "start", "end", "time_zone", "mime_type", "budget_usd"}
_LIKE_A_LIST = re.compile(r"""\[\s*["'{].*|\[.*\]|["{].*["}]""", re.DOTALL)


def means_null(name: str, given: Any, annotation: Any) -> bool:
    if not isinstance(given, str):
        return given is None
    is_free_text = _kind(annotation)[0] is str and name not in _CODED
    return not is_free_text and given.strip().lower() in _NULLS


def coerced(given: Any, annotation: Any) -> Any:
    """Returns the value that was meant, or raises ValueError if that is in doubt.

    Numbers and booleans in text are left to pydantic, which reads them.
    """
    kind, parts = _kind(annotation)
    if kind is str:
        # A fraction or a huge number may have lost digits on its way.
        return str(given) if type(given) is int and abs(given) <= EXACT_INTEGERS else given
    if kind in (int, float) and isinstance(given, bool):
        raise ValueError("it is a boolean; send a number")
    if kind is list:
        return _list(given, parts[0])
    if kind is dict or hasattr(kind, "model_fields"):
        given = _parsed(given, "an object") if isinstance(given, str) else given
        if isinstance(given, dict) and parts == (str, str):
            return {key: _tag(value) for key, value in given.items()}
    return given


def _list(given: Any, item: Any) -> Any:
    if isinstance(given, str) and _LIKE_A_LIST.fullmatch(given.strip()):
        given = _parsed(given, "a list")
    if isinstance(given, str):
        # Whether a comma separates items depends on the argument.
        return given
    return [coerced(one, item) for one in (given if isinstance(given, list) else [given])]


def _tag(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else coerced(value, str)


def _parsed(text: str, wanted: str) -> Any:
    try:
        return parse_json(text)
    except RepeatedKey:
        raise
    except (ValueError, RecursionError):
        raise ValueError(f"it is a text that is not JSON; send {wanted}") from None


def _kind(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Returns the class of an annotation and its parameters, past `Annotated` and `| None`."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, UnionType):
        return _kind(next(part for part in parts if part is not NoneType))
    return (Literal, ()) if origin is Literal else (origin or annotation, parts)
