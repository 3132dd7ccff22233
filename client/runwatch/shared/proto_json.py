"""Messages in protobuf's standard JSON mapping, for the HTTP port, webhooks and `--json`."""

from functools import cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct, Value

from runwatch.shared.limits import EXACT_INTEGERS

_JSON_TYPES = (Struct.DESCRIPTOR, Value.DESCRIPTOR)


def to_dict(message: Message) -> dict[str, Any]:
    """Gives what `MessageToDict` does, but with maps sorted, and with an input's 30 not as 30.0."""
    fields: dict[str, Any] = _normalized(message, json_format.MessageToDict(message))
    return fields


@cache
def unordered_fields(message_type: Any) -> dict[Any, bool]:
    """The fields that are a map (True), or may lead to one or to JSON (False)."""
    found = {}
    for field in message_type.fields:
        if (inner := field.message_type) is not None:
            is_map = inner.GetOptions().map_entry
            if is_map or inner in _JSON_TYPES or unordered_fields(inner):
                found[field] = is_map
    return found


def _normalized(value: Any, converted: Any) -> Any:
    if isinstance(value, Value):
        return from_json(value)
    if isinstance(value, Struct):
        return from_struct(value)
    if not isinstance(converted, dict | list):
        return converted
    if isinstance(converted, list):
        return list(map(_normalized, value, converted))
    if not isinstance(value, Message):
        return {str(key): _normalized(value[key], converted[str(key)]) for key in sorted(value)}
    for field in unordered_fields(value.DESCRIPTOR):
        if (name := field.json_name) in converted:
            converted[name] = _normalized(getattr(value, field.name), converted[name])
    return converted


def from_json(message: Value) -> Any:
    match message.WhichOneof("kind"):
        case "number_value":
            return _number(message.number_value)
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
    # The wire does not keep the order of keys, so sorting makes it the same every time.
    return {key: from_json(struct.fields[key]) for key in sorted(struct.fields)}


def _number(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) <= EXACT_INTEGERS else number
