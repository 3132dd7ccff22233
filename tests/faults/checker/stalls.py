"""Live, for stalls: a silent attempt fails after its `stall_timeout`, and no other does."""

import math
from collections import Counter, defaultdict

from runwatch.v1 import operation_pb2 as pb
from tests.faults.checker.answers import has_stalled, key_of
from tests.faults.checker.evidence import shared
from tests.faults.checker.stored_clock import micros
from tests.faults.checker.timers import LATEST_TIMER, outages, undisturbed
from tests.faults.history import SECOND

_AT_WORK = (pb.STATE_STARTING, pb.STATE_RUNNING)


def live(evidence):
    for change in evidence.log.values():
        if has_stalled(change.before, change.operation):
            problem = _too_soon(evidence, change) or _too_late(evidence, change)
        else:
            problem = _may_stall(change.before) and _too_late(evidence, change)
        if problem:
            yield change.key, f"at revision {change.revision}, {problem}"


def _may_stall(operation):
    return (
        operation is not None
        and operation.policy.HasField("stall_timeout")
        and operation.state in _AT_WORK
        and not operation.cancel_requested
    )


def _too_soon(evidence, change):
    before, read = change.before, evidence.clock.read
    if not _may_stall(before):
        return "it stalled although it was not at work under a stall_timeout"
    silent_since = read(change.operation.state_changed_at) - micros(before.policy.stall_timeout)
    if read(before.last_active_at) > silent_since:
        return "it stalled before its stall_timeout had passed"
    for call in _signs_of_work(evidence)[change.key]:
        if call.method != "Append" or not call.ok or call.request.request_id in _repeated(evidence):
            continue
        sent_at, answered_at = call.sent_at - evidence.drift, call.ended_at + evidence.drift
        if silent_since < sent_at and answered_at < change.at:
            return "it stalled although it had appended output"
    for key in evidence.descendants.get(change.key, ()):
        below = evidence.as_of(key, change.revision)
        if below and not (below.operation.done and read(below.operation.ended_at) <= silent_since):
            return f"it stalled while it waited for {key[2]}"
    return None


def _too_late(evidence, change):
    """A parent is left out, since it may have been waiting for its children."""
    if change.key in evidence.descendants:
        return None
    active_at = max(
        [
            evidence.clock.read(change.before.last_active_at),
            *(
                call.ended_at if call.ok else math.inf
                for call in _signs_of_work(evidence)[change.key]
                if call.sent_at - evidence.drift <= change.at
            ),
        ]
    )
    # Each outage starts the count again, so one after another can put a stall off for long.
    resumed = [it.ended_at for it in outages(evidence.history) if it.began_at < change.at]
    due_at = max([active_at, *resumed]) + micros(change.before.policy.stall_timeout)
    late = undisturbed(evidence.history, due_at, change.at) if due_at < change.at else 0
    return late > LATEST_TIMER and f"its stall was overdue by {late // SECOND} s"


@shared
def _signs_of_work(evidence):
    """By operation, the appends and reports that may have counted."""
    found = defaultdict(list)
    for call in evidence.calls["Append"]:
        if call.may_have_effect:
            found[key_of(call.request)].append(call)
    for write in evidence.reports:
        if write.may_have_effect:
            found[write.key].append(write.call)
    return found


@shared
def _repeated(evidence):
    """The appends that were sent more than once. A repeat is answered, and is no activity."""
    sent = Counter(call.request.request_id for call in evidence.calls["Append"])
    return {id for id, count in sent.items() if count > 1}
