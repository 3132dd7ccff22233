"""What a claim may still do once it is over: all of that is taken from it, and nothing else."""

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_REPORT
from tests.faults.checker.answers import ending_code, key_of, update_names
from tests.faults.checker.claims import claim_of_each_token

_FROM_ANY_CLAIM = {"spend", "release"}
_WHILE_WINDING_DOWN = _FROM_ANY_CLAIM | {"artifact", "checkpoint"}
# What any event may show anew, and what spend changes. money.py judges the amounts.
_PASSING = ["revision", "updated_at", "blocker", "queue_reason", "reserved_by", "next_attempt_at"]
_PASSING += ["last_active_at"]
_AMOUNTS = ["cost_usd", "spend_usd", "late_spend_usd", "tree"]


def fenced(evidence):
    owners = claim_of_each_token(evidence)
    for change in evidence.log.values():
        report = evidence.command(change, CAUSE_REPORT)
        claim = report and owners.get(report.claim_token)
        if not claim or (claim.key == change.key and claim.held_until(change.revision)):
            continue
        who = f"at revision {change.revision}, the lost claim {claim.stamp}"
        is_stopping = claim.wound_down_until(change.revision)
        allowed = _WHILE_WINDING_DOWN if is_stopping else _FROM_ANY_CLAIM
        if claim.key != change.key:
            yield change.key, f"{who} of another operation changed it"
        elif not update_names(report) <= allowed or _changes_more(change, is_stopping):
            yield change.key, f"{who} changed it"
        elif _renews_the_lease(evidence, change):
            yield change.key, f"{who} renewed its successor's lease"


def conserved(evidence):
    owners = claim_of_each_token(evidence)
    for write in evidence.reports:
        if not write.refused or not (names := update_names(write.command)) <= _FROM_ANY_CLAIM:
            continue
        call, key, claim = write.call, write.key, owners.get(write.command.claim_token)
        if write.reason == "NOT_FOUND" and evidence.may_be_deleted(key, call.ended_at):
            continue
        if claim is None:
            if "release" not in names and _relay_may_report(evidence, write):
                yield key, f"a relay's spend was refused: {write.reason}"
        elif claim.key == key and claim.grant:
            may_hold = claim.ended_at + evidence.drift > call.sent_at
            if not ("release" in names and may_hold and write.reason == "WRONG_STATE"):
                yield key, f"the {max(names)} of {claim.stamp} was refused: {write.reason}"


def durable(evidence):
    """Until it has wound down, a holder is never refused its output, artifacts and checkpoint."""
    owners = claim_of_each_token(evidence)
    refused = [
        (call, call.request, call.reason) for call in evidence.calls["Append"] if call.refused
    ]
    refused += [
        (write.call, write.command, write.reason)
        for write in evidence.reports
        if write.refused and update_names(write.command) <= _WHILE_WINDING_DOWN - {"release"}
    ]
    for call, request, reason in refused:
        claim = owners.get(request.claim_token)
        is_its_own = claim and claim.key == key_of(request)
        if is_its_own and claim.winds_down and call.ended_at + evidence.drift < claim.wound_down_at:
            yield claim.key, f"{request.request_id} was refused before it had wound down: {reason}"


def _relay_may_report(evidence, write):
    first, last = evidence.span(write.call, write.call.ended_at)
    known = evidence.as_of(write.key, first)
    if known is None or write.command.attempt > known.operation.attempt:
        return False
    return all(it.event.cause != CAUSE_CLAIM for it in evidence.between(write.key, 0, last))


def _changes_more(change, is_stopping):
    before, after = change.before, change.operation
    if not before.done and ending_code(after) == "budget_reached":
        return not after.policy.budget_usd
    return _rest(before, is_stopping) != _rest(after, is_stopping)


def _rest(shown, is_stopping):
    """Without what a lost claim may change, and what changes between events."""
    operation = pb.Operation()
    operation.CopyFrom(shown)
    for name in _PASSING + _AMOUNTS + ["artifacts", "has_checkpoint"] * is_stopping:
        operation.ClearField(name)
    # winding_down.py judges who may end that.
    operation.ClearField("winding_down_until")
    if operation.HasField("holder"):
        operation.holder.CopyFrom(pb.Holder(worker=shown.holder.worker))
    for attempt in operation.attempts:
        attempt.ClearField("cost_usd")
    # These move with the wall clock.
    for stretch in (*operation.attempts, *operation.job.machines):
        stretch.ClearField("clock_step")
    for approval in operation.run.approvals:
        approval.ClearField("expires_at")
    return operation


def _renews_the_lease(evidence, change):
    """The holder may have been heard from in the same commit, which makes no event."""
    holder, heard_before = change.operation.holder, change.before.holder.last_heard_at
    if not heard_before != holder.last_heard_at == change.operation.updated_at:
        return False
    owners = claim_of_each_token(evidence)
    tokens = {token for token, claim in owners.items() if claim.stamp == holder.worker}
    calls = [it.call for it in evidence.reports if it.command.claim_token in tokens]
    calls += [it for it in evidence.calls["Append"] if it.request.claim_token in tokens]
    calls += [it for it in evidence.renewing if tokens & {*it.request.claim_tokens}]
    return not any(
        call.sent_at - evidence.drift <= change.at
        and (not call.ok or change.at <= call.ended_at + evidence.drift)
        for call in calls
    )
