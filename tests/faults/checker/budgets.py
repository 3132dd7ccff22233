"""Limited, for budgets: work stops in the microsecond in which a group or a tree reaches one."""

import math

from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_TIMER
from tests.faults.checker import groups, trees
from tests.faults.checker.answers import ending_code
from tests.faults.checker.evidence import shared

OF_GROUP, OF_TREE = "group_budget_reached", "budget_reached"


def is_stopped_by(code, event):
    operation = event.operation
    ends = event.cause == CAUSE_TIMER and event.previous_state != operation.state
    return ends and ending_code(operation) == code


def stopping_groups(evidence, change):
    """The groups, of its own and its ancestors', whose budget may have ended it."""
    if not is_stopped_by(OF_GROUP, change.event):
        return []
    at = groups.took_effect_at(evidence, change)
    return [
        key
        for key, cost, budgets in _group_budgets(evidence, change, at)
        if any(_is_reached_at(evidence, at, cost, *setting) for setting in budgets)
        or (
            _has_just_begun(evidence, change, at)
            and cost.reaches(min(it for it, _ in budgets)) <= at
        )
    ]


def limited(evidence):
    for change in evidence.log.values():
        if change.before is not None and change.before.done:
            continue
        at = groups.took_effect_at(evidence, change)
        if problem := _against_trees(evidence, change, at) or _against_groups(evidence, change, at):
            yield change.key, f"at revision {change.revision}, {problem}"


def _against_trees(evidence, change, at):
    """A tree's budget ends queued work too, so no other event may come after it."""
    reached_at = trees.budget_due_at(evidence, change.key, change.revision - 1)
    if is_stopped_by(OF_TREE, change.event):
        problem = f"it was stopped as of {at}, and its tree's budget was reached at {reached_at}"
        return at != reached_at and problem
    if _is_too_late(change, at, reached_at):
        return f"it was unfinished {at - reached_at} µs after its tree's budget was reached"
    return None


def _against_groups(evidence, change, at):
    is_claim = change.event.cause == CAUSE_CLAIM
    if not (is_claim or groups.is_at_work(change.before) or is_stopped_by(OF_GROUP, change.event)):
        return None
    times = [
        cost.reaches(max(budget for budget, _ in budgets))
        for _, cost, budgets in _group_budgets(evidence, change, at)
    ]
    reached_at = min(times, default=math.inf)
    if is_stopped_by(OF_GROUP, change.event) and not stopping_groups(evidence, change):
        return f"it was stopped as of {at}, and the budget was reached at {reached_at}"
    if _is_too_late(change, at, reached_at) and not _has_just_begun(evidence, change, at):
        what = "it was claimed" if is_claim else "it still worked"
        return f"{what} {at - reached_at} µs after the budget was reached"
    return None


def _has_just_begun(evidence, change, at):
    """Whether it is work that a relay began over its group's budget, and was stopped at once."""
    return (
        is_stopped_by(OF_GROUP, change.event)
        and evidence.clock.read(change.before.state_changed_at) == at
    )


def _is_too_late(change, at, reached_at):
    """Of two budgets that are reached at once, either may end the work."""
    if any(is_stopped_by(code, change.event) for code in (OF_GROUP, OF_TREE)):
        return reached_at < at
    return reached_at <= at and not groups.time_is_unknown(change)


def _group_budgets(evidence, change, at):
    """Each group that counts its cost, with that cost before the event and the possible budgets."""
    timelines = groups.groups(evidence)
    for key in timelines.keys() & groups.paying_for(evidence, change.key):
        budgets = groups.settings(evidence, key, "budget_usd", at, change.at)
        cost = timelines[key].at(change.revision - 1).cost
        if is_stopped_by(OF_GROUP, change.event):
            # The first stop makes the time final. Spend since that time does not move it.
            before = timelines[key].between(0, _first_stops(evidence)[key, at] - 1)
            cost = next(state.cost for state in reversed(before) if state.cost.since <= at)
        yield key, cost, budgets


@shared
def _first_stops(evidence):
    """By group and time, the first revision at which a budget stopped its work as of that time."""
    first = {}
    for change in evidence.log.values():
        if is_stopped_by(OF_GROUP, change.event):
            for key in groups.paying_for(evidence, change.key):
                first.setdefault((key, groups.took_effect_at(evidence, change)), change.revision)
    return first


def _is_reached_at(evidence, at, cost, budget, call):
    """A budget that is already spent when it is set is reached just then."""
    if (reached_at := cost.reaches(budget)) >= at:
        return reached_at == at
    set_by = call.ended_at if call.ok else math.inf
    return call.sent_at - evidence.drift <= at <= set_by + evidence.drift
