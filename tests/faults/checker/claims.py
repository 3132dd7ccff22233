"""Fenced: who held each operation, and who changed it."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_REPORT, CAUSE_TIMER
from tests.faults.checker.answers import (
    claims_in,
    has_stalled,
    is_winding_down,
    key_of,
    update_names,
)
from tests.faults.checker.evidence import Change, shared


@dataclass(eq=False)
class Claim:
    key: tuple[str, str, str]
    stamp: str
    attempt: int
    # Which of its operation's claims it is, from 1.
    number: int = 0
    # The events that granted it and that ended it. One that a recovery undid has neither.
    grant: Change | None = None
    end: Change | None = None
    # The event that ended its winding down.
    wound_down: Change | None = None
    # The requests that asked for it.
    writes: list = field(default_factory=list)

    @property
    def ended_at(self):
        if self.grant is None:
            return -math.inf
        return self.end.at if self.end else math.inf

    @property
    def winds_down(self):
        return self.end is not None and is_winding_down(self.end.operation)

    @property
    def wound_down_at(self):
        return self.wound_down.at if self.wound_down else math.inf

    @property
    def ran_out(self):
        if self.end is None or self.end.event.cause != CAUSE_TIMER:
            return False
        if has_stalled(self.end.before, operation := self.end.operation):
            return False
        return not operation.done or operation.attempts[-1].failure.code == "worker_lost"

    @property
    def was_heard(self):
        """Whether an event before its end shows that its holder was heard after the grant."""
        return self.end.before.holder.last_heard_at != self.grant.operation.holder.last_heard_at

    @property
    def numbered_calls(self):
        """The calls of a session that may have made it, unless it counts as received."""
        calls = [write.call for write in self.writes if write.may_have_effect]
        return calls if all(call.request.session.call for call in calls) else []

    @property
    def is_of_create(self):
        return any(write.call.method == "Create" for write in self.writes)

    @property
    def was_handed_back(self):
        """That acts as of its commit, where a lease runs out as of its own earlier end."""
        if not (self.ran_out and self.numbered_calls):
            return False
        return self.end.operation.state_changed_at == self.end.operation.updated_at

    def held_until(self, revision):
        """Whether it held the operation as that event found it."""
        last = self.end.revision if self.end else math.inf
        return self.grant is not None and self.grant.revision < revision <= last

    def wound_down_until(self, revision):
        """Whether it was winding down as that event found it."""
        last = self.wound_down.revision if self.wound_down else math.inf
        return self.winds_down and self.end.revision < revision <= last


@shared
def all_claims(evidence):
    """By key and stamp."""
    claims = {}
    for key, story in evidence.stories.items():
        held, stopping, count = None, None, 0
        for change in story:
            if held and change.operation.holder.worker != held.stamp:
                held.end, stopping, held = change, held, None
            if stopping and not is_winding_down(change.operation):
                stopping.wound_down, stopping = change, None
            if change.event.cause == CAUSE_CLAIM:
                writes = evidence.writes.get((CAUSE_CLAIM, change.stamp), [])
                attempt, count = change.operation.attempt, count + 1
                held = Claim(key, change.stamp, attempt, count, change, writes=writes)
                claims[key, change.stamp] = held
    return claims


@shared
def claim_of_each_token(evidence):
    claims, owners = all_claims(evidence), {}
    for call in evidence.claiming:
        for _, response in call.responses + call.doubtful:
            for given in claims_in(response):
                key, stamp = key_of(given.operation), call.request.lease.worker
                claim = claims.get((key, stamp))
                # After a recovery, a repeat of the request may have made a new claim.
                if claim is None or claim.grant.revision > given.operation.revision:
                    claim = Claim(key, stamp, given.operation.attempt)
                owners[given.claim_token] = claim
    return owners


@shared
def renewals(evidence):
    """When each claim last sent a heartbeat or a renewal that was answered as holding."""
    owners, sent_at = claim_of_each_token(evidence), defaultdict(int)
    for call in (call for call in evidence.renewing if call.ok):
        for token in set(call.request.claim_tokens) - set(call.response.lost_tokens):
            sent_at[owners[token]] = call.sent_at
    return sent_at


def fenced(evidence):
    """What lost claims did is judged in lost_claims.py, and how long leases last in leases.py."""
    for key, story in evidence.stories.items():
        holder, ever_claimed = "", False
        for change in story:
            cause, where = change.event.cause, f"at revision {change.revision}"
            if cause == CAUSE_CLAIM:
                ever_claimed = True
                if holder:
                    yield key, f"{where}, {change.stamp} claimed it while {holder} held it"
            elif change.operation.holder.worker not in (holder, ""):
                yield key, f"{where}, it changed hands without a claim"
            report = evidence.command(change, CAUSE_REPORT)
            unclaimed = report and not (report.claim_token or report.force)
            if ever_claimed and unclaimed and update_names(report) != {"renew_link"}:
                yield key, f"{where}, a report without a claim changed it"
            holder = change.operation.holder.worker
    yield from _heartbeats_tell_the_truth(evidence, claim_of_each_token(evidence))


def _heartbeats_tell_the_truth(evidence, owners):
    for call in (call for call in evidence.renewing if call.ok):
        for token in call.request.claim_tokens:
            claim = owners[token]
            if call.token != claim.key[0]:
                continue
            if token not in call.response.lost_tokens:
                if claim.ended_at + evidence.drift < call.sent_at:
                    yield claim.key, f"a heartbeat renewed the lost claim {claim.stamp}"
            elif claim.ended_at - evidence.drift > call.ended_at:
                yield claim.key, f"a heartbeat called {claim.stamp} lost while it held"
