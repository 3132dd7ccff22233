"""When a free lock may be kept for queued work that needs several."""

from collections import defaultdict

from runwatch.v1.operation_pb2 import STATE_QUEUED
from tests.faults.checker import groups
from tests.faults.checker.evidence import describes, reaches, shared
from tests.faults.checker.timers import LATEST_TIMER
from tests.faults.history import SECOND

_KEPT_FOR = 60 * SECOND


def may_keep(evidence, keeper, key, locks):
    """Whether the work that the event `keeper` shows can have one of these kept against `key`."""
    operation = keeper.operation
    return (
        operation.state == STATE_QUEUED
        and len(operation.locks) > 1
        and any(lock in operation.locks for lock in locks)
        and _rank(evidence, keeper.key) < _rank(evidence, key)
    )


def may_block(evidence, change, call):
    """Whether one of the locks of queued work may have been kept for other work during a claim."""
    locks, span = change.operation.locks, evidence.span(call, call.ended_at)
    return bool(locks) and any(
        may_keep(evidence, keeper, change.key, locks)
        and evidence.clock.read(keeper.operation.next_attempt_at) - evidence.drift <= call.ended_at
        and _may_have_a_slot(evidence, keeper, call, span)
        and _was_wanted(evidence, keeper, call)
        for key in _needing_several(evidence)[change.key[:2]]
        for keeper in evidence.between(key, *span)
    )


def _rank(evidence, key):
    created = evidence.stories[key][0]
    return -created.operation.priority, created.revision


def _may_have_a_slot(evidence, keeper, call, span):
    if (group := groups.group_of(keeper.operation)) not in groups.groups(evidence):
        return True
    _, slots = groups.slots(evidence, group, call.sent_at, call.ended_at)
    return any(state.active < slots for state in groups.groups(evidence)[group].between(*span))


def _was_wanted(evidence, keeper, call):
    """Whether a claim that could take it may have passed it over lately."""
    created = evidence.stories[keeper.key][0]
    since = max(created.at - evidence.drift, call.sent_at - _KEPT_FOR - LATEST_TIMER)
    return any(
        other.sent_at <= call.ended_at
        and (not other.ok or other.ended_at >= since)
        and (other.method == "Create" or describes(other.request.filter, keeper.operation))
        and (other.method != "Create" or other.request.spec.tags["stamp"] == created.stamp)
        and reaches(other, keeper.key)
        and other.request.HasField("lease")
        for other in reversed(evidence.claiming)
    )


@shared
def _needing_several(evidence):
    found = defaultdict(list)
    for key, story in evidence.stories.items():
        if len(story[0].operation.locks) > 1:
            found[key[:2]].append(key)
    return found
