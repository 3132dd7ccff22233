"""Once: what each request did, however often it was sent."""

import math

from runwatch.v1.event_pb2 import CAUSE_CLAIM
from tests.faults.checker.answers import claims_in, key_of, scope_of


def once(evidence):
    for (cause, stamp), (first, *others) in evidence.effects.items():
        writes = evidence.writes.get((cause, stamp), [])
        # A batch of claims is granted in one transaction.
        count = getattr(writes[0].call.request, "max_count", 1) if writes else 1
        for place, again in enumerate(others, 2):
            if place > count or again.at != first.at or again.key == first.key:
                yield again.key, f"{stamp} took effect at {first.revision} and at {again.revision}"
        if len(writes) > 1:
            keys = [change.key for change in (first, *others)]
            yield from _repeats_are_recognised(evidence, stamp, keys, writes)
            if cause == CAUSE_CLAIM:
                yield from _tokens_stay_the_same(stamp, keys[0], writes)
    granted = {}
    for call in evidence.answered("Grant"):
        request, scope = call.request, scope_of(call.request)
        if granted.setdefault((scope, request.request_id), request.points) != request.points:
            yield scope, f"the grant {request.request_id} was accepted with two amounts"


def _repeats_are_recognised(evidence, stamp, keys, writes):
    answered_at = min((write.call.ended_at for write in writes if write.ok), default=math.inf)
    for write in writes:
        call = write.call
        if call.sent_at < answered_at or write.ok or not (write.refused or call.ok):
            continue
        # Reruns are known by their original, which another workspace's token may ask for too.
        if call.token != keys[0][0]:
            continue
        if write.reason == "CLAIM_LOST" and hasattr(call.request, "lease"):
            continue
        deleted = any(evidence.may_be_deleted(key, call.ended_at) for key in (*keys, write.key))
        if not (write.reason == "NOT_FOUND" and deleted):
            yield keys[0], f"a repeat of {stamp} was taken for a new request: {write.reason}"


def _tokens_stay_the_same(stamp, key, writes):
    given = [claim for write in writes if write.ok for claim in claims_in(write.call.response)]
    if len({it.claim_token for it in given}) > len({key_of(it.operation) for it in given}):
        yield key, f"{stamp} was given two claim tokens"
