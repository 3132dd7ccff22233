"""OpenTelemetry, for programs that have set it up. For any other, nothing here imports it."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from runwatch.v1 import worker_service_pb2 as pb
from runwatch.v1.output_service_pb2 import AppendRequest

_NOTHING = nullcontext()
_CREATES = (pb.CreateRequest, pb.BatchCreateRequest, pb.RerunRequest)
# These go on all the time, mostly for several operations at once or for none.
_BACKGROUND = (pb.ClaimRequest, pb.BatchClaimRequest, pb.RenewSessionRequest, AppendRequest)
# The command line's creates carry this when there is no span.
_inherited = pb.TraceContext()


def is_on() -> bool:
    """Whether the program has a tracer provider. Many libraries import the API without one."""
    api = sys.modules.get("opentelemetry.trace")
    # Another thread may be in the middle of importing it.
    if api is None or not hasattr(api, "use_span"):
        return False
    placeholders = (api.ProxyTracerProvider, api.NoOpTracerProvider)
    return not isinstance(api.get_tracer_provider(), placeholders)


def current() -> Any:
    """Returns the current span for `resumed`, or None if there is none."""
    if not is_on():
        return None
    from runwatch._tracing import spans

    return spans.current()


def resumed(span: Any) -> AbstractContextManager[object]:
    """Makes the calls in a block part of the span's trace, or with None, of no trace."""
    if not is_on():
        return _NOTHING
    from runwatch._tracing import spans

    return spans.resumed(span)


def untraced() -> AbstractContextManager[object]:
    """Keeps the calls in a block, and in the tasks that it starts, out of every trace."""
    return resumed(None)


def calling(request: object) -> AbstractContextManager[object]:
    """Surrounds a call. One that creates work is given the context of the current trace."""
    if not (is_on() or _inherited.traceparent):
        return _NOTHING
    if isinstance(request, _CREATES):
        _add_context(request)
    # The span of `track` begins after its create, which must not start another trace.
    if isinstance(request, pb.CreateRequest) and request.HasField("lease"):
        return resumed(current())
    return untraced() if isinstance(request, _BACKGROUND) else _NOTHING


def inherit_from_environment() -> None:
    _inherited.traceparent = _variable("TRACEPARENT")
    _inherited.tracestate = _variable("TRACESTATE")


def _variable(name: str) -> str:
    return value if (value := os.environ.get(name, "")).isascii() else ""


def _add_context(request: pb.CreateRequest | pb.BatchCreateRequest | pb.RerunRequest) -> None:
    if (span := current()) is not None:
        from runwatch._tracing import spans

        request.trace_context.CopyFrom(spans.context_of(span))
    elif _inherited.traceparent:
        request.trace_context.CopyFrom(_inherited)
