"""Gives a streaming call its span, in place of OpenTelemetry's gRPC instrumentation.

That would mark a stream as failed when we end it, and leave its span current in the caller's code
between two responses.
"""

from typing import Generic

import grpc
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.trace import SpanKind, StatusCode

from runwatch._tracing import spans
from runwatch._transport.method import Response
from runwatch._transport.runtime import Call, Channel

_CODE = "rpc.grpc.status_code"


class TracedStream(Generic[Response]):
    def __init__(self, channel: Channel, call: Call[Response]) -> None:
        method = call.method
        names = {"rpc.system": "grpc", "rpc.service": method.service, "rpc.method": method.name}
        self._span = spans.tracer().start_span(
            method.path, kind=SpanKind.CLIENT, attributes={**names, _CODE: 0}
        )
        call.metadata += tuple(spans.headers_of(self._span).items())
        with suppress_instrumentation():
            self._stream = channel.stream(call)

    async def read(self, timeout: float) -> Response | None:
        try:
            return await self._stream.read(timeout)
        except grpc.RpcError as error:
            self._span.set_attribute(_CODE, error.code().value[0])
            self._span.set_status(StatusCode.ERROR, error.details())
            raise

    def close(self) -> None:
        self._stream.close()
        self._span.end()
