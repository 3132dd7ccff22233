"""What a failed call means, and whether and when to try again."""

import random
import time
from contextlib import suppress

import grpc
from grpc import StatusCode
from grpc_status import rpc_status

from runwatch._transport import proxies
from runwatch._transport.target import Target
from runwatch.shared import errors
from runwatch.shared.errors import CallError

TRANSIENT = (errors.Unreachable, errors.Overloaded, errors.ShuttingDown, errors.StoreUnavailable)

# These codes mean a broken connection when they carry no reason of ours. The client sets deadlines
# only to find dead connections, and a reset stream shows as INTERNAL or UNKNOWN.
_BROKEN = {
    StatusCode.UNAVAILABLE,
    StatusCode.CANCELLED,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.INTERNAL,
    StatusCode.UNKNOWN,
}
_FROM_A_PROXY: dict[StatusCode, type[CallError]] = {
    StatusCode.RESOURCE_EXHAUSTED: errors.Overloaded,
    StatusCode.UNAUTHENTICATED: errors.BadToken,
    StatusCode.PERMISSION_DENIED: errors.NotAllowed,
}
_FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0


def translate(error: grpc.RpcError, target: Target) -> CallError:
    """Returns the CallError for a failed call, whether Runwatch, gRPC or a proxy failed it."""
    # A deadline that passes behind an unread refusal leaves details that contradict the code.
    with suppress(ValueError):
        status = rpc_status.from_call(error)  # type: ignore[arg-type]
        if status and (refusal := errors.from_status(status)):
            return refusal
    code, details = error.code(), error.details() or ""
    if code in _BROKEN:
        return unreachable(target, details or code.name)
    if code == StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        return errors.LimitExceeded(
            f"the message is over 4 MiB; store large data elsewhere and pass a link ({details})"
        )
    if code == StatusCode.RESOURCE_EXHAUSTED and "metadata size exceeds" in details:
        return errors.LimitExceeded(f"the headers are too large; check the token ({details})")
    if code == StatusCode.UNIMPLEMENTED:
        return CallError(f"{target} is not a Runwatch server, or is too old a one ({details})")
    return _FROM_A_PROXY.get(code, CallError)(f"{target} answered {code.name}: {details}")


def unreachable(target: Target, cause: str) -> errors.Unreachable:
    metadata = {"address": str(target), "cause": cause}
    advice = "check the address and that the server is running"
    if proxy := next(filter(None, map(proxies.advice, target.addresses)), ""):
        metadata["proxy"] = advice = proxy
    message = f"cannot reach a Runwatch server at {target}; {advice} ({cause})"
    return errors.Unreachable(message, metadata=metadata)


def blames_connection(error: CallError | None) -> bool:
    """Whether another connection, or another replica, might do better."""
    return error is not None and error.code == StatusCode.UNAVAILABLE


class Backoff:
    """Doubling pauses with jitter, so that clients do not all return at once."""

    def __init__(self) -> None:
        self._ceiling = _FIRST_PAUSE

    def pause(self, deadline: float) -> float:
        ceiling, self._ceiling = self._ceiling, min(2 * self._ceiling, LONGEST_PAUSE)
        return max(0.0, min(random.uniform(ceiling / 2, ceiling), deadline - time.monotonic()))
