"""Limited, for a group's budget: its members stop in the microsecond in which it is reached."""

import math

from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_TIMER
from tests.faults.checker import groups
from tests.faults.checker.answers import ending_code


def is_stopped_by_budget(event):
    operation = event.operation
    ends = event.cause == CAUSE_TIMER and event.previous_state != operation.state
    return ends and ending_code(operation) == "group_budget_reached"


def limited(evidence):
    timelines = groups.groups(evidence)
    for change in evidence.log.values():
        key, is_claim = groups.group_of(change.operation), change.event.cause == CAUSE_CLAIM
        if key not in timelines or not (is_claim or groups.is_at_work(change.before)):
            continue
        group, at = timelines[key].at(change.revision - 1), groups.took_effect_at(evidence, change)
        budgets = groups.settings(evidence, key, "budget_usd", at, change.at)
        reached_at = group.reaches(max(budget for budget, _ in budgets))
        where = f"at revision {change.revision}"
        if is_stopped_by_budget(change.event):
            if not any(_is_reached_at(evidence, at, group, *setting) for setting in budgets):
                problem = f"it was stopped as of {at}, and the budget was reached at {reached_at}"
                yield change.key, f"{where}, {problem}"
        elif reached_at <= at and not _time_is_unknown(change):
            what = "it was claimed" if is_claim else "it still worked"
            yield change.key, f"{where}, {what} {at - reached_at} µs after the budget was reached"


def _is_reached_at(evidence, at, group, budget, call):
    """A budget that is already spent when it is set is reached just then."""
    if (reached_at := group.reaches(budget)) >= at:
        return reached_at == at
    set_by = call.ended_at if call.ok else math.inf
    return call.sent_at - evidence.drift <= at <= set_by + evidence.drift


def _time_is_unknown(change):
    """A lease that runs out during an approval leaves no trace of its deadline."""
    return change.event.cause == CAUSE_TIMER and change.operation.state == change.before.state
