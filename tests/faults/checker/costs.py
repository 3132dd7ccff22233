"""Conserved, over time: machines are charged to the end, costs never fall, and totals are whole."""

from runwatch.v1.event_pb2 import CAUSE_TIMER
from tests.faults.checker import budgets, groups
from tests.faults.checker.answers import ending_code, scope_of
from tests.faults.checker.money import exact, rounded, shown


def conserved(evidence):
    yield from _machines_run_to_the_end(evidence)
    yield from _costs_never_fall(evidence)
    yield from _groups_have_the_whole_cost(evidence)


def _machines_run_to_the_end(evidence):
    for change in evidence.log.values():
        if change.before is None or not _has_a_machine_up(change.before):
            continue
        machine = change.operation.job.machines[len(change.before.job.machines) - 1]
        up_at, down_at = map(evidence.clock.read, (machine.up_at, machine.down_at))
        early = max(up_at, groups.took_effect_at(evidence, change)) - down_at
        if down_at and early > 0 and not _is_backdated(evidence, change):
            yield change.key, f"at revision {change.revision}, a machine stopped {early} µs early"


def _costs_never_fall(evidence):
    """Between events only a machine that is up adds to a cost, so only its reads are judged."""
    for call, at, key, revision, operation in evidence.sightings:
        if operation is None or not _has_a_machine_up(operation) or key not in evidence.stories:
            continue
        cost, where = exact(operation.cost_usd), f"{call.method} showed ${operation.cost_usd}"
        story = evidence.between(key, revision, evidence.stories[key][-1].revision)
        if cost < exact(story[0].operation.cost_usd):
            yield key, f"{where}, which is less than it had cost at revision {revision}"
        stop = next((it for it in story if not _has_a_machine_up(it.operation)), None)
        if stop is None or exact(stop.operation.cost_usd) >= cost:
            continue
        later = [change for change in story[1:] if change.revision <= stop.revision]
        backdated = any(_is_backdated(evidence, change) for change in later)
        if not (backdated or _raced(evidence, call, at, later)):
            yield key, f"{where}, and its cost fell at revision {stop.revision}"


def _raced(evidence, call, at, later):
    """Whether the read may have been made during the commit that led to its machine's stop.

    A write takes effect as of the start of its transaction, and is seen only at the end.
    """
    stop = later[-1]
    writes = [change for change in later if change.event.cause != CAUSE_TIMER]
    if ending_code(stop.operation) in (budgets.OF_GROUP, budgets.OF_TREE):
        first, last = evidence.span(call, at)
        tops = list(evidence.line_of(stop.key))
        for group in (group for group in groups.paying_for(evidence, stop.key) if group[2]):
            if len(groups.possible(evidence, group, "budget_usd", call.sent_at, at)) > 1:
                return True
            tops += [key for key in evidence.members(call, group[2]) if key[:2] == group[:2]]
        sharing = evidence.with_descendants(tops)
        changes = [change for key in sharing for change in evidence.between(key, first, last)]
        writes += [it for it in changes if it.revision > first and it.event.cause != CAUSE_TIMER]
    return any(change.at - evidence.drift <= at for change in writes)


def _groups_have_the_whole_cost(evidence):
    for call in evidence.reads_of_groups():
        (first, last), least, most = evidence.span(call, call.ended_at), 0, 0
        for key in evidence.with_descendants(evidence.members(call, call.request.group_id)):
            changes = evidence.between(key, first, last)
            if changes and changes[0].revision <= first:
                least += _cost(evidence, changes[0], changes[0].at)
            until = call.ended_at + evidence.drift
            most += max((_cost(evidence, change, until) for change in changes), default=0)
        least, most, group = rounded(least), rounded(most), call.response.group
        key = (*scope_of(call.request), group.group_id)
        if not least <= exact(group.cost_usd) <= most:
            problem = f"gave a cost of ${group.cost_usd}, not ${shown(least)} to ${shown(most)}"
            yield key, f"GetGroup {problem}"
        points = {state.points for state in groups.groups(evidence)[key].between(first, last)}
        if exact(group.net_charged_points) not in points:
            yield key, f"GetGroup gave {group.net_charged_points} points, which is untrue"


def _cost(evidence, change, at):
    fixed, rate = groups.line(evidence.clock, change.operation)
    return fixed + rate * at


def _has_a_machine_up(operation):
    return any(not machine.HasField("down_at") for machine in operation.job.machines[-1:])


def _is_backdated(evidence, change):
    updates = evidence.updates(change)
    return any(it.machine_down.HasField("at") or it.machine_up.HasField("at") for it in updates)
