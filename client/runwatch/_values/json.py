"""Python values to protobuf's JSON Value.

A NaN, a huge integer or broken text is refused in what a caller orders, since a refusal there loses
nothing. In what work has produced they are converted leniently, so that they cannot fail it.
"""

import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from google.protobuf.struct_pb2 import NULL_VALUE, Value

from runwatch._values.plain import MOST_VALUES, to_plain
from runwatch._values.scalars import require_unicode, wrong_type
from runwatch.shared.errors import invalid, too_much
from runwatch.shared.limits import EXACT_INTEGERS, JSON_DEPTH, PAYLOAD_BYTES

_PLAIN = (type(None), str, int, float, Mapping, list, tuple)
_WANTED = "JSON: a dict, list, text, number, bool or None"


class RepeatedKey(ValueError):
    """An object in a JSON text has a key twice."""


def parse_json(text: str | bytes) -> Any:
    """Reads JSON and refuses a repeated key, of which `json.loads` would keep the last value."""
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(f"it has the key {key!r:.100} more than once in one object; keep one")
    return entries


def to_json(value: Any, field: str, *, lenient: bool = False) -> Value:
    """Converts a value, or raises InvalidField or LimitExceeded that names the part at fault."""
    message = Value()
    _Converter(field, lenient).fill(message, value, field, JSON_DEPTH)
    return message


def require_payload_size(value: Value, field: str) -> None:
    """Refuses what a server would, for a value that is sent only later."""
    if value.ByteSize() > PAYLOAD_BYTES:
        raise too_much(field, "is over 1 MiB; store it elsewhere and pass a link")


def optional_json(value: Any, field: str, *, lenient: bool = False) -> Value | None:
    return None if value is None else to_json(value, field, lenient=lenient)


class _Converter:
    def __init__(self, root: str, lenient: bool) -> None:
        self._root, self._lenient, self._room = root, lenient, MOST_VALUES

    def fill(self, message: Value, value: Any, field: str, depth_left: int) -> None:
        self._room -= 1
        if self._room < 0:
            raise too_much(self._root, "is over 1 MiB; store it elsewhere and pass a link")
        value = _representable(value, field, self._lenient)
        if value is None:
            message.null_value = NULL_VALUE
        elif isinstance(value, bool):
            message.bool_value = value
        elif isinstance(value, str):
            message.string_value = require_unicode(value, field)
        elif isinstance(value, int | float):
            message.number_value = _exact(value, field)
        elif not isinstance(value, Mapping | list | tuple):
            raise wrong_type(field, value, _WANTED)
        elif not depth_left:
            raise too_much(field, f"is nested over {JSON_DEPTH} deep; flatten it")
        elif isinstance(value, Mapping):
            message.struct_value.SetInParent()
            entries = message.struct_value.fields
            for key, item in value.items():
                if (name := self._name(key, field)) in entries:
                    raise invalid(field, f"has two keys that are both {name!r} as text")
                self.fill(entries[name], item, f"{field}.{name}", depth_left - 1)
        else:
            message.list_value.SetInParent()
            items = message.list_value.values
            for position, item in enumerate(value):
                self.fill(items.add(), item, f"{field}[{position}]", depth_left - 1)

    def _name(self, key: object, field: str) -> str:
        key = _representable(key, field, self._lenient)
        return require_unicode(key, field) if isinstance(key, str) else json.dumps(key, default=str)


def _exact(number: float, field: str) -> float:
    if isinstance(number, int) and abs(number) > EXACT_INTEGERS:
        raise invalid(field, "is an integer beyond 2^53, which would be rounded; send a string")
    if not math.isfinite(number):
        raise invalid(field, f"is {number}, which JSON cannot hold; send a string")
    return number


def _representable(value: Any, field: str, lenient: bool) -> Any:
    """Returns the nearest value that JSON can hold, or `value` itself if there is none."""
    try:
        if not isinstance(value, _PLAIN):
            value = to_plain(value)
        if not lenient:
            return value
        if isinstance(value, str):
            return value.encode(errors="backslashreplace").decode()
        if isinstance(value, float) and not math.isfinite(value):
            return json.dumps(value)
        if isinstance(value, int) and abs(value) > EXACT_INTEGERS:
            return str(int(value))
    except OverflowError:
        raise too_much(field, "is over 1 MiB; store it elsewhere and pass a link") from None
    except Exception as error:
        # The value's own methods ran, and they may raise anything.
        raise wrong_type(field, value, _WANTED) from error
    return value
