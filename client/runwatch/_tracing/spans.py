"""Spans and their contexts. This is imported only once the program uses OpenTelemetry."""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runwatch.shared.version import VERSION
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.worker_service_pb2 import TraceContext

_W3C = TraceContextTextMapPropagator()
# Under a parent that is not sampled, neither the client nor the server records a call. Turning
# the client's instrumentation off would leave the server to start a trace for each.
_UNSAMPLED = trace.NonRecordingSpan(
    SpanContext(secrets.randbits(128), secrets.randbits(64), is_remote=False)
)


def tracer() -> trace.Tracer:
    return trace.get_tracer("runwatch", VERSION)


def current() -> Span | None:
    span = trace.get_current_span()
    found = span.get_span_context()
    is_real = found.is_valid and found.trace_id != _UNSAMPLED.get_span_context().trace_id
    return span if is_real else None


def resumed(span: Span | None) -> AbstractContextManager[object]:
    return trace.use_span(span or _UNSAMPLED, record_exception=False, set_status_on_exception=False)


def headers_of(span: Span) -> dict[str, str]:
    headers: dict[str, str] = {}
    _W3C.inject(headers, trace.set_span_in_context(span))
    return headers


def context_of(span: Span) -> TraceContext:
    return TraceContext(**headers_of(span))


def begin_work(operation: Operation, creator: TraceContext) -> tuple[Span, Callable[[], object]]:
    """Starts a claim's span, and makes it current. Returns it, and a function that undoes that."""
    headers = {"traceparent": creator.traceparent, "tracestate": creator.tracestate}
    parent, around, links = trace.get_current_span(_W3C.extract(headers)), current(), []
    if around and parent.get_span_context().is_valid:
        links.append(trace.Link(around.get_span_context()))
    elif around:
        parent = around
    span = tracer().start_span(
        f"process {operation.name}".strip(),
        trace.set_span_in_context(parent),
        SpanKind.CONSUMER,
        {"runwatch.id": operation.id, "runwatch.attempt": operation.attempt},
        links,
    )
    outer = context.get_current()
    context.attach(trace.set_span_in_context(span))
    # `detach` would log an error if a framework left the block in another thread or task.
    return span, lambda: context.attach(outer)


def record_failure(span: Span, kind: str, message: str, traceback: str) -> None:
    details = {"type": kind, "message": message, "stacktrace": traceback}
    span.add_event("exception", {f"exception.{name}": text for name, text in details.items()})
    span.set_status(StatusCode.ERROR, message)
