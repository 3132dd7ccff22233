"""Splits a history at each failover that lost commits, so that each side is judged in full.

One side is what the old primary held at its end, with all that callers heard before the
promotion. The other is what the new primary holds. There an answer that may have come from the
lost tail is doubtful: it proves nothing, as if it had never arrived.
"""

import copy
import itertools
import math
from dataclasses import replace

from tests.faults.checker.answers import key_of
from tests.faults.checker.evidence import Evidence
from tests.faults.history import WAITS

# An output's positions count the promotions before them in the bits above these.
_POSITION_BITS = 40


def branches(history):
    """Yields the evidence for each log that there has been, the one that survived last."""
    calls, lost = history.calls, {}
    kept = {event.revision for event in history.log}
    for timeline, promotion in enumerate(history.promotions):
        if promotion.old is None:
            continue
        heard = [_before(promotion, call) for call in calls if call.sent_at < promotion.at]
        posts = [post for post in history.posts if post.at < promotion.at]
        # That log never came to rest, so nothing is owed by the time at which it would have.
        old = replace(history, calls=heard, posts=posts, stored=promotion.old, settled_at=0)
        yield Evidence(old, lost)
        lost = lost | {
            event.revision: key_of(event.operation)
            for event in promotion.old.log
            if event.revision not in kept
        }
        calls = [_after(promotion, timeline, lost, call) for call in calls]
    yield Evidence(replace(history, calls=calls), lost)


def _before(promotion, call):
    if call.ended_at < promotion.at:
        return call
    return _undecided(call, sum(at < promotion.at for at, _ in call.responses))


def _after(promotion, timeline, lost, call):
    if call.ended_at < promotion.kept_until or call.sent_at > promotion.at:
        return call
    if call.method in WAITS:
        undone = [(at, r) for at, r in call.responses if r.operation.revision in lost]
        standing = [response for response in call.responses if response not in undone]
        return replace(call, responses=standing, doubtful=call.doubtful + undone)
    if call.method == "Watch" and call.ended_at > promotion.at:
        return _watch_until_lost(call, lost)
    if call.method == "ReadOutput":
        return _read_since_promotion(call, timeline)
    return _undecided(call, 0)


def _watch_until_lost(call, lost):
    def stands(response):
        revisions = [response.revision, *(event.revision for event in response.events)]
        return lost.keys().isdisjoint([call.request.after_revision, *revisions])

    count = len(list(itertools.takewhile(stands, (r for _, r in call.responses))))
    rest = call.responses[count:] + call.doubtful
    return replace(call, responses=call.responses[:count], doubtful=rest)


def _read_since_promotion(call, timeline):
    """A read that went on across the promotion counts as resumed from where it had got to."""
    earlier = [r for _, r in call.responses if r.position >> _POSITION_BITS <= timeline]
    if len(earlier) == len(call.responses):
        return _undecided(call, 0)
    request = copy.deepcopy(call.request)
    request.after_position = earlier[-1].position if earlier else request.after_position
    return replace(call, request=request, responses=call.responses[len(earlier) :])


def _undecided(call, count):
    """The call as if its caller had hung up after so many responses."""
    believed, doubtful = call.responses[:count], call.responses[count:] + call.doubtful
    return replace(
        call, responses=believed, doubtful=doubtful, ended_at=math.inf, code="", reason=""
    )
