"""What each call asked for and was shown, whatever its method."""

import itertools
from typing import NamedTuple

from google.protobuf.message import Message

from runwatch.v1 import event_pb2 as events
from runwatch.v1 import operation_pb2 as pb
from tests.faults import stamps
from tests.faults.history import RETRIED, UNDECIDED, Call

FINAL_STATES = {pb.STATE_SUCCEEDED, pb.STATE_FAILED, pb.STATE_CANCELLED, pb.STATE_TIMED_OUT}
# Only a claim that names its id takes work with this tag, and no child inherits it.
SCHEDULER_TAG = "runwatch.scheduler"


def scope_of(message):
    """A request that can name no scope is for all that its token may use."""
    if not hasattr(message, "scope"):
        return ("*", "*")
    return (message.scope.workspace, message.scope.environment)


def key_of(message):
    """Of an operation, or of a request that names one."""
    return (*scope_of(message), message.id)


def state_word(state):
    return pb.State.Name(state).removeprefix("STATE_").lower()


def is_stopping(operation):
    return operation.done or operation.cancel_requested


def stops_its_tree(operation):
    return operation.cancel_requested or (operation.done and operation.state != pb.STATE_SUCCEEDED)


def is_winding_down(operation):
    return operation is not None and operation.HasField("winding_down_until")


def has_stalled(before, after):
    """Whether the attempt that was under way before an event has failed as stalled in it."""
    if before is None or before.done or before.state == pb.STATE_QUEUED:
        return False
    return any((it.number, it.failure.code) == (before.attempt, "stalled") for it in after.attempts)


def ending_code(operation):
    """The code of the failure that ended it. Cancelled work has that only in its attempt."""
    codes = [it.failure.code for it in operation.attempts[-1:] if it.number == operation.attempt]
    return operation.failure.code or "".join(codes) if operation.done else ""


def update_names(report):
    return {update.WhichOneof("update") for update in report.updates}


class Sighting(NamedTuple):
    """A caller was shown an operation."""

    call: Call
    at: int
    key: tuple[str, str, str]
    revision: int
    # None if the answer gave only the revision, or a tombstone.
    operation: Message | None


class Write(NamedTuple):
    """One sending of one stamped command, which may be part of a batch."""

    call: Call
    command: Message
    key: tuple[str, ...]
    ok: bool
    reason: str

    @property
    def refused(self):
        return self.reason not in RETRIED

    @property
    def may_have_effect(self):
        return self.reason in UNDECIDED


def claims_in(response):
    """The parts of a response that have an operation and a claim token."""
    parts = getattr(response, "claims", [response])
    return [part for part in parts if getattr(part, "claim_token", "")]


def is_of_deleted_work(call):
    """A repeated refund or adjustment is answered even then, with little more than the id."""
    return call.method in ("Refund", "Adjust") and call.ok and not call.response.operation.revision


def sightings(call):
    for at, response in call.responses:
        operations = []
        match call.method:
            case "Watch" | "ListEvents":
                operations = [event.operation for event in response.events if not event.purged]
                for event in (event for event in response.events if event.purged):
                    yield Sighting(call, at, key_of(event.operation), event.revision, None)
            case "List" | "BatchGet":
                operations = response.operations
            case "BatchClaim":
                operations = [claim.operation for claim in response.claims]
            case "OpenSession":
                operations = [it.operation for it in response.notices if it.HasField("operation")]
            case "BatchReport":
                for report, outcome in zip(call.request.reports, response.outcomes, strict=True):
                    if not outcome.code:
                        yield Sighting(call, at, key_of(report), outcome.revision, None)
            case _ if is_of_deleted_work(call):
                pass
            case _ if hasattr(response, "operation") and response.HasField("operation"):
                operations = [response.operation]
        for operation in operations:
            yield Sighting(call, at, key_of(operation), operation.revision, operation)


def writes(call):
    """Yields each Write, after the cause and the stamp of the event that it would make."""
    request = call.request

    def write(command, key, ok=call.ok, reason=call.reason):
        return Write(call, command, key, ok, reason)

    match call.method:
        case "Create" | "BatchCreate":
            for spec in [request.spec] if call.method == "Create" else request.specs:
                key = (*scope_of(request), spec.id)
                yield events.CAUSE_CREATE, spec.tags["stamp"], write(spec, key)
        case "Rerun":
            stamp = stamps.of_rerun(request.scope, request.id)
            yield events.CAUSE_CREATE, stamp, write(request, key_of(request))
        case "Report":
            yield events.CAUSE_REPORT, stamps.of_report(request), write(request, key_of(request))
        case "Refund" | "Adjust":
            cause = events.Cause.Value(f"CAUSE_{call.method.upper()}")
            yield cause, request.request_id, write(request, key_of(request))
        case "BatchReport":
            outcomes = call.response.outcomes if call.ok else []
            for report, outcome in itertools.zip_longest(request.reports, outcomes):
                status = () if outcome is None else (not outcome.code, outcome.reason)
                stamp = stamps.of_report(report)
                yield events.CAUSE_REPORT, stamp, write(report, key_of(report), *status)
    if hasattr(request, "lease") and request.HasField("lease"):
        granted = claims_in(call.response) if call.ok else []
        is_one = granted and call.method != "BatchClaim"
        key = key_of(granted[0].operation) if is_one else scope_of(request)
        yield events.CAUSE_CLAIM, request.lease.worker, write(request.lease, key, bool(granted))
