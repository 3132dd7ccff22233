"""Fenced, Live and Once: who made each change, and when."""

import math
from collections import defaultdict

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_REPORT, CAUSE_TIMER
from tests.faults.checker.evidence import micros, scope_of
from tests.faults.history import SECOND

# Not a test of speed: a loaded machine must pass.
_LATEST_TIMER = 15 * SECOND


def fenced(evidence):
    owners = claim_of_each_token(evidence)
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
            if cause == CAUSE_REPORT and not change.before.done:
                for write in evidence.writes.get((cause, change.stamp), [])[:1]:
                    token = write.command.claim_token
                    if token and owners[token].stamp != holder:
                        yield key, f"{where}, the lost claim {owners[token].stamp} changed it"
                    elif not token and ever_claimed and not write.command.force:
                        yield key, f"{where}, a report without a claim changed it"
            holder = change.operation.holder.worker
    yield from _heartbeats_tell_the_truth(evidence, owners)


def live(evidence):
    history = evidence.history
    for key, story in evidence.stories.items():
        by_then = [change for change in story if change.at <= history.settled_at]
        # A request that was on its way may have begun something after the calm.
        if by_then and by_then[-1].at < history.calm_at and not by_then[-1].operation.done:
            if worker := by_then[-1].operation.holder.worker:
                yield key, f"the dead worker's claim {worker} was never taken away"
            elif by_then[-1].operation.cancel_requested:
                yield key, "it was cancelled, and never ended"
        for change in story:
            operation = change.operation
            at_rest = operation.done or operation.state == pb.STATE_QUEUED
            if at_rest and any(not m.HasField("down_at") for m in operation.job.machines):
                yield key, f"at revision {change.revision}, nobody works and a machine still costs"
            if change.event.cause == CAUSE_TIMER and at_rest:
                late = _undisturbed(history, micros(operation.state_changed_at), change.at)
                if late > _LATEST_TIMER:
                    yield (
                        key,
                        f"the timer of revision {change.revision} was {late // SECOND} s late",
                    )


def once(evidence):
    for (_, stamp), (first, *others) in evidence.effects.items():
        for again in others:
            yield again.key, f"{stamp} took effect at {first.revision} and at {again.revision}"
    for (cause, stamp), writes in evidence.writes.items():
        if len(writes) > 1 and (effects := evidence.effects.get((cause, stamp))):
            yield from _repeats_are_recognised(evidence, stamp, effects[0].key, writes)
    granted = {}
    for call in evidence.answered("Grant"):
        request, scope = call.request, scope_of(call.request)
        if granted.setdefault((scope, request.request_id), request.points) != request.points:
            yield scope, f"the grant {request.request_id} was accepted with two amounts"


def _repeats_are_recognised(evidence, stamp, key, writes):
    answered_at = min((write.call.ended_at for write in writes if write.ok), default=math.inf)
    tokens = {getattr(write.call.response, "claim_token", "") for write in writes if write.ok}
    if len(tokens - {""}) > 1:
        yield key, f"{stamp} was given two claim tokens"
    for write in writes:
        call = write.call
        if call.sent_at < answered_at or write.ok or not (write.refused or call.ok):
            continue
        if write.reason == "CLAIM_LOST" and call.method in ("Claim", "Create"):
            continue
        if not (write.reason == "NOT_FOUND" and evidence.may_be_deleted(key, call.ended_at)):
            yield key, f"a repeat of {stamp} was taken for a new request: {write.reason}"


class _Claim:
    def __init__(self, evidence, stamp, write):
        self.stamp, self.key, self.lease = stamp, write.key, micros(write.command.duration)
        story = evidence.stories.get(self.key, [])
        self.release = next(
            (
                change
                for change in story[1:]
                if change.before.holder.worker == stamp != change.operation.holder.worker
            ),
            None,
        )
        self.released_at = self.release.at if self.release else math.inf

    @property
    def ran_out(self):
        if self.release is None or self.release.event.cause != CAUSE_TIMER:
            return False
        operation = self.release.operation
        return not operation.done or operation.attempts[-1].failure.code == "worker_lost"


def claim_of_each_token(evidence):
    if "claims" not in evidence.memo:
        evidence.memo["claims"] = {
            write.call.response.claim_token: _Claim(evidence, stamp, write)
            for (cause, stamp), writes in evidence.writes.items()
            for write in writes
            if cause == CAUSE_CLAIM and write.ok
        }
    return evidence.memo["claims"]


def _heartbeats_tell_the_truth(evidence, owners):
    heard_at = defaultdict(int)
    for call in evidence.answered("Heartbeat"):
        for token in call.request.claim_tokens:
            claim = owners[token]
            if call.token != claim.key[0]:
                continue
            if token not in call.response.lost_tokens:
                heard_at[token] = call.sent_at
                if claim.released_at < call.sent_at:
                    yield claim.key, f"a heartbeat renewed the lost claim {claim.stamp}"
            elif claim.released_at > call.ended_at:
                yield claim.key, f"a heartbeat called {claim.stamp} lost while it held"
    for token, claim in owners.items():
        if claim.ran_out:
            heard = max(heard_at[token], micros(claim.release.before.holder.last_heard_at))
            if claim.released_at < heard + claim.lease:
                yield claim.key, f"{claim.stamp} was taken away before its lease ran out"


def _undisturbed(history, start, end):
    """The time between two moments, less that of the faults of servers and the database."""
    return (end - start) - sum(
        max(0, min(end, fault.ended_at) - max(start, fault.began_at))
        for fault in history.faults
        if "server" in fault.kind or "database" in fault.kind
    )
