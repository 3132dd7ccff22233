"""Decimal strings to whole numbers and back. No float touches money."""

import re
from decimal import Context, Decimal

from runwatch.shared.errors import InvalidField, LimitExceeded

DOLLAR_PLACES = 18
POINT_PLACES = 6
CEILING = 10**9

_LONGEST = 64
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_EXACT = Context(prec=2 * _LONGEST)


def parse(text: str, places: int, field: str, *, signed: bool = False) -> int:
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
    if amount < 0 and not signed:
        raise InvalidField(f"{field} is {text}; it must not be negative", field=field)
    if amount.copy_abs() >= CEILING:
        raise LimitExceeded(f"{field} is {text}; it must be below {CEILING:,}", field=field)
    scaled = amount.scaleb(places, _EXACT)
    if scaled != int(scaled):
        raise InvalidField(f"{field} is {text}; round it to {places} decimals", field=field)
    return int(scaled)


def _read(text: str, places: int) -> int:
    whole, _, fraction = text.partition(".")
    return int(whole + fraction.ljust(places, "0"))


def read_dollars(text: str) -> int:
    """Counts 10^-18 dollars, from text that this module wrote."""
    return _read(text, DOLLAR_PLACES)


def read_points(text: str) -> int:
    """Counts millionths of a point, from text that this module wrote."""
    return _read(text, POINT_PLACES)


def write_dollars(amount: int) -> str:
    """Writes a count of 10^-18 dollars with six decimals, and more if they are needed."""
    whole, fraction = divmod(abs(amount), 10**DOLLAR_PLACES)
    digits = f"{fraction:0{DOLLAR_PLACES}d}"
    return f"{'-' * (amount < 0)}{whole}.{digits[:6]}{digits[6:].rstrip('0')}"


def write_points(millionths: int) -> str:
    whole, fraction = divmod(abs(millionths), 10**POINT_PLACES)
    return f"{'-' * (millionths < 0)}{whole}.{fraction:06d}".rstrip("0").rstrip(".")
