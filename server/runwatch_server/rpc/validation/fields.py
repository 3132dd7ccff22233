"""Checks for the kinds of field that many messages have."""

import math
import re
from collections.abc import Sequence, Sized
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value
from google.protobuf.timestamp_pb2 import Timestamp

from runwatch.shared import money
from runwatch.shared.errors import invalid, too_much
from runwatch_server.common import bounds, times
from runwatch_server.common.access import require_id

_find_control = re.compile(r"[\x00-\x1f\x7f-\x9f]").search


def label(text: str, field: str, *, required: bool = False, part: str = "") -> str:
    if len(text) > bounds.LABEL_LENGTH:
        raise too_much(field, f"{part}is over {bounds.LABEL_LENGTH} characters long")
    if control := _find_control(text):
        raise invalid(field, f"{part}holds the control character {control[0]!r}; remove it")
    if required and not text:
        raise invalid(field, "is required")
    return text


def labels(texts: Sequence[str], field: str, limit: int = bounds.BATCH_ITEMS) -> list[str]:
    count(texts, limit, field)
    return [label(text, f"{field}[{place}]", required=True) for place, text in enumerate(texts)]


def ids(texts: Sequence[str], field: str) -> list[str]:
    count(texts, bounds.BATCH_ITEMS, field)
    return [require_id(text, f"{field}[{place}]") for place, text in enumerate(texts)]


def cut(text: str) -> str:
    """Shortens a message or a comment, whose length is no reason to refuse a request."""
    return text.encode()[: bounds.TEXT_BYTES].decode(errors="ignore")


def count(items: Sized, limit: int, field: str) -> None:
    if len(items) > limit:
        raise too_much(field, f"has {len(items):,} items; at most {limit:,} are allowed")


def number(value: int, field: str, limit: int | None = None) -> int:
    if value < 0:
        raise invalid(field, f"is {value}; it must not be negative")
    if limit is not None and value > limit:
        raise too_much(field, f"is {value:,}; it may be at most {limit:,}")
    return value


def choice(value: int, enum: Any, field: str, *, required: bool = True) -> None:
    """Checks the value of an enum, of which 0 means that it is unset."""
    if value not in enum.DESCRIPTOR.values_by_number or (required and not value):
        names = (name for name, number in enum.items() if number or not required)
        raise invalid(field, f"is {value}; use one of {', '.join(names)}")


def dollars(text: str, field: str) -> str:
    return money.write_dollars(money.parse(text, money.DOLLAR_PLACES, field))


def points(text: str, field: str) -> str:
    return money.write_points(money.parse(text, money.POINT_PLACES, field))


def moment(value: Timestamp, field: str) -> int:
    at = times.micros(value)
    if not (0 <= value.nanos < 10**9 and times.EARLIEST <= at <= times.LATEST):
        raise invalid(field, "is not a time in the years 1 to 9999")
    return at


def moments(message: Message, field: str, *names: str) -> None:
    for name in names:
        moment(getattr(message, name), f"{field}.{name}")


def length(value: Duration, field: str, *, may_be_zero: bool = False) -> int:
    if value.seconds < 0 or value.nanos < 0:
        raise invalid(field, "must not be negative")
    if value.nanos >= 10**9:
        raise invalid(field, "has a whole second in its nanos")
    span = times.micros(value)
    if span > bounds.LONGEST_DURATION:
        raise too_much(field, "is over 100 years of 365 days")
    if not span and not may_be_zero:
        raise invalid(field, "must be a microsecond or more; leave it out for no limit")
    return span


def payload(value: Value, field: str) -> None:
    _require_small(value, field)
    _json(value, field, bounds.JSON_DEPTH)
    # The size is checked again, since an empty Value has become a null, which is larger.
    _require_small(value, field)


def parameters(struct: Struct, field: str) -> None:
    _require_small(struct, field)
    for value in struct.fields.values():
        _json(value, field, bounds.JSON_DEPTH - 1)


def _require_small(message: Message, field: str) -> None:
    if message.ByteSize() > bounds.PAYLOAD_BYTES:
        raise too_much(field, "is over 1 MiB; store it elsewhere and pass a link")


def _json(value: Value, field: str, depth_left: int) -> None:
    """Checks that a value can be printed as JSON."""
    kind = value.WhichOneof("kind")
    if kind == "number_value":
        if not math.isfinite(value.number_value):
            raise invalid(field, f"holds {value.number_value}, which JSON cannot; send a string")
    elif kind in ("struct_value", "list_value"):
        if not depth_left:
            raise too_much(field, f"is nested over {bounds.JSON_DEPTH} deep; flatten it")
        is_list = kind == "list_value"
        for child in value.list_value.values if is_list else value.struct_value.fields.values():
            _json(child, field, depth_left - 1)
    elif kind in (None, "null_value"):
        value.null_value = NULL_VALUE
