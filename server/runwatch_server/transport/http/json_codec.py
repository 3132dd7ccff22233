"""Requests from JSON and responses to it, in protobuf's standard mapping."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message

from runwatch.shared.errors import InvalidField
from runwatch.shared.proto_json import to_dict
from runwatch_server.common.formatting import quoted
from runwatch_server.rpc.threads import LARGE_REQUEST, VALIDATOR, SharedThread
from runwatch_server.transport.http.exchange import require_size

T = TypeVar("T")

# Converting more bytes than this would hold up the event loop for several milliseconds.
LARGE = 16 * 1024
_THREAD = SharedThread("json")

_LONGEST_COMPLAINT = 1000
_MARKS = bytes.maketrans(b"[-123456789", b",0000000000")


async def convert(size: int, work: Callable[..., T], *arguments: Any) -> T:
    """Runs work on so many bytes, in a thread if it could hold up the event loop."""
    if size < LARGE:
        return work(*arguments)
    return await _THREAD.run(work, *arguments)


def parse(request_type: type[Message], body: bytes) -> Awaitable[Message]:
    if len(body) < LARGE_REQUEST:
        return convert(len(body), _parse, request_type, body)
    # This can take seconds, for which ordinary requests and responses must not wait.
    return VALIDATOR.parse(_parse_large, request_type, body)


def encode(message: Message) -> bytes:
    """Returns one line of JSON."""
    return msgspec.json.encode(to_dict(message))


def _parse_large(request_type: type[Message], body: bytes) -> Message:
    require_size(_least_size(body))
    return _parse(request_type, body)


def _least_size(body: bytes) -> int:
    """What the JSON's values take in protobuf's encoding: 11 bytes a listed number, 4 any other.

    It only counts characters, since decoding millions of values would take seconds.
    """
    between_strings = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2]
    marks = b'"'.join(between_strings).translate(_MARKS, b" \t\r\n")
    return 4 * (marks.count(b",") - marks.count(b",]")) + 7 * marks.count(b",0")


def _parse(request_type: type[Message], body: bytes) -> Message:
    try:
        fields = _DECODER.decode(body.decode("utf-8-sig").strip() or "{}")
        if not isinstance(fields, dict):
            raise ValueError("it must be an object, such as {}")
        request = json_format.ParseDict(fields, request_type())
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
