"""Limited, for slots, locks and reservations: none is exceeded, and none outlives its work."""

import math
from collections import defaultdict

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_CREATE, CAUSE_REPORT, CAUSE_TIMER
from tests.faults.checker import accounts, cancels, groups, kept_locks, trees
from tests.faults.checker.answers import SCHEDULER_TAG, is_winding_down, scope_of
from tests.faults.checker.evidence import describes, reaches
from tests.faults.checker.stored_clock import micros


def limited(evidence):
    yield from _claims_keep_within(evidence)
    yield from _blockers_are_real(evidence)
    yield from _accounts_are_shown_truly(evidence)
    yield from _claims_pass_over_nothing_free(evidence)
    yield from _reservations_hold(evidence)


def _claims_keep_within(evidence):
    holders, timelines = groups.holders(evidence), groups.groups(evidence)
    for change in evidence.log.values():
        if change.event.cause != CAUSE_CLAIM:
            continue
        key, where = change.key, f"at revision {change.revision}, it was claimed"
        if _awaits_original(evidence, change, (change.revision,) * 2):
            yield key, f"{where} while its original was winding down"
        if is_winding_down(change.before):
            yield key, f"{where} while its stalled attempt was winding down"
        for lock in change.operation.locks:
            for other in holders[*key[:2], lock].at(change.revision - 1):
                yield key, f"{where} while {other} held {lock}"
        if (group := groups.group_of(change.operation)) in timelines:
            active = timelines[group].at(change.revision - 1).active
            if active >= groups.slots(evidence, group, change.at, change.at)[1]:
                yield key, f"{where} while {active} were active, which fills its group"
        account = accounts.account_of(change.operation)
        active = accounts.slots(evidence)[account].at(change.revision - 1)
        if active >= max(accounts.limits(evidence, account, change.at, change.at)):
            yield key, f"{where} while {active} were active, which fills its account"


def _blockers_are_real(evidence):
    """What is said to be taken must have been so in that event, or at some time in that call."""
    for change in evidence.log.values():
        span, times, where = (change.revision,) * 2, (change.at,) * 2, f"revision {change.revision}"
        yield from _is_real(evidence, change.key, change.operation, span, times, where)
    for call, at, key, _, operation in evidence.sightings:
        if operation is not None and call.method not in ("Watch", "ListEvents"):
            span, times = evidence.span(call, at), (call.sent_at, at)
            yield from _is_real(evidence, key, operation, span, times, call.method)
    for call in evidence.answered("GetGroup"):
        key, active = (*scope_of(call.request), call.request.group_id), call.response.group.active
        if active not in _active_counts(evidence, key, evidence.span(call, call.ended_at)):
            yield key, f"GetGroup on server {call.server} said that {active} were active"
        limit = accounts.limit_in(call.response.group.limits)
        if limit not in groups.max_parallels(evidence, key, call.sent_at, call.ended_at):
            yield key, f"GetGroup on server {call.server} gave a max_parallel of {limit}"


def _is_real(evidence, key, operation, span, times, where):
    blocker = operation.blocker
    holder = evidence.between((*key[:2], blocker.holder_id), *span) if blocker.holder_id else []
    stopping = {is_winding_down(change.operation) for change in holder}
    if operation.queue_reason == pb.QUEUE_REASON_WINDING_DOWN:
        awaited = operation.id if is_winding_down(operation) else operation.rerun_of
        if blocker.holder_id != awaited or True not in stopping:
            yield key, f"{where} has it wait for an original that was not winding down"
    elif blocker.group_id:
        if (*key[:2], blocker.group_id) not in groups.paying_for(evidence, key):
            yield key, f"{where} has it wait for the budget of a group that no ancestor is in"
    elif blocker.kept:
        if not any(kept_locks.may_keep(evidence, it, key, [blocker.lock]) for it in holder):
            yield key, f"{where} has {blocker.lock} kept for work that had no right to it"
    elif blocker.lock:
        held = groups.holders(evidence)[*key[:2], blocker.lock].between(*span)
        if not any(blocker.holder_id in ids if blocker.holder_id else ids for ids in held):
            yield key, f"{where} has it wait for {blocker.lock}, which its holder had given up"
        elif blocker.winding_down not in (stopping or {False}):
            yield key, f"{where} is wrong on whether the holder of {blocker.lock} winds down"
    elif blocker.account:
        account, stated = accounts.account_of(operation), (blocker.active, blocker.max_parallel)
        if blocker.account != operation.account or blocker.active < blocker.max_parallel:
            yield key, f"{where} has it wait for an account that is not full, or not its own"
        elif problem := accounts.misstated(evidence, account, *stated, span, times):
            yield key, f"{where} {problem}"
    elif blocker.active and blocker.active not in _active_counts(
        evidence, groups.group_of(operation), span
    ):
        yield key, f"{where} has it wait for {blocker.active} active members, which there were not"


def _active_counts(evidence, group, span):
    timeline = groups.groups(evidence).get(group)
    return {state.active for state in timeline.between(*span)} if timeline else set()


def _accounts_are_shown_truly(evidence):
    for call in evidence.answered("ListAccounts") + evidence.answered("SetAccount"):
        span, times = evidence.span(call, call.ended_at), (call.sent_at, call.ended_at)
        response = call.response
        for shown in response.accounts if call.method == "ListAccounts" else [response.account]:
            key, stated = (
                (*scope_of(call.request), shown.name),
                (shown.active, accounts.limit_in(shown)),
            )
            if problem := accounts.misstated(evidence, key, *stated, span, times):
                yield key, f"{call.method} on server {call.server} {problem}"


def _claims_pass_over_nothing_free(evidence):
    """A claim comes back empty only if all that matches was blocked at some time during it."""
    empty = defaultdict(list)
    for call in evidence.answered("Claim") + evidence.answered("BatchClaim"):
        if not call.response.ListFields():
            empty[evidence.known_head(call.sent_at)].append(call)
    queued = {}
    for change in evidence.log.values():
        queued.pop(change.key, None)
        if change.operation.state == pb.STATE_QUEUED:
            queued[change.key] = change
        for call in empty.get(change.revision, ()):
            for key, waiting in queued.items():
                wanted = reaches(call, key) and describes(call.request.filter, waiting.operation)
                if wanted and _was_free(evidence, waiting, call):
                    yield key, f"{call.method} on server {call.server} passed it over, unblocked"


def _was_free(evidence, change, call):
    operation, span = change.operation, evidence.span(call, call.ended_at)
    if (
        evidence.clock.read(operation.next_attempt_at) + evidence.drift > call.sent_at
        or evidence.as_of(change.key, span[1]) is not change
        or is_winding_down(operation)
    ):
        return False
    may_take_reserved = call.request.filter.ids or call.sent_at > evidence.history.restarted_at
    if not may_take_reserved and _reserving(evidence, change):
        return False
    if SCHEDULER_TAG in operation.tags and not call.request.filter.ids:
        return False
    holders = groups.holders(evidence)
    if any(any(holders[*change.key[:2], lock].between(*span)) for lock in operation.locks):
        return False
    if _awaits_original(evidence, change, span) or kept_locks.may_block(evidence, change, call):
        return False
    if operation.parent_id and _may_be_ended_from_above(evidence, change.key, call, span):
        return False
    if not accounts.had_room(evidence, accounts.account_of(operation), call, span):
        return False
    limited = groups.groups(evidence).keys() & groups.paying_for(evidence, change.key)
    return all(_had_room(evidence, group, operation, call, span) for group in limited)


def _may_be_ended_from_above(evidence, key, call, span):
    due_at = min(trees.budget_due_at(evidence, key, revision) for revision in span)
    parent, until = evidence.ancestors[key][0], call.ended_at
    return due_at <= until + evidence.drift or cancels.may_be_stopped(evidence, parent, until)


def _had_room(evidence, group, operation, call, span):
    """An ancestor's group holds work back only by its budget."""
    slots = math.inf
    if group == groups.group_of(operation):
        slots, _ = groups.slots(evidence, group, call.sent_at, call.ended_at)
    budget = min(groups.possible(evidence, group, "budget_usd", call.sent_at, call.ended_at))
    return all(
        state.active < slots and state.cost.reaches(budget) > call.ended_at + evidence.drift
        for state in groups.groups(evidence)[group].between(*span)
    )


def _awaits_original(evidence, change, span):
    original = evidence.between((*change.key[:2], change.operation.rerun_of), *span)
    return any(is_winding_down(it.operation) for it in original)


def _reserving(evidence, change):
    """The event, at or before this one, that reserved the queued work, and its lease's length."""
    while change.before is not None and change.before.state == pb.STATE_QUEUED:
        change = evidence.as_of(change.key, change.revision - 1)
    for write in evidence.writes.get((change.event.cause, change.stamp), [])[:1]:
        if change.event.cause == CAUSE_REPORT and write.command.reserve:
            claims = evidence.writes[CAUSE_CLAIM, change.before.holder.worker]
            return change, micros(claims[0].command.duration)
        request = write.call.request
        if write.call.method == "Create" and request.HasField("lease"):
            return change, micros(request.lease.duration)
    return None


def _reservations_hold(evidence):
    """Until one runs out, only a claim that names the work takes it, and it is not cancelled."""
    named = defaultdict(list)
    for call in evidence.answered("Claim"):
        for id in call.request.filter.ids:
            named[*scope_of(call.request), id].append(call)
    for change in evidence.log.values():
        if change.before is None or change.before.state != pb.STATE_QUEUED:
            continue
        claims = evidence.writes.get((CAUSE_CLAIM, change.stamp), [])[:1]
        taken = any(
            write.call.method != "Create" and not write.call.request.filter.ids for write in claims
        )
        lapsed = change.event.cause == CAUSE_TIMER and change.operation.state == pb.STATE_CANCELLED
        if not (taken or lapsed) or not (reserved := _reserving(evidence, change)):
            continue
        (first, lease), at = reserved, groups.took_effect_at(evidence, change)
        renewals = [
            call.sent_at - evidence.drift
            for call in named[change.key]
            if call.ended_at + evidence.drift < at and not call.response.claim_token
        ]
        # Work that was reserved at its creation is cancelled, and never left to others.
        never_free = taken and first.event.cause == CAUSE_CREATE
        if never_free or at < max([first.at, *renewals * lapsed]) + lease:
            yield change.key, f"at revision {change.revision}, it lost its reservation too soon"
