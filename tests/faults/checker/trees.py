"""Conserved, for trees: each total that is shown is the sum of what lies below, deleted or not."""

import math
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT
from tests.faults.checker import groups
from tests.faults.checker.answers import FINAL_STATES, state_word
from tests.faults.checker.evidence import shared
from tests.faults.checker.money import exact, rounded, shown
from tests.faults.checker.stored_clock import LARGEST_DRIFT

_ENDED = set(map(state_word, FINAL_STATES))


class Tree(NamedTuple):
    """The totals of an operation and all below it."""

    # By the word for a state.
    counts: Counter
    cost: groups.Cost = groups.Cost()
    points: Fraction = 0
    # When its budget was reached, or will be if the machines that are up stay up.
    due_at: float = math.inf
    # An event has come at or after that time, so the time can move no more.
    is_reached: bool = False


@shared
def trees(evidence):
    """For the work that has had a child or has a budget."""
    budgets, timelines = {}, {}
    for key, (created, *_) in evidence.stories.items():
        if (budget := created.operation.policy.budget_usd) or key in evidence.descendants:
            budgets[key] = exact(budget) if budget else math.inf
            timelines[key] = groups.Timeline(Tree(Counter()))
    for change in evidence.log.values():
        for key in timelines.keys() & evidence.line_of(change.key):
            tree = _after(evidence, change, timelines[key].latest, budgets[key])
            timelines[key].set(change.revision, tree)
    return timelines


def budget_due_at(evidence, key, revision):
    """When the first budget of an operation or its ancestors is reached, as of a revision."""
    timelines = trees(evidence)
    times = (timelines[it].at(revision).due_at for it in evidence.line_of(key) if it in timelines)
    return min(times, default=math.inf)


def conserved(evidence):
    for change in evidence.log.values():
        revisions, times = (change.revision,) * 2, (change.at,) * 2
        if problem := _difference(evidence, change.key, change.operation, revisions, times):
            yield change.key, f"revision {change.revision} {problem}"
    # An event shows the tree as of its revision, and a snapshot as of the read.
    snapshots = {
        (id(call), event.revision)
        for call in evidence.calls["Watch"]
        for _, response in call.responses
        for event in response.events
        if event.cause == CAUSE_SNAPSHOT
    }
    for call, at, key, revision, operation in evidence.sightings:
        if operation is None or key not in evidence.stories:
            continue
        if key not in evidence.descendants and not operation.HasField("tree"):
            continue
        where, logged = f"{call.method} on server {call.server}", evidence.log.get(revision)
        is_logged = logged is not None and operation.tree == logged.operation.tree
        if call.method in ("Watch", "ListEvents") and (id(call), revision) not in snapshots:
            if not is_logged:
                yield key, f"{where} gave revision {revision} with another tree than the log holds"
        else:
            first, last = evidence.span(call, at)
            revisions = max(first, revision), max(last, revision)
            # A server's clock trails its database's by as long as an answer takes to reach it.
            times = call.sent_at - LARGEST_DRIFT, at + evidence.drift
            if problem := _difference(evidence, key, operation, revisions, times):
                yield key, f"{where} {problem}"


def _after(evidence, change, tree, budget):
    counts = tree.counts + Counter([state_word(change.operation.state)])
    if change.before is not None:
        counts -= Counter([state_word(change.before.state)])
    cost = tree.cost.after(evidence, change)
    # A timer that was due earlier may still come, and stop a machine in time.
    is_reached = tree.is_reached or (
        tree.due_at <= groups.took_effect_at(evidence, change)
        and not groups.time_is_unknown(change)
    )
    due_at = tree.due_at if is_reached else cost.reaches(budget)
    return Tree(counts, cost, tree.points + groups.points_added(change), due_at, is_reached)


def _difference(evidence, key, operation, revisions, times):
    """What is wrong with a `tree`, unless it was true at one of those revisions and times."""
    below = evidence.descendants.get(key)
    first_child = evidence.stories[below[0]][0].revision if below else math.inf
    if not operation.HasField("tree"):
        return first_child <= revisions[0] and "shows no tree, though it has had a child"
    if revisions[1] < first_child:
        return "shows a tree, though it has had no child"
    given, true = operation.tree, trees(evidence)[key].between(*revisions)
    counts = Counter(dict(given.counts))
    if (given.total, given.done) != (counts.total(), set(+counts) <= _ENDED):
        return "has a tree whose `total` or `done` contradicts its counts"
    if not (found := [tree for tree in true if tree.counts == counts]):
        return f"counts {dict(counts)} in its tree, not {dict(true[-1].counts)}"
    if not (found := [tree for tree in found if tree.points == exact(given.net_charged_points)]):
        return f"has {given.net_charged_points} points in its tree, not {shown(true[-1].points)}"
    # Machines that a budget is about to stop may count only until it was reached.
    due_at = min(budget_due_at(evidence, key, revision) for revision in revisions)
    for tree in found:
        least = rounded(tree.cost.at(min(times[0], due_at, tree.due_at)))
        most = rounded(tree.cost.at(times[1]))
        if least <= exact(given.cost_usd) <= most:
            return None
    return f"has a tree that costs ${given.cost_usd}, not ${shown(least)} to ${shown(most)}"
