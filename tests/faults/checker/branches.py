"""Splits a history at each recovery that lost commits, so that each side is judged in full.

One side is what the old database held at its end, with all that callers heard before the restore
or the failover. The other is what the new one holds. There an answer that may have come from the
lost tail is doubtful: it proves nothing, as if it had never arrived.
"""

import copy
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT
from tests.faults.checker.answers import key_of
from tests.faults.checker.evidence import Evidence
from tests.faults.history import WAITS


class Lost(NamedTuple):
    """The cursors that recoveries have undone."""

    revisions: set[int]
    # By operation, the positions in its output.
    positions: dict[tuple[str, str, str], set[int]]

    def add(self, old, kept):
        """Returns it with what the database `old` held, and the database `kept` does not."""
        positions, kept_positions = dict(self.positions), _positions(kept)
        for key, found in _positions(old).items():
            positions[key] = positions.get(key, set()) | (found - kept_positions.get(key, set()))
        return Lost(self.revisions | (_revisions(old) - _revisions(kept)), positions)


def branches(history):
    """Yields the evidence for each log that there has been, the one that survived last."""
    calls, lost = history.calls, Lost(set(), {})
    lossy = [recovery for recovery in history.recoveries if recovery.old]
    successors = [*(recovery.old for recovery in lossy), history.stored][1:]
    for recovery, successor in zip(lossy, successors, strict=True):
        heard = [_before(recovery, call) for call in calls if call.sent_at < recovery.at]
        posts = [post for post in history.posts if post.at < recovery.at]
        # That log never came to rest, so nothing is owed by the time at which it would have.
        old = replace(history, calls=heard, posts=posts, stored=recovery.old, settled_at=0)
        yield Evidence(old, lost)
        lost = lost.add(recovery.old, successor)
        cursors = itertools.chain(_revisions(recovery.old), *_positions(recovery.old).values())
        highest = max(cursors)
        calls = [_after(recovery, lost.revisions, highest, call) for call in calls]
    yield Evidence(replace(history, calls=calls), lost)


def _revisions(stored):
    """A jump ends on the revision before the next event, and that is a cursor too."""
    return {event.revision - back for event in stored.log for back in (0, 1)}


def _positions(stored):
    return {
        key_of(event.operation): {item.position for item in stored.output[event.revision]}
        for event in stored.log
        if event.revision in stored.output
    }


def _before(recovery, call):
    if call.ended_at < recovery.at:
        return call
    return _undecided(call, sum(at < recovery.at for at, _ in call.responses))


def _after(recovery, lost, highest, call):
    """`highest` is the highest revision or position that the old database gave out."""
    if call.ended_at < recovery.kept_until or call.sent_at > recovery.at:
        return call
    if call.method in WAITS:
        undone = [(at, r) for at, r in call.responses if r.operation.revision in lost]
        standing = [response for response in call.responses if response not in undone]
        call = replace(call, responses=standing, doubtful=call.doubtful + undone)
        # The old database may have ended the wait by deleting work that the new one still has.
        return replace(call, code="", reason="") if call.ended_at < recovery.at else call
    if call.method == "Watch" and call.ended_at > recovery.at:
        return _watch_until_lost(recovery, lost, call)
    if call.method == "ReadOutput":
        return _read_since_recovery(call, highest)
    return _undecided(call, 0)


def _watch_until_lost(recovery, lost, call):
    def stands(received):
        at, response = received
        # A snapshot has a tree's totals as of the read, so they may count work of the lost tail.
        if at >= recovery.kept_until and any(
            event.cause == CAUSE_SNAPSHOT and event.operation.HasField("tree")
            for event in response.events
        ):
            return False
        revisions = [response.revision, *(event.revision for event in response.events)]
        return lost.isdisjoint([call.request.after_revision, *revisions])

    count = len(list(itertools.takewhile(stands, call.responses)))
    rest = call.responses[count:] + call.doubtful
    return replace(call, responses=call.responses[:count], doubtful=rest)


def _read_since_recovery(call, highest):
    """A read that went on across the recovery counts as resumed from where it had got to."""
    earlier = [r for _, r in call.responses if r.position <= highest]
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
