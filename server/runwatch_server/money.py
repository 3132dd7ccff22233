"""Decimal strings to whole numbers and back. No float touches money."""

import re
from decimal import Context, Decimal

from runwatch._errors import InvalidField, LimitExceeded

DOLLAR_PLACES = 9
POINT_PLACES = 6
CEILING = 10**9

_LONGEST = 64
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_EXACT = Context(prec=2 * _LONGEST)


def parse(text: str, places: int, field: str) -> int:
    """Reads a caller's amount, as a count of 10^-places."""
    text = text.strip()
    if not text:
        raise InvalidField(f"{field} is required", field=field)
    if len(text) > _LONGEST:
        raise LimitExceeded(f"{field} is over {_LONGEST} characters long", field=field)
    if not _NUMBER.fullmatch(text):
        raise InvalidField(
            f"{field} is {text!r}; write a decimal number such as '1250.50', "
            "with a point and no comma or currency sign",
            field=field,
        )
    amount = Decimal(text)
    if amount < 0:
        raise InvalidField(f"{field} is {text}; it must not be negative", field=field)
    if amount >= CEILING:
        raise LimitExceeded(f"{field} is {text}; it must be below {CEILING:,}", field=field)
    scaled = amount.scaleb(places, _EXACT)
    if scaled != int(scaled):
        raise InvalidField(f"{field} is {text}; round it to {places} decimals", field=field)
    return int(scaled)


def _read(text: str, places: int) -> int:
    whole, _, fraction = text.partition(".")
    return int(whole + fraction.ljust(places, "0"))


def read_dollars(text: str) -> int:
    """Billionths of a dollar, from text that this module wrote."""
    return _read(text, DOLLAR_PLACES)


def read_points(text: str) -> int:
    """Millionths of a point, from text that this module wrote."""
    return _read(text, POINT_PLACES)


def write_dollars(billionths: int) -> str:
    """Six decimals, and up to three more if they are needed."""
    whole, fraction = divmod(billionths, 10**DOLLAR_PLACES)
    digits = f"{fraction:09d}"
    return f"{whole}.{digits[:6]}{digits[6:].rstrip('0')}"


def write_points(millionths: int) -> str:
    whole, fraction = divmod(millionths, 10**POINT_PLACES)
    return f"{whole}.{fraction:06d}".rstrip("0").rstrip(".")
