"""Exceptions about the work itself. Those about a call are in `shared/errors.py`."""

from typing import Any, Literal

from runwatch._models.operation import Operation
from runwatch._values.typed import Reader
from runwatch.shared.errors import Error, InvalidField

StopReason = Literal["cancelled", "lost", "ended", "shutdown"]

_STOP_CAUSES = {
    "cancelled": "a cancel was requested",
    "lost": "the claim is lost",
    "ended": "it has ended",
    "shutdown": "the worker is shutting down",
}


class Unsuccessful(Error):
    """The operation ended without success."""

    def __init__(self, operation: Operation) -> None:
        super().__init__(operation)
        self.operation = operation

    def __str__(self) -> str:
        operation = self.operation
        return f"{operation.id} ended as {operation.state}{_explanation(operation)}"


class Failed(Unsuccessful):
    """The operation ended as failed."""


class Cancelled(Unsuccessful):
    """The operation ended as cancelled."""


class TimedOut(Unsuccessful):
    """The operation reached a time limit of its policy."""


class NotDone(Error, TimeoutError):
    """The caller's own timeout ran out. The work goes on."""

    def __init__(self, message: str, operation: Operation | None = None) -> None:
        super().__init__(message)
        self.operation = operation


class ResultMismatch(Error):
    """The operation succeeded, but its result does not fit the type that the caller asked for."""

    def __init__(self, problem: str, operation: Operation) -> None:
        super().__init__(problem, operation)
        self.operation = operation

    def __str__(self) -> str:
        return f"{self.operation.id} succeeded, but its result does not fit: {self.args[0]}"


class Stopped(Error):
    """The holder of a claim must stop working, for `reason`."""

    def __init__(self, reason: StopReason, operation: Operation) -> None:
        super().__init__(reason, operation)
        self.reason, self.operation = reason, operation

    def __str__(self) -> str:
        cause = _STOP_CAUSES[self.reason]
        if self.__cause__:
            cause += f", because the server refused to renew it: {self.__cause__}"
        return f"work on {self.operation.id} stops: {cause}{_explanation(self.operation)}"


class Retryable(Error):
    """Raised by a worker's code to fail only this attempt, since another might succeed."""


def result_of(operation: Operation, read: Reader) -> Any:
    """Returns the result of an operation that has succeeded, and raises for any other."""
    if not operation.done:
        raise NotDone(f"{operation.id} is still {operation.state}", operation)
    if operation.state == "succeeded":
        try:
            return read(operation.result)
        except InvalidField as error:
            raise ResultMismatch(error.message, operation) from None
    raise {"cancelled": Cancelled, "timed_out": TimedOut}.get(operation.state, Failed)(operation)


def _explanation(operation: Operation) -> str:
    if failure := operation.failure:
        return f" ({': '.join(filter(None, (failure.code, failure.message)))})"
    detail = operation.cancel_detail
    return f" ({detail.reason})" if detail and detail.reason else ""
