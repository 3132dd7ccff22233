"""Limited, for winding down: it begins when the server takes work from its holder, and only then.

It ends at the holder's release or after the grace. limits.py sees that the slot and the locks are
kept for just that long.
"""

import math
from collections import defaultdict

from runwatch.v1.event_pb2 import CAUSE_REPORT, CAUSE_TIMER
from tests.faults.checker.answers import ending_code, has_stalled, is_winding_down, update_names
from tests.faults.checker.claims import all_claims, claim_of_each_token
from tests.faults.checker.groups import took_effect_at
from tests.faults.checker.stored_clock import micros
from tests.faults.checker.timers import LATEST_TIMER, outages
from tests.faults.history import SECOND

_TAKEN_AWAY = {"deadline", "max_runtime", "budget_reached", "group_budget_reached"}
_TAKEN_AWAY |= {"approval_rejected", "approval_expired"}
# After an outage, a holder gets its whole grace again, and at least this long.
_SHORTEST_EXTENSION = 5 * SECOND


def limited(evidence):
    for change in evidence.log.values():
        if problem := _wrong_step(evidence, change):
            yield change.key, f"at revision {change.revision}, {problem}"
    owners, releases = claim_of_each_token(evidence), defaultdict(list)
    for write in evidence.reports:
        claim = owners.get(write.command.claim_token)
        if claim and claim.key == write.key and "release" in update_names(write.command):
            releases[claim].append(write)
    for claim in all_claims(evidence).values():
        last_at = claim.wound_down_at if claim.winds_down else claim.ended_at
        if any(it.ok and it.call.ended_at + evidence.drift < last_at for it in releases[claim]):
            yield claim.key, f"the release of {claim.stamp} was answered, and had no effect"
        if claim.winds_down and (problem := _wrong_end(evidence, claim, releases[claim])):
            yield claim.key, f"the winding down of {claim.stamp} {problem}"


def _wrong_step(evidence, change):
    operation, is_due = change.operation, _is_taken_away(evidence, change)
    if not is_winding_down(operation):
        return is_due and "it was taken from its holder, and did not wind down"
    until, grace = evidence.clock.read(operation.winding_down_until), _grace(operation)
    # A time that is still to come may be read by the offset of a later step of the clock.
    error = 2 * evidence.drift
    if not is_winding_down(change.before):
        if not is_due:
            return "it began to wind down without cause"
        is_right = abs(until - _deadline(evidence, operation)) <= error
        return not is_right and "it was given another time to wind down than its grace"
    # A queued retry's timer may have been due before the grace was over, and fire after that.
    earliest = took_effect_at(evidence, change) - error
    if not earliest < until <= change.at + max(grace, _SHORTEST_EXTENSION) + error:
        return "its winding down outlasts its grace"
    return None


def _is_taken_away(evidence, change):
    before, operation = change.before, change.operation
    if before is None or not before.HasField("holder"):
        return False
    if ending_code(operation) not in _TAKEN_AWAY and not has_stalled(before, operation):
        return False
    # A report may give the claim up, and only then reach the budget.
    gave_up = any(it.WhichOneof("update") in ("fail", "requeue") for it in evidence.updates(change))
    return _grace(operation) > 0 and not gave_up


def _wrong_end(evidence, claim, releases):
    history, end, drift = evidence.history, claim.wound_down, evidence.drift
    if claim.ended_at < history.calm_at and claim.wound_down_at - drift > history.settled_at > 0:
        return "was not over long after the workers had died"
    if end is None:
        return None
    deadline = _deadline(evidence, claim.end.operation)
    extension = max(_grace(end.operation), _SHORTEST_EXTENSION)
    extended = [it.ended_at + extension for it in outages(history) if it.began_at < end.at + drift]
    if (late := end.at - max([deadline, *extended])) > LATEST_TIMER:
        return f"outlasted its grace by {late // SECOND} s"
    if end.event.cause == CAUSE_TIMER:
        return end.at < deadline and "ended before its grace had passed"
    was_asked = end.event.cause == CAUSE_REPORT and any(
        write.may_have_effect
        and write.call.sent_at - drift <= end.at
        and end.at <= (write.call.ended_at + drift if write.ok else math.inf)
        for write in releases
    )
    return not was_asked and "ended although that claim had not released"


def _grace(operation):
    return micros(operation.policy.cancel_grace)


def _deadline(evidence, operation):
    return evidence.clock.read(operation.state_changed_at) + _grace(operation)
