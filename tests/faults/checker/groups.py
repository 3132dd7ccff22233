"""Each group's members and each lock's holders, replayed from the log, and the limits set."""

import math
from bisect import bisect_right
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_TIMER
from tests.faults.checker.answers import is_winding_down, scope_of
from tests.faults.checker.evidence import shared
from tests.faults.checker.money import HOUR, exact


class Cost(NamedTuple):
    """The known cost of some work, which at any time t from `since` on is `fixed + rate * t`."""

    fixed: Fraction = 0
    rate: Fraction = 0
    since: int = 0

    def at(self, time):
        return self.fixed + self.rate * time

    def after(self, evidence, change):
        """With an event of one of the operations that it counts."""
        fixed, rate = _cost_added(evidence, change.revision)
        if not (fixed or rate):
            return self
        since = max(self.since, took_effect_at(evidence, change))
        return Cost(self.fixed + fixed, self.rate + rate, since)

    def reaches(self, budget):
        """The first microsecond at which the known cost is that much. A budget of 0 allows 0."""
        if budget == math.inf:
            return math.inf
        if budget <= self.at(self.since) > 0:
            return self.since
        if not self.rate:
            return math.inf
        return max(self.since + 1, math.ceil((budget - self.fixed) / self.rate))


class Group(NamedTuple):
    active: int = 0
    # These two also count all that is below the members.
    cost: Cost = Cost()
    points: Fraction = 0


class Timeline:
    """A value that events change."""

    def __init__(self, first):
        self._revisions, self._values = [0], [first]

    @property
    def latest(self):
        return self._values[-1]

    def set(self, revision, value):
        if value != self.latest:
            self._revisions.append(revision)
            self._values.append(value)

    def at(self, revision):
        return self._values[bisect_right(self._revisions, revision) - 1]

    def between(self, first, last):
        revisions = self._revisions
        return self._values[bisect_right(revisions, first) - 1 : bisect_right(revisions, last)]


def is_at_work(operation):
    at_work = (pb.STATE_STARTING, pb.STATE_RUNNING)
    return operation is not None and (operation.state in at_work or operation.HasField("holder"))


def is_active(operation):
    """Whether it takes a slot and holds its locks."""
    return is_at_work(operation) or is_winding_down(operation)


def group_of(operation):
    return (*scope_of(operation), operation.group_id)


def paying_for(evidence, key):
    """The groups in whose cost and budget an operation counts: its own and its ancestors'."""
    return {group_of(evidence.stories[one][0].operation) for one in evidence.line_of(key)}


def points_added(change):
    """Totals add up settlements' net charges, which a later refund leaves as they are."""
    before = change.before.generation.settlement.net_charged_points if change.before else ""
    return exact(change.operation.generation.settlement.net_charged_points) - exact(before)


def time_is_unknown(change):
    """A timer that leaves the state alone, as a lost lease may, shows no trace of its deadline."""
    return change.event.cause == CAUSE_TIMER and change.operation.state == change.before.state


def took_effect_at(evidence, change):
    """A timer acts as of its deadline, however late it fires."""
    moved = change.event.cause == CAUSE_TIMER and change.operation.state != change.before.state
    return evidence.clock.read(change.operation.state_changed_at) if moved else change.at


@shared
def holders(evidence):
    """For each scope and lock, the ids of the active work that has it."""
    timelines = defaultdict(lambda: Timeline(frozenset()))
    for change in evidence.log.values():
        operation = change.operation
        for lock in operation.locks:
            timeline = timelines[*change.key[:2], lock]
            others = timeline.latest - {operation.id}
            timeline.set(
                change.revision, others | {operation.id} if is_active(operation) else others
            )
    return timelines


@shared
def groups(evidence):
    """Those that have ever been given a limit, or been asked about."""
    asked = [(*scope_of(it.request), it.request.group_id) for it in evidence.answered("GetGroup")]
    timelines = {key: Timeline(Group()) for key in [*_settings(evidence), *asked]}
    for change in evidence.log.values():
        for key in timelines.keys() & paying_for(evidence, change.key):
            active, cost, points = timelines[key].latest
            if key == group_of(change.operation):
                active += is_active(change.operation) - is_active(change.before)
            group = Group(active, cost.after(evidence, change), points + points_added(change))
            timelines[key].set(change.revision, group)
    return timelines


def settings(evidence, group, name, start, end):
    return standing(evidence, _settings(evidence)[group][name], start, end)


def standing(evidence, values, start, end):
    """Those of a limit's values that it may have had between two times, each with its call.

    Setting a limit makes no event, so a call is known only to take effect after it is sent and
    before it is answered. One that is never answered may do so at any time. No limit is infinity.
    """
    start, end = start - evidence.drift, end + evidence.drift
    sent = [(it, call) for it, call in values if call.sent_at <= end]
    latest = max((call.sent_at for _, call in sent if call.ok and call.ended_at < start), default=0)
    found = [(value, call) for value, call in sent if not (call.ok and call.ended_at < latest)]
    return found if latest else [*found, (math.inf, None)]


def possible(evidence, group, name, start, end):
    return [value for value, _ in settings(evidence, group, name, start, end)]


def max_parallels(evidence, group, start, end):
    """Each value that `max_parallel` may have had. Resuming a group removes a limit of 0."""
    resumes = [
        call
        for _, call in _settings(evidence)[group]["paused"]
        if call.request.limits.HasField("paused") and not call.request.limits.paused
    ]
    values = set()
    for value, call in settings(evidence, group, "max_parallel", start, end):
        later = [] if value else [it for it in resumes if not _is_before(it, call.sent_at)]
        if any(it.sent_at <= end + evidence.drift for it in later):
            values.add(math.inf)
        if not any(
            _is_before(call, it.sent_at) and _is_before(it, start - evidence.drift) for it in later
        ):
            values.add(value)
    return values


def slots(evidence, group, start, end):
    """The fewest and the most members that may have been allowed to be active."""
    limits = max_parallels(evidence, group, start, end)
    pauses = possible(evidence, group, "paused", start, end)
    return min(*limits, *pauses), min(max(limits), max(pauses))


def _is_before(call, at):
    return call.ok and call.ended_at < at


@shared
def _settings(evidence):
    found = defaultdict(lambda: defaultdict(list))
    for call in (call for call in evidence.calls["SetGroup"] if call.may_have_effect):
        request = call.request
        values = {field.name: _limit(value) for field, value in request.limits.ListFields()}
        for name, value in (values | dict.fromkeys(request.clear, math.inf)).items():
            found[*scope_of(request), request.group_id][name].append((value, call))
    return found


def _limit(value):
    """`paused` is kept as the number of slots that it leaves."""
    if isinstance(value, bool):
        return 0 if value else math.inf
    return exact(str(value))


@shared
def _cost_added(evidence, revision):
    """What an event added to the two terms of its operation's `line`."""
    before, after = evidence.log[revision].before, evidence.log[revision].operation
    if before is None or (before.spend_usd == after.spend_usd and before.job == after.job):
        return 0, 0
    old, new = line(evidence.clock, before), line(evidence.clock, after)
    return new[0] - old[0], new[1] - old[1]


def line(clock, operation):
    """Its whole cost at any later time t is `fixed + rate * t`."""
    fixed, rate = sum(map(exact, operation.spend_usd.values())), 0
    for machine in operation.job.machines:
        own = exact(machine.cost_per_hour) / HOUR
        fixed += own * (clock.read(machine.down_at) - clock.read(machine.up_at))
        rate += 0 if machine.HasField("down_at") else own
    return fixed, rate
