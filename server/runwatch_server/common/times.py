"""The server counts time in whole microseconds since 1970, so that cost stays exact."""

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
# The range of a Timestamp: the years 1 to 9999.
EARLIEST = -62_135_596_800 * SECOND
LATEST = 253_402_300_800 * SECOND - 1


def micros(value: Timestamp | Duration) -> int:
    return value.seconds * SECOND + value.nanos // 1000


def assign(field: Timestamp | Duration, value: int) -> None:
    field.seconds = value // SECOND
    field.nanos = value % SECOND * 1000


def shifted(moment: Timestamp, offset: int) -> int:
    """Returns a caller's timestamp in stored time, which is `offset` ahead of the wall clock."""
    return min(max(micros(moment) + offset, EARLIEST), LATEST)
