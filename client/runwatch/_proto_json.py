"""Messages in protobuf's standard JSON mapping, for the HTTP port and for `--json`.

It gives what `json_format.MessageToDict` does, with two differences. A whole number in an input or
a result is 30 and not 30.0. And it is about three times as fast, since it works out once for each
field what that function works out for each value.
"""

import base64
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from runwatch._json import from_json, from_struct

_Convert = Callable[[Any], Any]

# Each field's name in JSON, and the function for its values unless they stay as they are.
_FIELDS: dict[FieldDescriptor, tuple[str, _Convert | None]] = {}


def to_dict(message: Message) -> dict[str, Any]:
    fields = {}
    for field, value in message.ListFields():
        name, convert = _FIELDS.get(field) or _learn(field, value)
        fields[name] = value if convert is None else convert(value)
    return fields


def _learn(field: Any, value: Any) -> tuple[str, _Convert | None]:
    convert: _Convert | None
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _for_map(_for_one(field.message_type.fields_by_name["value"]) or _same)
    elif isinstance(value, Message | str | bytes | int | float):
        convert = _for_one(field)
    else:
        convert = _for_list(_for_one(field) or _same)
    _FIELDS[field] = field.json_name, convert
    return _FIELDS[field]


def _for_map(convert: _Convert) -> _Convert:
    return lambda entries: {str(key): convert(entries[key]) for key in sorted(entries)}


def _for_list(convert: _Convert) -> _Convert:
    return lambda items: list(map(convert, items))


def _for_one(field: Any) -> _Convert | None:
    if field.message_type:
        well_known = field.message_type.file.package == "google.protobuf"
        fallback = json_format.MessageToDict if well_known else to_dict
        return _WELL_KNOWN.get(field.message_type.full_name, fallback)
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return lambda data: base64.b64encode(data).decode()
    return _SCALARS.get(field.cpp_type)


def _same(value: Any) -> Any:
    return value


def _double(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _timestamp(moment: Any) -> str:
    minutes, seconds = divmod(moment.seconds, 60)
    return f"{_minute(minutes)}{seconds:02}{_fraction(moment.nanos)}Z"


@lru_cache(maxsize=1024)
def _minute(minutes: int) -> str:
    return Timestamp(seconds=60 * minutes).ToJsonString().removesuffix("00Z")


def _duration(length: Any) -> str:
    return str(length.ToJsonString()) if length.nanos else f"{length.seconds}s"


def _fraction(nanos: int) -> str:
    return f".{nanos:09}".removesuffix("000").removesuffix("000") if nanos else ""


_WELL_KNOWN: dict[str, _Convert] = {
    "google.protobuf.Value": from_json,
    "google.protobuf.Struct": from_struct,
    "google.protobuf.Timestamp": _timestamp,
    "google.protobuf.Duration": _duration,
}
_SCALARS: dict[int, _Convert] = {
    FieldDescriptor.CPPTYPE_INT64: str,
    FieldDescriptor.CPPTYPE_UINT64: str,
    FieldDescriptor.CPPTYPE_DOUBLE: _double,
}
