"""Live: timers fire, and dead workers' work moves on."""

from collections import Counter

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_REPORT, CAUSE_TIMER
from tests.faults.checker.claims import all_claims, claim_of_each_token, renewals
from tests.faults.history import SECOND

# Not a test of speed: a loaded machine must pass.
LATEST_TIMER = 15 * SECOND
# So many unconfirmed claims in a row may run out without using an attempt.
_FREE_LOSSES = 3


def live(evidence):
    history = evidence.history
    for key, story in evidence.stories.items():
        by_then = [change for change in story if change.at - evidence.drift <= history.settled_at]
        # A request that was on its way may have begun something after the calm.
        if by_then and by_then[-1].at < history.calm_at and not by_then[-1].operation.done:
            if worker := by_then[-1].operation.holder.worker:
                yield key, f"the dead worker's claim {worker} was never taken away"
            elif by_then[-1].operation.cancel_requested:
                yield key, "it was cancelled, and never ended"
        for change in story:
            operation, revision = change.operation, change.revision
            at_rest = operation.done or operation.state == pb.STATE_QUEUED
            if at_rest and any(not m.HasField("down_at") for m in operation.job.machines):
                yield key, f"at revision {revision}, nobody works and a machine still costs"
            # winding_down.py judges the timer that ends a winding down.
            moved = change.event.previous_state != operation.state
            if change.event.cause == CAUSE_TIMER and at_rest and moved:
                due_at = evidence.clock.read(operation.state_changed_at)
                late = undisturbed(history, due_at, change.at)
                if late > LATEST_TIMER:
                    yield key, f"the timer of revision {revision} was {late // SECOND} s late"
    for call, _, key, _, operation in evidence.sightings:
        if operation is not None and operation.reserved_by and call.sent_at > history.restarted_at:
            yield key, f"it is still reserved for the dead worker {operation.reserved_by}"
    yield from _only_confirmed_claims_use_attempts(evidence)


def _only_confirmed_claims_use_attempts(evidence):
    owners, free_losses = claim_of_each_token(evidence), Counter()
    tokens = [token for call in evidence.renewing for token in call.request.claim_tokens]
    tokens += [
        writes[0].command.claim_token
        for (cause, _), writes in evidence.writes.items()
        if cause == CAUSE_REPORT
    ]
    used = {owners[token] for token in tokens if token}
    for claim in all_claims(evidence).values():
        # An approval spares attempts by rules of its own.
        if not (claim.ran_out and claim.writes) or claim.end.before.run.approvals:
            continue
        before, after = claim.end.before, claim.end.operation
        was_free = not after.done and after.attempt == before.attempt
        is_spared = claim.writes[0].command.confirm or claim.was_handed_back
        may_be_free = is_spared and free_losses[claim.key] < _FREE_LOSSES
        if was_free and (not may_be_free or claim.was_heard or renewals(evidence)[claim]):
            yield claim.key, f"{claim.stamp} ran out, and used no attempt"
        elif not was_free and may_be_free and (claim.was_handed_back or claim not in used):
            yield claim.key, f"{claim.stamp} was never confirmed, and used an attempt"
        free_losses[claim.key] = free_losses[claim.key] + 1 if was_free else 0


def undisturbed(history, start, end):
    """The time between two moments, less that of the faults of servers and the database."""
    # The last crash follows the settling, and is not among the faults.
    end = min(end, history.settled_at or end)
    return (end - start) - sum(
        max(0, min(end, fault.ended_at) - max(start, fault.began_at)) for fault in outages(history)
    )


def outages(history):
    """The faults that may have kept every server from committing."""
    words = ("server", "database", "restore")
    return [fault for fault in history.faults if any(word in fault.kind for word in words)]
