"""Reservations, which keep queued work for the worker that waits to do it. They make no events."""

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import assign
from runwatch_server.lifecycle import states


def reserve(record: Record, worker: str, lease: int, now: int, *, cancels: bool) -> None:
    reservation = record.reservation
    reservation.worker, reservation.lease, reservation.cancels = worker, lease, cancels
    renew(record, now)


def renew(record: Record, now: int) -> None:
    record.reservation.heard_at = now
    record.reservation.expires_at = now + record.reservation.lease


def lapse(record: Record, at: int) -> None:
    """Work that was created to be done by its creator has nobody else to do it."""
    if record.reservation.cancels:
        operation = record.operation
        operation.cancel_requested = True
        operation.cancel_detail.reason = "The worker that it was reserved for stopped waiting."
        assign(operation.cancel_detail.requested_at, at)
        states.end(record, pb.STATE_CANCELLED, at)
    record.ClearField("reservation")
