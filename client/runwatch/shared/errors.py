"""The catalogue of refusals, and its form on the wire. The server and the client share it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import grpc
from google.rpc import error_details_pb2, status_pb2

_DOMAIN = "runwatch"
_BY_REASON: dict[str, type["CallError"]] = {}


class Error(Exception):
    """The root of every exception that Runwatch defines."""


class SetupError(Error):
    """A command cannot start. Its one line says why and what to do, and holds no secret."""


class CallError(Error):
    """A call failed. That says nothing about the work itself.

    `field` is the request field at fault, if one is; `metadata` holds facts for programs.
    """

    code: ClassVar[grpc.StatusCode] = grpc.StatusCode.INTERNAL
    reason: ClassVar[str] = "INTERNAL"

    def __init__(
        self, message: str, *, field: str = "", metadata: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.metadata = dict(metadata or {})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _BY_REASON.setdefault(cls.reason, cls)


_BY_REASON[CallError.reason] = CallError


class InvalidField(CallError):
    """A field is missing, malformed or meant for another kind of operation."""

    code, reason = grpc.StatusCode.INVALID_ARGUMENT, "INVALID_FIELD"


class LimitExceeded(CallError):
    """Something is larger, longer or deeper than its limit."""

    code, reason = grpc.StatusCode.INVALID_ARGUMENT, "LIMIT_EXCEEDED"


class RequestIdReused(CallError):
    """The `request_id` was used before, with other content."""

    code, reason = grpc.StatusCode.INVALID_ARGUMENT, "REQUEST_ID_REUSED"


class NotFound(CallError):
    """The scope has no such operation or group."""

    code, reason = grpc.StatusCode.NOT_FOUND, "NOT_FOUND"


class IdTaken(CallError):
    """An operation with this id and another spec exists."""

    code, reason = grpc.StatusCode.ALREADY_EXISTS, "ID_TAKEN"


class AlreadyDone(CallError):
    """The operation has ended."""

    code, reason = grpc.StatusCode.FAILED_PRECONDITION, "ALREADY_DONE"


class WrongState(CallError):
    """The operation's state or attempt does not allow this."""

    code, reason = grpc.StatusCode.FAILED_PRECONDITION, "WRONG_STATE"


class ClaimLost(CallError):
    """The claim is no longer held: stop working on the operation."""

    code, reason = grpc.StatusCode.FAILED_PRECONDITION, "CLAIM_LOST"


class ClaimRequired(CallError):
    """The operation has been claimed, so a report needs a claim token."""

    code, reason = grpc.StatusCode.FAILED_PRECONDITION, "CLAIM_REQUIRED"


class InsufficientCredits(CallError):
    """The balance is lower than the quote."""

    code, reason = grpc.StatusCode.FAILED_PRECONDITION, "INSUFFICIENT_CREDITS"


class RevisionCompacted(CallError):
    """Events after the cursor are past retention."""

    code, reason = grpc.StatusCode.OUT_OF_RANGE, "REVISION_COMPACTED"


class RevisionAhead(CallError):
    """The cursor is beyond the end of the log."""

    code, reason = grpc.StatusCode.OUT_OF_RANGE, "REVISION_AHEAD"


class LogReplaced(CallError):
    """The cursor is from another database, or from before a restore."""

    code, reason = grpc.StatusCode.OUT_OF_RANGE, "LOG_REPLACED"


class BadToken(CallError):
    """The access token is missing, unknown or revoked."""

    code, reason = grpc.StatusCode.UNAUTHENTICATED, "BAD_TOKEN"


class NotAllowed(CallError):
    """The access token lacks the permission or the scope."""

    code, reason = grpc.StatusCode.PERMISSION_DENIED, "NOT_ALLOWED"


class Overloaded(CallError):
    """The server is too busy. Nothing was changed; try again after a pause."""

    code, reason = grpc.StatusCode.RESOURCE_EXHAUSTED, "OVERLOADED"


class StoreUnavailable(CallError):
    """The server cannot use its database. A write's outcome is unknown."""

    code, reason = grpc.StatusCode.UNAVAILABLE, "STORE_UNAVAILABLE"


class ShuttingDown(CallError):
    """The server is stopping."""

    code, reason = grpc.StatusCode.UNAVAILABLE, "SHUTTING_DOWN"


class Unimplemented(CallError):
    """The server has no such call."""

    code, reason = grpc.StatusCode.UNIMPLEMENTED, "UNIMPLEMENTED"


class Unreachable(CallError):
    """No server answered in time. A write's outcome is unknown. Only clients raise it."""

    code, reason = grpc.StatusCode.UNAVAILABLE, "UNREACHABLE"


def invalid(field: str, problem: str) -> InvalidField:
    return InvalidField(f"{field} {problem}", field=field)


def too_much(field: str, problem: str) -> LimitExceeded:
    return LimitExceeded(f"{field} {problem}", field=field)


def error_class(reason: str) -> type[CallError]:
    """Returns the class for a reason, or CallError for one that only a newer server knows."""
    return _BY_REASON.get(reason, CallError)


def to_status(error: CallError) -> status_pb2.Status:
    status = status_pb2.Status(code=error.code.value[0], message=error.message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=error.reason, domain=_DOMAIN, metadata=error.metadata)
    )
    if error.field:
        bad_request = error_details_pb2.BadRequest()
        bad_request.field_violations.add(field=error.field, description=error.message)
        status.details.add().Pack(bad_request)
    return status


def from_status(status: status_pb2.Status) -> CallError | None:
    """Returns the refusal in a status, or None if the status is gRPC's own or a proxy's."""
    info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status.details:
        detail.Unpack(info)
        detail.Unpack(bad_request)
    if info.domain != _DOMAIN:
        return None
    field = next((violation.field for violation in bad_request.field_violations), "")
    return error_class(info.reason)(status.message, field=field, metadata=info.metadata)
