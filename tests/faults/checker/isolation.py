"""Isolated: nothing shows, changes or gives away what is in another scope."""

from collections import defaultdict

from runwatch.v1.event_pb2 import CAUSE_CANCEL, CAUSE_TIMER
from tests.faults.checker.answers import key_of, scope_of
from tests.faults.checker.claims import claim_of_each_token
from tests.faults.checker.evidence import reaches


def isolated(evidence):
    for call, _, key, _, operation in evidence.sightings:
        if operation is not None and not reaches(call, key):
            asked = "/".join(scope_of(call.request))
            yield key, f"{call.method} in {asked} showed it to {call.token}"
    for change in evidence.log.values():
        event = change.event
        # The cancel that follows an ancestor's ending is the server's own.
        from_above = event.cause == CAUSE_CANCEL and event.operation.parent_id and not event.actor
        if event.cause != CAUSE_TIMER and not from_above and event.actor != change.key[0]:
            yield change.key, f"{event.actor} changed it at revision {change.revision}"
        for write in evidence.writes.get((event.cause, change.stamp), [])[:1]:
            if write.key[1] not in ("*", change.key[1]):
                yield change.key, f"a request in {write.key[1]} made revision {change.revision}"
    claims = claim_of_each_token(evidence)
    for call in (call for call in evidence.renewing if call.ok):
        for token in set(call.request.claim_tokens) - set(call.response.lost_tokens):
            if claims[token].key[0] != call.token:
                yield claims[token].key, f"{call.token} renewed its lease"
    yield from _strangers_look_alike(evidence)


def _strangers_look_alike(evidence):
    """Each id that a caller cannot reach gets the answer of an id that exists nowhere."""
    owners = {key[2]: key for key in evidence.stories}
    usual, foreign = defaultdict(set), []
    for call in evidence.history.calls:
        if not hasattr(call.request, "id") or call.doubtful or not (call.ok or call.refused):
            continue
        key = key_of(call.request)
        if key in evidence.stories and key[0] == call.token:
            continue
        question = (call.method, call.token, key[:2])
        answer = (call.code, call.reason, call.message.replace(key[2], "ID"))
        if call.reason != ("NOT_FOUND" if key[0] == call.token else "NOT_ALLOWED"):
            yield owners.get(key[2], key), f"{call.method} by {call.token} in {key[:2]}: {answer}"
        elif key[2] in owners:
            foreign.append((owners[key[2]], question, answer))
        else:
            usual[question].add(answer)
    for key, question, answer in foreign:
        if question in usual and answer not in usual[question]:
            yield key, f"{question[0]} tells it from an id that does not exist: {answer[2]}"
