"""Durable, for checkpoints: a claim is handed the last one that was saved."""

from google.protobuf.struct_pb2 import Value

from runwatch.v1.event_pb2 import CAUSE_CREATE
from tests.faults.checker.answers import claims_in, key_of


def durable(evidence):
    for call in evidence.answered("Claim") + evidence.answered("BatchClaim"):
        for given in claims_in(call.response):
            key, revision = key_of(given.operation), given.operation.revision
            if key in evidence.stories and given.checkpoint not in _last(evidence, key, revision):
                yield key, f"{call.request.lease.worker} was not handed the last checkpoint"


def _last(evidence, key, revision):
    """What it may be. Several requests may have asked for a rerun, and not all from it."""
    for change in reversed(evidence.between(key, 0, revision)):
        saved = [it.checkpoint for it in evidence.updates(change) if it.HasField("checkpoint")]
        if saved:
            return saved[-1:]
    created = evidence.stories[key][0]
    if (original := (*key[:2], created.operation.rerun_of)) not in evidence.stories:
        return [Value()]
    asked = {
        write.command.from_checkpoint
        for write in evidence.writes.get((CAUSE_CREATE, created.stamp), [])
        if write.may_have_effect and write.call.sent_at - evidence.drift <= created.at
    }
    return _last(evidence, original, revision) * (True in asked) + [Value()] * (False in asked)
