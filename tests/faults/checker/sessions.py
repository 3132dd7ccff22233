"""What sessions add to claims: hand-backs, settled calls, notices and the news in renewals."""

import math
from collections import defaultdict

from tests.faults.checker.answers import key_of
from tests.faults.checker.claims import all_claims, claim_of_each_token, renewals
from tests.faults.checker.evidence import shared


def fenced(evidence):
    yield from _hand_backs_are_asked_for(evidence)
    yield from _settled_calls_claim_nothing(evidence)
    yield from _renewals_tell_of_cancels(evidence)
    for call in evidence.calls["OpenSession"]:
        for at, response in call.responses:
            for notice in response.notices:
                yield from _notice_is_true(evidence, call, at, notice)


def live(evidence):
    for claim in all_claims(evidence).values():
        if not claim.numbered_calls or claim.is_of_create:
            continue
        named_at = min((call.sent_at for call in naming(evidence)[claim]), default=math.inf)
        settled_at = _settled_at(evidence, claim)
        if settled_at < min(named_at, claim.ended_at - evidence.drift):
            yield claim.key, f"{claim.stamp} was never named, and outlived its settled call"


@shared
def naming(evidence):
    """For each claim, the calls that carried its token."""
    owners, found = claim_of_each_token(evidence), defaultdict(list)
    carried = [(write.command.claim_token, write.call) for write in evidence.reports]
    carried += [(call.request.claim_token, call) for call in evidence.calls["Append"]]
    for call in evidence.renewing:
        tokens = (*call.request.claim_tokens, *getattr(call.request, "left_tokens", ()))
        carried += [(token, call) for token in tokens]
    for token, call in carried:
        if (claim := owners.get(token)) and call.token == claim.key[0]:
            found[claim].append(call)
    return found


def leavings(evidence, claim):
    """The calls that took a claim out of its session."""
    owners = claim_of_each_token(evidence)
    return [
        call
        for call in naming(evidence)[claim]
        if any(owners[token] is claim for token in getattr(call.request, "left_tokens", ()))
    ]


@shared
def calls_by_session(evidence, method):
    """By token and id, since another workspace's token has other sessions."""
    found = defaultdict(list)
    for call in evidence.calls[method]:
        found[call.token, call.request.session_id].append(call)
    return found


def _settling(evidence, claiming):
    """The renewals that settle a call which claims."""
    session = claiming.request.session
    calls = calls_by_session(evidence, "RenewSession")[claiming.token, session.id]
    return [call for call in calls if call.request.settled_call >= session.call]


def _settled_at(evidence, claim):
    """When it was first sure that each call which asked for the claim had been settled."""
    return max(
        min((call.ended_at for call in _settling(evidence, claiming) if call.ok), default=math.inf)
        for claiming in claim.numbered_calls
    )


def _hand_backs_are_asked_for(evidence):
    for claim in all_claims(evidence).values():
        if not claim.was_handed_back:
            continue
        if claim.is_of_create:
            yield claim.key, f"{claim.stamp} was handed back, although a Create had made it"
        early, late = claim.ended_at - evidence.drift, claim.ended_at + evidence.drift
        causes = [
            call
            for claiming in claim.numbered_calls
            for call in _settling(evidence, claiming)
            if call.sent_at <= late and (not call.ok or early <= call.ended_at)
        ]
        left = leavings(evidence, claim)
        if not causes:
            yield claim.key, f"{claim.stamp} was handed back, and its call was not settled"
        elif (
            claim.was_heard
            or renewals(evidence)[claim]
            or any(call.ok and call.ended_at < early for call in left)
            or all(call in naming(evidence)[claim] for call in causes)
        ):
            yield claim.key, f"{claim.stamp} was handed back, although its worker had named it"


def _settled_calls_claim_nothing(evidence):
    for claim in all_claims(evidence).values():
        if claim.numbered_calls and _settled_at(evidence, claim) < claim.grant.at - evidence.drift:
            yield claim.key, f"{claim.stamp} claimed it after that call had been settled"
    for call in evidence.claiming:
        is_refused = call.reason == "WRONG_STATE" and "session.call" in call.message
        if is_refused and all(it.sent_at > call.ended_at for it in _settling(evidence, call)):
            yield (call.token,), f"{call.request.request_id} was refused, and was not settled"


def _renewals_tell_of_cancels(evidence):
    """claims.py judges which tokens they call lost."""
    owners = claim_of_each_token(evidence)
    for call in (call for call in evidence.renewing if call.ok):
        span = evidence.span(call, call.ended_at)
        for token in set(call.request.claim_tokens) - set(call.response.lost_tokens):
            claim, told = owners[token], token in call.response.cancel_requested_tokens
            changes = evidence.between(claim.key, *span)
            if told not in {change.operation.cancel_requested for change in changes}:
                yield claim.key, f"{call.method} was wrong on whether {claim.stamp} is cancelled"


def _notice_is_true(evidence, call, at, notice):
    """Its operation is judged as that of any answer is."""
    claim = claim_of_each_token(evidence).get(notice.claim_token)
    if claim is None:
        # The answer that had this token never arrived.
        key, stamp = key_of(notice.operation), notice.operation.holder.worker
        if not (notice.lost or (claim := all_claims(evidence).get((key, stamp)))):
            yield key, "a notice says that a claim holds it, and none does"
        if claim is None:
            return
    if claim.grant is None or call.token != claim.key[0]:
        if not notice.lost:
            yield claim.key, f"a notice to {call.token} says that {claim.stamp} holds it"
    elif not notice.HasField("operation"):
        if not (notice.lost and evidence.may_be_deleted(claim.key, at)):
            yield claim.key, f"a notice of {claim.stamp} lacks it, and it was not deleted"
    elif key_of(notice.operation) != claim.key:
        yield claim.key, f"a notice of {claim.stamp} shows another operation"
    elif notice.lost == claim.held_until(notice.operation.revision + 1):
        yield claim.key, f"a notice is wrong on whether {claim.stamp} is lost"
    elif notice.claim_token not in call.request.claim_tokens and (
        call.request.session_id not in sessions_of(evidence, claim)
    ):
        yield claim.key, f"a notice of {claim.stamp} went to another session"


def sessions_of(evidence, claim):
    """The ids of the sessions that a claim may have been in."""
    ids = {write.call.request.session.id for write in claim.writes}
    return ids | {getattr(call.request, "session_id", "") for call in naming(evidence)[claim]}
