"""The Python client's waits, which have no timeout and must outlast every fault."""

import math
from collections import Counter

from tests.faults.checker.answers import key_of, scope_of
from tests.faults.history import WAITS


def resumable(evidence):
    for call in (call for method in WAITS for call in evidence.calls[method]):
        request = call.request
        key = key_of(request) if call.method == "wait" else scope_of(request)
        for _, response in call.responses + call.doubtful:
            if not response.operation.done:
                yield key_of(response.operation), f"the client's {call.method} gave it unfinished"
        # Whether the operation should have been found is a matter of Fresh.
        if call.code and not call.ok and call.reason != "NOT_FOUND":
            yield key, f"the client's {call.method} gave up: {call.message}"
        elif call.ended_at == math.inf and evidence.history.settled_at:
            yield key, f"the client's {call.method} never returned"


def gapless(evidence):
    for call in evidence.answered("as_completed"):
        given = Counter(key_of(r.operation) for _, r in call.responses + call.doubtful)
        for key in evidence.members(call, call.request.filter.group_id):
            if given[key] > 1 or not (given[key] or evidence.may_be_deleted(key, call.ended_at)):
                yield key, f"the client's as_completed gave it {given[key]} times"
