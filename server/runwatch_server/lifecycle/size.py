"""Keeps an operation small enough for any client to read."""

from collections.abc import Sized

from runwatch.shared.errors import LimitExceeded
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Record


def fits(record: Record) -> bool:
    return record.ByteSize() <= bounds.OPERATION_BYTES


def require_room(record: Record, field: str) -> None:
    if not fits(record):
        raise LimitExceeded(
            f"{field} would make the operation larger than 1 MiB; "
            "store large things elsewhere and report a link",
            field=field,
        )


def require_slot(items: Sized, limit: int, what: str, field: str) -> None:
    if len(items) >= limit:
        raise LimitExceeded(f"{field}: an operation holds at most {limit:,} {what}", field=field)
