"""Live, for trees: a cancel reaches all that lies below it, in time, and nothing else."""

import math
from collections import defaultdict
from typing import NamedTuple

from runwatch.v1.event_pb2 import CAUSE_CANCEL, CAUSE_CLAIM, CAUSE_CREATE, CAUSE_TIMER
from runwatch.v1.operation_pb2 import STATE_SUCCEEDED
from tests.faults.checker.answers import is_stopping, key_of, stops_its_tree
from tests.faults.checker.evidence import shared
from tests.faults.checker.timers import LATEST_TIMER, undisturbed
from tests.faults.history import SECOND

_VERBS = {CAUSE_CREATE: "created", CAUSE_CLAIM: "claimed"}


class _Stop(NamedTuple):
    """After this revision and this time, all that lies below an operation is owed a cancel."""

    revision: int
    at: int
    id: str


def live(evidence):
    for key, story in evidence.stories.items():
        if stops := [stop for it in evidence.ancestors[key] for stop in _stops(evidence, it)]:
            yield from _nothing_escapes(story, min(stops))
            yield from _comes_in_time(evidence, story, min(stops))
    for change in evidence.log.values():
        if change.event.cause == CAUSE_CANCEL and not _has_a_cause(evidence, change):
            detail = change.operation.cancel_detail
            problem = f"nothing explains its cancel by {detail.actor!r} for {detail.reason!r}"
            yield change.key, f"at revision {change.revision}, {problem}"


def may_be_stopped(evidence, key, at):
    """Whether it, or work above it, may by then have been cancelled or have ended badly."""
    for one in evidence.line_of(key):
        times = [call.sent_at for call in _requests(evidence)[one]]
        if logged := _logged_stop(evidence, one):
            times.append(logged.at)
        if min(times, default=math.inf) - evidence.drift <= at:
            return True
    return False


def _nothing_escapes(story, stop):
    """Only a timer that was due may come before the cancel."""
    for change in story:
        cause = change.event.cause
        if change.revision <= stop.revision or cause in (CAUSE_CANCEL, CAUSE_TIMER):
            continue
        if change.before is None or not is_stopping(change.before):
            problem = f"it was {_VERBS.get(cause, 'changed')} below {stop.id}, which was stopped"
            yield change.key, f"at revision {change.revision}, {problem}"


def _comes_in_time(evidence, story, stop):
    history, key = evidence.history, story[0].key
    got_at = next((change.at for change in story if is_stopping(change.operation)), math.inf)
    log_ends_at = evidence.log[history.log[-1].revision].at
    if (late := undisturbed(history, stop.at, min(got_at, log_ends_at))) > LATEST_TIMER:
        yield key, f"it outlived the cancel of {stop.id} by {late // SECOND} s"
    # The harness waits for these cancels by reads alone, since a write would bring them about.
    parent = _logged_stop(evidence, evidence.ancestors[key][0])
    if parent and parent.at < history.calm_at and got_at - evidence.drift > history.settled_at > 0:
        yield key, "it was still not cancelled long after its parent was stopped"


def _has_a_cause(evidence, change):
    detail = change.operation.cancel_detail
    if change.event.actor != detail.actor:
        return False
    for key in evidence.line_of(change.key):
        names_it = key != change.key and detail.reason.startswith(f"{key[2]} ")
        if names_it and not detail.actor and not detail.on_behalf_of:
            ancestor = evidence.as_of(key, change.revision).operation
            return ancestor.done and ancestor.state != STATE_SUCCEEDED
        if (names_it or key == change.key) and any(
            call.sent_at - evidence.drift <= change.at
            and (detail.actor, detail.on_behalf_of) == (call.token, call.request.on_behalf_of)
            and detail.reason.endswith(call.request.reason)
            and (names_it or detail.reason == call.request.reason)
            for call in _requests(evidence)[key]
        ):
            return True
    return False


@shared
def _stops(evidence, key):
    """A cancel of finished work makes no event, so it is known only by its answer."""
    stops = [
        _Stop(evidence.span(call, call.ended_at)[1], call.ended_at + evidence.drift, key[2])
        for call in _requests(evidence)[key]
        if call.ok and (call.method == "Cancel" or evidence.known(key, call.sent_at))
    ]
    if logged := _logged_stop(evidence, key):
        stops.append(_Stop(logged.revision, logged.at, key[2]))
    return stops


@shared
def _logged_stop(evidence, key):
    return next((it for it in evidence.stories[key] if stops_its_tree(it.operation)), None)


@shared
def _requests(evidence):
    """For each operation, the calls that may have cancelled it by its id or by a group."""
    found = defaultdict(list)
    for call in (call for call in evidence.calls["Cancel"] if call.may_have_effect):
        if call.token == (key := key_of(call.request))[0]:
            found[key].append(call)
    for call in (call for call in evidence.calls["CancelGroup"] if call.may_have_effect):
        for key in evidence.with_descendants(evidence.members(call, call.request.group_id)):
            found[key].append(call)
    return found
