"""Each account's slots, replayed from the log, and the limits that it may have had."""

import math
from collections import Counter, defaultdict

from tests.faults.checker import groups
from tests.faults.checker.answers import scope_of
from tests.faults.checker.evidence import shared

DEFAULT = "*"


def account_of(operation):
    return (*scope_of(operation), operation.account)


def limit_in(message):
    return message.max_parallel if message.HasField("max_parallel") else math.inf


@shared
def slots(evidence):
    """For each account, how much of its work is active and has nothing unfinished below it."""
    timelines = defaultdict(lambda: groups.Timeline(0))
    latest, unfinished_below, taking = {}, Counter(), defaultdict(bool)
    for change in evidence.log.values():
        latest[change.key] = change.operation
        was_unfinished = change.before is not None and not change.before.done
        for ancestor in evidence.ancestors[change.key]:
            unfinished_below[ancestor] += (not change.operation.done) - was_unfinished
        changes = Counter()
        for key in evidence.line_of(change.key):
            takes = groups.is_active(latest[key]) and not unfinished_below[key]
            changes[account_of(latest[key])] += takes - taking[key]
            taking[key] = takes
        for account, more in changes.items():
            timelines[account].set(change.revision, timelines[account].latest + more)
    return timelines


def limits(evidence, account, start, end):
    """Each limit that may have applied to it between two times. No limit is infinity."""

    def possible(name):
        calls = _settings(evidence)[*account[:2], name]
        return {value for value, _ in groups.standing(evidence, calls, start, end)}

    if not account[2]:
        return {math.inf}
    own = possible(account[2])
    return own - {math.inf} | possible(DEFAULT) if math.inf in own else own


def had_room(evidence, account, call, span):
    """Whether it surely had a free slot throughout a call."""
    limit = min(limits(evidence, account, call.sent_at, call.ended_at))
    return all(taken < limit for taken in slots(evidence)[account].between(*span))


def misstated(evidence, account, active, limit, span, times):
    """What is wrong with an account's count and limit, unless each was true at some moment."""
    if active not in slots(evidence)[account].between(*span):
        return f"counts {active} of the slots of {account[2]} as taken, which they were not"
    if limit not in limits(evidence, account, *times):
        return f"gives {account[2]} a limit of {limit}, which it did not have"
    return None


@shared
def _settings(evidence):
    found = defaultdict(list)
    for call in evidence.calls["SetAccount"]:
        request = call.request
        if call.may_have_effect and (request.clear or request.HasField("max_parallel")):
            found[*scope_of(request), request.account].append((limit_in(request), call))
    return found
