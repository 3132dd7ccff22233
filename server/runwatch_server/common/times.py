"""The server counts time in whole microseconds since 1970, so that cost stays exact."""

from typing import NamedTuple

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
# The range of a Timestamp: the years 1 to 9999.
EARLIEST = -62_135_596_800 * SECOND
LATEST = 253_402_300_800 * SECOND - 1


class Step(NamedTuple):
    """From the stored time `at` on, stored time is `offset` ahead of the wall clock."""

    at: int = 0
    offset: int = 0


class Now(NamedTuple):
    """The stored time, with the wall clock's latest step."""

    stored: int
    step: Step = Step()

    @property
    def wall(self) -> int:
        return self.stored - self.step.offset


def micros(value: Timestamp | Duration) -> int:
    return value.seconds * SECOND + value.nanos // 1000


def assign(field: Timestamp | Duration, value: int) -> None:
    field.seconds = value // SECOND
    field.nanos = value % SECOND * 1000


def shifted(moment: Timestamp, offset: int) -> int:
    """Returns a time that is `offset` later, and still fits a Timestamp."""
    return min(max(micros(moment) + offset, EARLIEST), LATEST)


def shift_all(message: Message, offset: int) -> None:
    """Moves every valid timestamp in a message of the contract."""
    for field, value in message.ListFields():
        if isinstance(value, Timestamp):
            if 0 <= value.nanos < 10**9 and EARLIEST <= micros(value) <= LATEST:
                assign(value, shifted(value, offset))
        elif (inner := field.message_type) and inner.file.package != "google.protobuf":
            for part in [value] if isinstance(value, Message) else value:
                if isinstance(part, Message):
                    shift_all(part, offset)
