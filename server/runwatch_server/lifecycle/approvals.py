"""The approvals that a run asks for, and the decisions on them."""

from runwatch.shared.errors import AlreadyDone, InvalidField, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.run_pb2 import DECISION_APPROVED, Approval, ApprovalRequest
from runwatch_server.common import bounds
from runwatch_server.common.formatting import kind_name, quoted, state_name
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import assign, micros
from runwatch_server.lifecycle import failures, size, states
from runwatch_server.lifecycle.commands import Decide


def ask(record: Record, request: ApprovalRequest, now: int, field: str) -> bool:
    """Makes the run await an approval. Returns False if that question was asked before."""
    operation = record.operation
    _require_not_cancelled(operation)
    if known := _find(operation, request.key):
        if known.prompt != request.prompt:
            raise InvalidField(
                f"{field}.prompt differs from the one asked under the key {quoted(request.key)}; "
                "use a new key for a new question",
                field=f"{field}.prompt",
            )
        return False
    approvals = operation.run.approvals
    if operation.state == pb.STATE_AWAITING_APPROVAL:
        raise WrongState(
            f"{operation.id} still awaits the approval {quoted(approvals[-1].key)}; "
            "ask the next question once that is decided"
        )
    size.require_slot(approvals, bounds.APPROVALS, "approvals", field)
    approval = approvals.add(key=request.key, prompt=request.prompt, optional=request.optional)
    assign(approval.requested_at, now)
    if request.HasField("timeout"):
        assign(approval.expires_at, now + micros(request.timeout))
    states.move(record, pb.STATE_AWAITING_APPROVAL, now)
    size.require_room(record, field)
    return True


def decide(record: Record, command: Decide, now: int) -> None:
    operation = record.operation
    if operation.kind != pb.KIND_RUN:
        raise InvalidField(
            f"id names a {kind_name(operation.kind)}, and only runs have approvals", field="id"
        )
    approval = _find(operation, command.key)
    if approval and approval.decision:
        if approval.decision == command.decision:
            return
        verdict = "approved" if approval.decision == DECISION_APPROVED else "rejected"
        raise WrongState(f"the approval {quoted(command.key)} was already {verdict}, for good")
    if operation.done:
        raise AlreadyDone(f"{operation.id} has ended as {state_name(operation.state)}")
    _require_not_cancelled(operation)
    if approval is None:
        awaiting = operation.state == pb.STATE_AWAITING_APPROVAL
        pending = quoted(operation.run.approvals[-1].key) if awaiting else "none"
        raise WrongState(
            f"{operation.id} has no approval with the key {quoted(command.key)}; "
            f"it awaits {pending}",
            field="key",
        )

    approval.decision = command.decision
    approval.decided_by, approval.on_behalf_of = command.actor
    approval.comment = command.comment
    assign(approval.decided_at, now)
    if command.decision != DECISION_APPROVED and not approval.optional:
        states.take_away(record, pb.STATE_FAILED, now, failures.APPROVAL_REJECTED)
    elif record.HasField("claim"):
        record.claim.unconfirmed = True
        states.move(record, pb.STATE_RUNNING, now)
    elif record.asked_without_claim:
        states.move(record, pb.STATE_RUNNING, now)
    else:
        states.queue(record, now)


def _find(operation: pb.Operation, key: str) -> Approval | None:
    return next((known for known in operation.run.approvals if known.key == key), None)


def _require_not_cancelled(operation: pb.Operation) -> None:
    if operation.cancel_requested:
        raise WrongState(f"{operation.id} is being cancelled, so approvals are closed")
