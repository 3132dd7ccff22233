"""gRPC's handlers. They pass bytes in and out, so that dispatch refuses what cannot be parsed.

Every RPC is registered as taking a stream, which is the same on the wire. Otherwise gRPC would
read each request in full before its handler could refuse it.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message
from grpc_status import rpc_status

from runwatch.shared.errors import CallError, LimitExceeded, to_status
from runwatch_server.rpc.dispatch import Envelope, Method, parse_binary
from runwatch_server.rpc.memory import CALL_BYTES, Quota
from runwatch_server.settings import Tuning
from runwatch_server.transport.grpc_requests import Context, RequestReader

_PUBLIC_REQUEST_BYTES = 4096


class Handlers:
    def __init__(self, tuning: Tuning) -> None:
        self._reader = RequestReader(tuning)
        self._public_calls = Quota(
            tuning.public_call_bytes, "too many calls without a token are open"
        )

    def for_method(self, method: Method) -> "grpc.RpcMethodHandler[bytes, Any]":
        async def unary(_: object, context: Context) -> bytes:
            try:
                return await method.unary(self._envelope(method, context))
            except CallError as error:
                status = rpc_status.to_status(to_status(error))
            return await _abort(context, status)

        async def stream(_: object, context: Context) -> AsyncIterator[list[bytes]]:
            try:
                async with aclosing(method.stream(self._envelope(method, context))) as responses:
                    # gRPC keeps the last yield, so it gets a list that its serializer empties.
                    while True:
                        yield [await anext(responses)]
            except StopAsyncIteration:
                return
            except CallError as error:
                status = rpc_status.to_status(to_status(error))
            await _abort(context, status)

        if method.descriptor.server_streaming:
            return grpc.stream_stream_rpc_method_handler(stream, response_serializer=list.pop)
        return grpc.stream_unary_rpc_method_handler(unary)

    def public(
        self,
        request_type: type[Message],
        answer: Callable[[Any, Context], AsyncIterator[Any]],
        size: int = CALL_BYTES,
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        """Serves an RPC that needs no token. `answer` takes a stream. A call holds `size` bytes."""

        async def requests(context: Context) -> AsyncIterator[Message]:
            while (body := await self._reader.read_public(context)) is not None:
                if len(body) > _PUBLIC_REQUEST_BYTES:
                    del body
                    raise LimitExceeded("a request that needs no token may be at most 4 KiB")
                yield parse_binary(request_type, body)

        async def handle(_: object, context: Context) -> AsyncIterator[bytes]:
            peer = context.peer()
            try:
                self._public_calls.require_room(peer, size)
                self._public_calls.add(peer, size)
                _when_done(context, lambda _: self._public_calls.add(peer, -size))
                async for response in answer(requests(context), context):
                    yield response.SerializeToString()
                return
            except CallError as error:
                status = rpc_status.to_status(to_status(error))
            await _abort(context, status)

        return grpc.stream_stream_rpc_method_handler(handle)

    def _envelope(self, method: Method, context: Context) -> Envelope:
        metadata = context.invocation_metadata() or ()
        authorization = next((value for name, value in metadata if name == "authorization"), "")
        reservation = method.reserve()
        _when_done(context, lambda _: reservation.release())
        read = partial(self._reader.read, context, reservation)
        return Envelope(read, reservation, str(authorization), context.time_remaining())


def _when_done(context: Any, callback: Callable[[object], None]) -> None:
    """Calls back once the last response has been sent, or the call has been cut.

    The stubs ask for a class, where gRPC takes any function.
    """
    context.add_done_callback(callback)


async def _abort(context: Context, status: grpc.Status) -> NoReturn:
    """Ends a call with a refusal. Call it outside `except`, with no request in a local variable.

    gRPC keeps its exception in a cycle, so all that it reaches waits for the garbage collector.
    """
    await context.abort(status.code, status.details, tuple(status.trailing_metadata))
