"""What a purge leaves of an event."""

from google.protobuf.field_mask_pb2 import FieldMask

from runwatch.v1.event_pb2 import Event

_IDENTITY = ["id", "scope", "kind", "state", "done", "revision", "ended_revision"]
_AMOUNTS = ["cost_usd", "late_spend_usd", "adjustment_usd", "generation.settlement"]
_WITH_AMOUNTS = FieldMask(paths=[*_IDENTITY, *_AMOUNTS])
_WITHOUT_AMOUNTS = FieldMask(paths=_IDENTITY)
# Fields are written in the order of their numbers, and a tombstone has none after this one.
_ENDING = Event(purged=True).SerializeToString()


def make(event: Event, mask: FieldMask = _WITH_AMOUNTS) -> Event:
    kept = Event(
        revision=event.revision, cause=event.cause, previous_state=event.previous_state, purged=True
    )
    mask.MergeMessage(event.operation, kept.operation)
    return kept


def without_amounts(body: bytes) -> bytes:
    """Takes any event for a watch that cannot tell its own tombstones from another customer's."""
    if body.endswith(_ENDING) and (event := Event.FromString(body)).purged:
        return make(event, _WITHOUT_AMOUNTS).SerializeToString()
    return body
