"""Converts arguments to their form on the wire: money, times, text and tags."""

import math
import numbers
import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from runwatch.shared.errors import InvalidField, invalid, too_much
from runwatch.shared.limits import LONGEST_SECONDS, TEXT_BYTES

Money = Decimal | str | int
Seconds = float | timedelta
Several = str | Iterable[str] | None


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


def to_money(amount: Money | None, field: str) -> str:
    if amount is None:
        return ""
    if isinstance(amount, bool) or not isinstance(amount, Money | numbers.Integral):
        raise invalid(
            field,
            f"is the {type(amount).__name__} {amount!r}, and money must be exact; "
            'pass a string such as "0.40", or a Decimal',
        )
    # On the wire an empty amount is left out, which means no budget, no price or a whole refund.
    if not str(amount).strip():
        raise invalid(field, 'is empty; pass an amount such as "0.40"')
    return str(amount)


def to_seconds(length: Seconds, field: str) -> float:
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if not isinstance(seconds, int | float | numbers.Real | Decimal) or math.isnan(seconds):
        raise invalid(field, f"is {length!r}; pass a number of seconds or a timedelta")
    return float(seconds)


def to_timeout(length: Seconds | None, field: str = "timeout") -> float:
    return math.inf if length is None else max(0.0, to_seconds(length, field))


def to_duration(length: Seconds | None, field: str) -> Duration | None:
    if length is None:
        return None
    seconds = to_seconds(length, field)
    if abs(seconds) > LONGEST_SECONDS:
        raise too_much(field, "is over 100 years")
    duration = Duration()
    duration.FromTimedelta(timedelta(seconds=seconds))
    return duration


def to_timestamp(moment: datetime | None, field: str) -> Timestamp | None:
    """Converts a datetime. One without a zone is local, as everywhere in Python."""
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
    """Makes a message fit, since neither its length nor a stray byte is a reason to lose it."""
    return str(text)[:TEXT_BYTES].encode(errors="backslashreplace").decode()


def to_link(url: str | os.PathLike[str]) -> str:
    return os.fspath(url) if isinstance(url, os.PathLike) else url


def to_tags(tags: Mapping[str, str] | None) -> Mapping[str, str] | None:
    for key, value in (tags or {}).items():
        if not isinstance(key, str):
            raise invalid("tags", f"has the key {key!r}; keys and values are strings")
        require_unicode(value, f"tags.{require_unicode(key, 'tags')}")
    return None if tags is None else dict(tags)


def several(items: Several, field: str = "the list") -> list[str]:
    """Returns a list of strings, taking a lone string as one item and not as its letters."""
    listed = [items] if isinstance(items, str) else () if items is None else items
    return [require_unicode(item, f"{field}[{place}]") for place, item in enumerate(listed)]
