"""Stores an event that reports progress or spend as a small change to the event before it."""

from collections.abc import Iterable
from functools import lru_cache

from google.protobuf.timestamp_pb2 import Timestamp

from runwatch.v1 import generation_pb2
from runwatch.v1.event_pb2 import CAUSE_REPORT, Event
from runwatch.v1.operation_pb2 import KIND_GENERATION, Operation
from runwatch_server.common.record_pb2 import EventDelta, RawEvent
from runwatch_server.common.times import assign, micros

# A report with no other updates, which leaves the state alone, can be stored as a delta.
UPDATES = frozenset({"progress", "spend"})
# An event is stored whole again once that adds no more than this to each delta before it. So
# reading an event costs a number of deltas in proportion to its size.
BYTES_FOR_EACH = 64


def make(delta: EventDelta, event: Event, before: Operation, spend_keys: Iterable[str]) -> bytes:
    """Completes a delta. `before` is the operation in the record that the report was applied to."""
    operation = event.operation
    delta.actor, delta.cost_usd = event.actor, operation.cost_usd
    if operation.HasField("progress") and not (
        before.HasField("progress") and before.progress == operation.progress
    ):
        delta.progress = operation.progress.SerializeToString()
    for key in spend_keys:
        if key in operation.spend_usd:
            delta.spend_usd[key] = operation.spend_usd[key]
    if attempts := operation.attempts:
        delta.attempt_cost_usd = attempts[-1].cost_usd
    if operation.HasField("holder"):
        delta.lease = micros(operation.holder.expires_at) - micros(operation.holder.last_heard_at)
    if operation.kind == KIND_GENERATION:
        images = operation.generation.images
        bits = sum(image.expired << place for place, image in enumerate(images))
        delta.expired_images = bits.to_bytes((bits.bit_length() + 7) // 8, "little")
    return delta.SerializeToString()


def apply(event: RawEvent, delta: EventDelta, revision: int, at: int) -> None:
    """Turns an event into a later one of its operation, given the deltas up to that, merged."""
    operation, at = event.operation, at - delta.clock_offset
    event.revision = operation.revision = revision
    event.cause, event.previous_state, event.actor = CAUSE_REPORT, operation.state, delta.actor
    event.reason = ""
    operation.updated_at = moment = _timestamp(at)
    if operation.HasField("last_active_at"):
        operation.last_active_at = moment
    operation.cost_usd = delta.cost_usd
    if delta.HasField("progress"):
        operation.progress = delta.progress
    if delta.spend_usd:
        operation.spend_usd.update(delta.spend_usd)
    if delta.HasField("attempt_cost_usd"):
        operation.attempts[-1].cost_usd = delta.attempt_cost_usd
    if lease := delta.lease:
        holder = operation.holder
        holder.last_heard_at, holder.expires_at = moment, _timestamp(at + lease)
    if expired := delta.expired_images:
        bits = int.from_bytes(expired, "little")
        for place, image in enumerate(operation.generation.images):
            if bits >> place & 1:
                image.expired = True
                image.delivery_status = generation_pb2.DELIVERY_STATUS_EXPIRED


@lru_cache(maxsize=16)
def _timestamp(at: int) -> bytes:
    """The events of one commit have the same time."""
    assign(moment := Timestamp(), at)
    return moment.SerializeToString()
