"""Summaries of a series of points, from which a chart is drawn without reading every point.

At level L, the summary with the number N covers the 4^L points from N * 4^L on. It is stored once
all of them are there, and never changes.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

FAN_OUT = 4
# The highest level covers 65,536 points, so a series has few summaries there.
LEVELS = 8

_FORMAT = struct.Struct("<qdqdqq")


class Summary(NamedTuple):
    # The position of its first point in the operation's output.
    position: int
    # Each value is followed by its point's number, which is -1 if there is no such point.
    low: float
    low_at: int
    high: float
    high_at: int
    first_nan_at: int

    @classmethod
    def of_point(cls, position: int, number: int, value: float) -> Self:
        if math.isnan(value):
            return cls(position, math.inf, -1, -math.inf, -1, number)
        return cls(position, value, number, value, number, -1)

    def followed_by(self, later: "Summary") -> "Summary":
        low = later if self.low_at < 0 or later.low < self.low else self
        high = later if self.high_at < 0 or later.high > self.high else self
        nan_at = later.first_nan_at if self.first_nan_at < 0 else self.first_nan_at
        return Summary(self.position, low.low, low.low_at, high.high, high.high_at, nan_at)


def pack(summaries: Iterable[Summary]) -> bytes:
    return b"".join(_FORMAT.pack(*summary) for summary in summaries)


def unpack(data: bytes) -> list[Summary]:
    return [Summary(*fields) for fields in _FORMAT.iter_unpack(data)]


def extend(
    partials: list[Summary], number: int, summary: Summary
) -> Iterator[tuple[int, int, Summary]]:
    """Adds a point to each level's partial summary. Yields level, number and summary once full."""
    for level in range(LEVELS):
        number, place = divmod(number, FAN_OUT)
        if place:
            summary = partials[level].followed_by(summary)
        partials[level : level + 1] = [summary]
        if place < FAN_OUT - 1:
            return
        yield level + 1, number, summary


def cover(start: int, stop: int, top: int) -> Iterator[tuple[int, int]]:
    """Yields the level and number of the fewest summaries, none above `top`, that cover a range."""
    while start < stop:
        level = top
        while start % (width := FAN_OUT**level) or start + width > stop:
            level -= 1
        yield level, start // width
        start += width
