"""A lease lasts for its length, and longer only through an outage or while its stream is open."""

import itertools
import math

from tests.faults.checker import sessions
from tests.faults.checker.claims import all_claims, renewals
from tests.faults.checker.evidence import shared
from tests.faults.checker.groups import time_is_unknown, took_effect_at
from tests.faults.checker.stored_clock import micros
from tests.faults.checker.timers import outages
from tests.faults.history import SECOND

# A stream brings a response every second, and pings end one that is cut off within 8 s more. The
# rest allows for a caller that is frozen or starved.
_STREAM_OUTLASTS_ITS_RESPONSES = 15 * SECOND
# A server extends leases after 3 s without a commit.
_SHORTEST_PAUSE = 2.5 * SECOND


def fenced(evidence):
    for claim in _expired(evidence):
        reported_at = evidence.clock.read(claim.end.before.holder.last_heard_at)
        heard_at = max(renewals(evidence)[claim] - evidence.drift, reported_at)
        if claim.ended_at < heard_at + _length(claim):
            yield claim.key, f"{claim.stamp} was taken away before its lease ran out"


def live(evidence):
    for claim in extended(evidence):
        if _ran_out_at(evidence, claim) > _kept_until(evidence, claim) + _length(claim):
            yield claim.key, f"{claim.stamp} outlasted its lease, with no stream to keep it"


def extended(evidence):
    """The claims that surely outlasted their leases, with no outage to explain that."""
    return [
        claim
        for claim in _expired(evidence)
        if not time_is_unknown(claim.end)
        and _ran_out_at(evidence, claim) > _last_heard_by(evidence, claim) + _length(claim)
        and not any(
            start < claim.ended_at and claim.grant.at < end for start, end in _pauses(evidence)
        )
    ]


def _expired(evidence):
    claims = all_claims(evidence).values()
    return [
        claim for claim in claims if claim.ran_out and claim.writes and not claim.was_handed_back
    ]


def _length(claim):
    return micros(claim.writes[0].command.duration)


def _ran_out_at(evidence, claim):
    """At the earliest, by its callers' clock."""
    return took_effect_at(evidence, claim.end) - evidence.drift


def _over_by(call):
    """A call whose outcome is unknown may take effect at any later time."""
    return call.ended_at if call.ok or call.refused else math.inf


def _last_heard_by(evidence, claim):
    """A repeat of the request that claimed counts too."""
    calls = [*sessions.naming(evidence)[claim], *(write.call for write in claim.writes)]
    end = took_effect_at(evidence, claim.end) + evidence.drift
    return max((_over_by(call) for call in calls if call.sent_at < end), default=math.inf)


def _kept_until(evidence, claim):
    """The last moment at which the claim may have been in a session whose stream was open."""
    streams = sessions.calls_by_session(evidence, "OpenSession")
    ends = [
        max([call.sent_at, *(at for at, _ in call.responses + call.doubtful)])
        + _STREAM_OUTLASTS_ITS_RESPONSES
        for id in sessions.sessions_of(evidence, claim)
        for call in streams[claim.key[0], id]
        if call.sent_at < claim.ended_at + evidence.drift
    ]
    # The Python client's streams are not recorded.
    if isinstance(claim.writes[0].call.server, str):
        ends.append(math.inf)
    # A renewal that names it again brings it back, but is then the last that was heard of it.
    left_by = min(
        (call.ended_at for call in sessions.leavings(evidence, claim) if call.ok), default=math.inf
    )
    has_returned = any(
        call.method == "RenewSession" and _over_by(call) > left_by
        for call in sessions.naming(evidence)[claim]
        if call.sent_at < claim.ended_at + evidence.drift
    )
    return min(max(ends, default=0), math.inf if has_returned else left_by)


@shared
def _pauses(evidence):
    """The periods in which, or at whose end, a server may have found an outage or a stall."""
    history, times = evidence.history, (change.at for change in evidence.log.values())
    steps = [fault for fault in history.faults if "clock" in fault.kind]
    return [
        *((fault.began_at, fault.ended_at + SECOND) for fault in outages(history) + steps),
        *(
            (start, end)
            for start, end in itertools.pairwise(times)
            if end - start > _SHORTEST_PAUSE
        ),
        # The last crash is not among the faults.
        (history.settled_at or math.inf, math.inf),
    ]
