"""Python's values to the wire and back: JSON, money, times and the words of enums."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Protocol

from google.protobuf.duration_pb2 import Duration
from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value
from google.protobuf.timestamp_pb2 import Timestamp

from runwatch._errors import InvalidField, LimitExceeded

Money = Decimal | str | int
Seconds = float | timedelta
Several = str | Iterable[str] | None

_EXACT_INTEGERS = 2**53
_JSON_DEPTH = 24
_TEXT_LENGTH = 4096
_LONGEST = timedelta(days=36_500)
_OTHER_SPELLINGS = {"canceled": "cancelled", "timeout": "timedout"}


def invalid(field: str, problem: str) -> InvalidField:
    return InvalidField(f"{field} {problem}", field=field)


def wrong_type(field: str, value: object, wanted: str) -> InvalidField:
    found = "None" if value is None else f"of type {type(value).__name__}"
    hint = ", such as its .id" if "str" in wanted and hasattr(value, "id") else ""
    return invalid(field, f"is {found}; pass {wanted}{hint}")


def require_unicode(text: object, field: str) -> str:
    if not isinstance(text, str):
        raise wrong_type(field, text, "str")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise invalid(field, "holds a lone surrogate, which is not Unicode text") from None
    return text


def to_json(value: Any, field: str) -> Value:
    message = Value()
    _fill(message, value, field, _JSON_DEPTH)
    return message


def optional_json(value: Any, field: str) -> Value | None:
    return None if value is None else to_json(value, field)


def _fill(message: Value, value: Any, field: str, depth_left: int) -> None:
    if value is None:
        message.null_value = NULL_VALUE
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, str):
        message.string_value = require_unicode(value, field)
    elif isinstance(value, int):
        if abs(value) > _EXACT_INTEGERS:
            raise invalid(field, "is an integer beyond 2^53, which would be rounded; send a string")
        message.number_value = value
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise invalid(field, f"is {value}, which JSON cannot hold; send a string")
        message.number_value = value
    elif not isinstance(value, Mapping | list | tuple):
        raise wrong_type(field, value, "JSON: a dict, list, text, number, bool or None")
    elif not depth_left:
        raise LimitExceeded(f"{field} is nested over {_JSON_DEPTH} deep; flatten it", field=field)
    elif isinstance(value, Mapping):
        message.struct_value.SetInParent()
        for key, item in value.items():
            if not isinstance(key, str):
                raise invalid(field, f"has the key {key!r}; JSON's keys are strings")
            entry = message.struct_value.fields[require_unicode(key, field)]
            _fill(entry, item, f"{field}.{key}", depth_left - 1)
    else:
        message.list_value.SetInParent()
        for position, item in enumerate(value):
            _fill(message.list_value.values.add(), item, f"{field}[{position}]", depth_left - 1)


def from_json(message: Value) -> Any:
    match message.WhichOneof("kind"):
        case "number_value":
            number = message.number_value
            return int(number) if number.is_integer() and abs(number) <= _EXACT_INTEGERS else number
        case "struct_value":
            return from_struct(message.struct_value)
        case "list_value":
            return [from_json(item) for item in message.list_value.values]
        case "string_value":
            return message.string_value
        case "bool_value":
            return message.bool_value
    return None


def from_struct(struct: Struct) -> dict[str, Any]:
    # The wire keeps no order, so give the same one every time.
    return {key: from_json(struct.fields[key]) for key in sorted(struct.fields)}


def to_money(amount: Money | None, field: str) -> str:
    if amount is None:
        return ""
    if isinstance(amount, bool) or not isinstance(amount, Money):
        raise invalid(
            field,
            f"is the {type(amount).__name__} {amount!r}, and money must be exact; "
            'pass a string such as "0.40", or a Decimal',
        )
    return str(amount)


def to_seconds(length: Seconds, field: str) -> float:
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise invalid(field, f"is {length!r}; pass a number of seconds or a timedelta")
    return seconds


def to_timeout(length: Seconds | None, field: str = "timeout") -> float:
    return math.inf if length is None else max(0.0, to_seconds(length, field))


def to_duration(length: Seconds | None, field: str) -> Duration | None:
    if length is None:
        return None
    seconds = to_seconds(length, field)
    if abs(seconds) > _LONGEST.total_seconds():
        raise LimitExceeded(f"{field} is over 100 years", field=field)
    duration = Duration()
    duration.FromTimedelta(timedelta(seconds=seconds))
    return duration


def to_timestamp(moment: datetime | None, field: str) -> Timestamp | None:
    """A time without a zone is local, as everywhere in Python."""
    if moment is None:
        return None
    if not isinstance(moment, datetime):
        raise invalid(field, f"is {moment!r}; pass a datetime")
    timestamp = Timestamp()
    try:
        timestamp.FromDatetime(moment.astimezone(UTC))
    except (ValueError, OverflowError):
        raise invalid(field, f"is {moment}, which is out of range") from None
    return timestamp


def from_timestamp(timestamp: Timestamp) -> datetime:
    return timestamp.ToDatetime(UTC)


def to_text(text: str) -> str:
    """For texts that explain: neither length nor a stray byte is a reason to lose a failure."""
    return str(text)[:_TEXT_LENGTH].encode(errors="backslashreplace").decode()


def to_tags(tags: Mapping[str, str] | None) -> Mapping[str, str] | None:
    for key, value in (tags or {}).items():
        if not isinstance(key, str):
            raise invalid("tags", f"has the key {key!r}; keys and values are strings")
        require_unicode(value, f"tags.{require_unicode(key, 'tags')}")
    return None if tags is None else dict(tags)


def several(items: Several, field: str = "the list") -> list[str]:
    """A lone string is one item, not its letters."""
    listed = [items] if isinstance(items, str) else () if items is None else items
    return [require_unicode(item, f"{field}[{place}]") for place, item in enumerate(listed)]


class _Enum(Protocol):
    def items(self) -> Iterable[tuple[str, int]]: ...


class Words:
    """An enum's values as lower-case words without its prefix: STATE_TIMED_OUT is "timed_out"."""

    def __init__(self, enum: _Enum) -> None:
        names = {number: name for name, number in enum.items()}
        self._prefix = names.pop(0).removesuffix("UNSPECIFIED")
        self._words = {n: name.removeprefix(self._prefix).lower() for n, name in names.items()}
        self._numbers = {_letters(word): number for number, word in self._words.items()}

    def word(self, number: int) -> Any:
        """None if unset; "unknown" for a value that only a newer server has."""
        return self._words.get(number, "unknown") if number else None

    def number(self, word: str, field: str) -> Any:
        letters = _letters(str(word)).removeprefix(_letters(self._prefix))
        if number := self._numbers.get(_OTHER_SPELLINGS.get(letters, letters)):
            return number
        raise invalid(field, f"is {word!r}; use one of {', '.join(self._words.values())}")


def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())
