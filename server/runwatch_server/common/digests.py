"""Fingerprints of messages, to tell a repeat from something new.

Digests are stored, so how they are made lasts for good. Protobuf's runtimes all write fields in
the order of their numbers, but each sorts a map in its own way, even when asked to be
deterministic. So every map, and every JSON object or array, is first folded into one text.
"""

import copy
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct, Value

from runwatch.shared.proto_json import unordered_fields


def digest(*parts: Message | str) -> bytes:
    fingerprint = hashlib.blake2b(digest_size=16)
    for part in parts:
        data = part.encode() if isinstance(part, str) else _canonical(part)
        fingerprint.update(len(data).to_bytes(4))
        fingerprint.update(data)
    return fingerprint.digest()


def number_of(*parts: Message | str) -> int:
    """Returns a number that is above 0, and that a page token can hold."""
    return int.from_bytes(digest(*parts)[:8]) >> 2 or 1


def _canonical(message: Message) -> bytes:
    if next(_unordered_parts(message), None) is not None:
        message = copy.deepcopy(message)
        for part in list(_unordered_parts(message)):
            _fold(part)
    return message.SerializeToString()


def _unordered_parts(message: Message) -> Iterator[Any]:
    if isinstance(message, Value):
        if message.WhichOneof("kind") in ("struct_value", "list_value"):
            yield message
    elif isinstance(message, Struct):
        yield message
    elif is_map := unordered_fields(message.DESCRIPTOR):
        for field, content in message.ListFields():
            if field not in is_map:
                continue
            if is_map[field]:
                yield content
            else:
                for child in (content,) if isinstance(content, Message) else content:
                    yield from _unordered_parts(child)


def _fold(part: Any) -> None:
    """Replaces a map or a JSON value by a map with one key, which spells out its content."""
    if isinstance(part, Value):
        content, entries = _plain(part), part.struct_value.fields
    elif isinstance(part, Struct):
        content, entries = _plain_object(part), part.fields
    else:
        content, entries = dict(part), part
    entries.clear()
    # Looking a key up in a protobuf map adds it.
    entries[json.dumps(content, sort_keys=True)]


def _plain(value: Value) -> Any:
    """Converts a Value to Python. json_format is slower, and its numbers differ by version."""
    kind = value.WhichOneof("kind")
    if kind == "struct_value":
        return _plain_object(value.struct_value)
    if kind == "list_value":
        return [_plain(item) for item in value.list_value.values]
    return None if kind is None or kind == "null_value" else getattr(value, kind)


def _plain_object(struct: Struct) -> dict[str, Any]:
    entries = struct.fields
    return {key: _plain(entries[key]) for key in entries}
