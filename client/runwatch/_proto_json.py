"""Messages in protobuf's standard JSON mapping, for the HTTP port, webhooks and `--json`."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct, Value

from runwatch._values.json import from_json, from_struct


def to_dict(message: Message) -> dict[str, Any]:
    """Gives what `MessageToDict` does, but with maps sorted, and with an input's 30 not as 30.0."""
    fields: dict[str, Any] = _normalized(message, json_format.MessageToDict(message))
    return fields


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
    # An Any is converted as the message inside it, so it does not have its own fields.
    if "@type" not in converted:
        for field, inner in value.ListFields():
            if field.message_type:
                converted[field.json_name] = _normalized(inner, converted[field.json_name])
    return converted
