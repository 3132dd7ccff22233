"""Asks for an approval under a claim, and waits for the decision."""

import hashlib
from typing import Any

from runwatch._models.parts import Approval
from runwatch._worker import places, updates
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.phases import Drain
from runwatch._worker.stop_guard import enclosing
from runwatch.shared.errors import AlreadyDone, ClaimLost, InvalidField, WrongState, invalid
from runwatch.v1.run_pb2 import ApprovalRequest
from runwatch.v1.update_pb2 import Update

# A derived key keeps this much of the original one, and so stays within a key's limit.
_STEM_LENGTH = 200


async def require(
    claim: ClaimState, question: ApprovalRequest, checkpoint: Any, ask_again: bool
) -> Approval:
    """Returns the decided approval, or raises Stopped if the work must stop first."""
    saving = [] if checkpoint is None else [updates.save_checkpoint(checkpoint)]
    # From here on the server decides whether the work goes on.
    claim.optional, claim.asking, approval = False, True, None
    try:
        while approval is None:
            claim.raise_if_stopped()
            snapshots = claim.snapshots
            key = await _ask(claim, question, saving, ask_again)
            async with places.waiting({claim, *enclosing.get()}, claim.runtime):
                approval = await _decision(claim, key, snapshots)
    except (AlreadyDone, ClaimLost):
        # A rejection can end the work just as the question is repeated.
        claim.raise_if_stopped()
        raise
    finally:
        claim.asking = False
    if not claim.stop_reason:
        # Until it hears from us, the server assumes that what was approved has not begun.
        await claim.commit(updates.start())
    claim.raise_if_stopped()
    if approval.decision != "approved" and not question.optional:
        raise WrongState(f"the approval {key!r} was asked as optional before, and was rejected")
    return approval


async def _ask(
    claim: ClaimState, question: ApprovalRequest, saving: list[Update], ask_again: bool
) -> str:
    """Asks the question, and returns the key under which its words are on record."""
    try:
        await claim.commit(*saving, Update(request_approval=question))
        return question.key
    except InvalidField as refusal:
        if not refusal.field.endswith(".prompt"):
            raise
    if not ask_again:
        raise invalid(
            "prompt",
            f"differs from the one asked before under the key {question.key!r}; pass "
            "ask_again=True to have the new words approved, or keep the prompt in the checkpoint",
        )
    # The key depends on the words, so a decision on other words can never be found under it.
    reworded = Update(request_approval=question)
    digest = hashlib.sha256(question.prompt.encode()).hexdigest()[:12]
    reworded.request_approval.key = f"{question.key[:_STEM_LENGTH]}.{digest}"
    await claim.commit(*saving, reworded)
    return reworded.request_approval.key


async def _decision(claim: ClaimState, key: str, snapshots: int) -> Approval | None:
    """Waits for the decision. Returns None after a stop, or if the question must be repeated."""

    def asked() -> Approval | None:
        return next((Approval(one) for one in claim.latest.run.approvals if one.key == key), None)

    def decided() -> Approval | None:
        return approval if (approval := asked()) and approval.decision else None

    def undone() -> bool:
        # A failover may have lost the question, and repeating one that exists changes nothing.
        return claim.snapshots > snapshots and not asked()

    def draining() -> bool:
        return claim.drain is not Drain.NOT_BEGUN

    await claim.until(lambda: decided() or undone() or claim.stop_reason or draining())
    if (approval := decided()) is None and draining():
        claim.stop("shutdown")
    return approval
