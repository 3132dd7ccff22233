"""Requests from JSON and responses to it, in protobuf's standard mapping."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from runwatch._errors import InvalidField
from runwatch._proto_json import to_dict
from runwatch_server.common.formatting import quoted
from runwatch_server.transport.http.exchange import require_size

T = TypeVar("T")

# Converting more bytes than this would hold up the event loop for several milliseconds.
LARGE = 16 * 1024
# More threads would only take the GIL from the event loop and the writer more often.
THREAD = ThreadPoolExecutor(1, "json")

_LONGEST_COMPLAINT = 1000
_PLAIN_TYPES = (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BOOL, FieldDescriptor.TYPE_INT32)


async def convert(size: int, work: Callable[..., T], *arguments: Any) -> T:
    """Runs work on so many bytes, in a thread if it could hold up the event loop."""
    if size < LARGE:
        return work(*arguments)
    return await asyncio.get_running_loop().run_in_executor(THREAD, work, *arguments)


def parse(request_type: type[Message], body: bytes) -> Awaitable[Message]:
    return convert(len(body), _parse, request_type, body)


def render(message: Message) -> Awaitable[bytes]:
    return convert(message.ByteSize(), encode, message)


def encode(message: Message) -> bytes:
    """Returns one line of JSON."""
    return msgspec.json.encode(to_dict(message))


def _parse(request_type: type[Message], body: bytes) -> Message:
    try:
        fields = _DECODER.decode(body.decode("utf-8-sig").strip() or "{}")
        if not isinstance(fields, dict):
            raise ValueError("it must be an object, such as {}")
        request: Message = _build(request_type, fields)
    except RecursionError:
        problem = "it is nested too deep"
    except Exception as error:
        # On odd input, protobuf lets errors of many types escape from ParseDict.
        problem = " ".join(str(error)[:_LONGEST_COMPLAINT].split())
    else:
        require_size(request.ByteSize())
        return request
    problem = problem.encode(errors="backslashreplace").decode()
    raise InvalidField(f"the request is not a {request_type.DESCRIPTOR.name} in JSON: {problem}")


def _build(request_type: Any, fields: dict[str, Any]) -> Any:
    """ParseDict takes several times as long, which a request with only plain fields is spared."""
    plain, values = _plain_fields(request_type), {}
    for key, value in fields.items():
        if name := plain.get((key, type(value))):
            values[name] = value
    if len(values) == len(fields):
        with suppress(ValueError):
            return request_type(**values)
    return json_format.ParseDict(fields, request_type())


@cache
def _plain_fields(request_type: Any) -> dict[tuple[str, type], str]:
    """The single strings, truths and small integers, by their key and the type of their value."""
    empty = request_type()
    return {
        (key, kind): field.name
        for field in request_type.DESCRIPTOR.fields
        if field.type in _PLAIN_TYPES and not field.containing_oneof
        if (kind := type(getattr(empty, field.name))) in (str, bool, int)
        for key in (field.name, field.json_name)
    }


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quoted(key)} appears twice")
    return fields


def _integer(text: str) -> int:
    """Refuses an integer that a double would change, such as a 64-bit id inside an input."""
    number = int(text)
    # JavaScript prints a large double as its shortest digits, padded with zeros.
    if len(text) > 15 and number not in (float(text), Decimal(repr(float(text)))):
        raise ValueError(f"the number {text[:30]} would be rounded; send it as a string")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)
