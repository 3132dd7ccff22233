"""The gRPC adapter. It passes bytes in and out, so that dispatch refuses what cannot be parsed."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any, NoReturn, cast

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from grpc_status import rpc_status

from runwatch._errors import CallError, to_status
from runwatch_server.rpc.dispatch import Envelope, Method
from runwatch_server.rpc.services import Services
from runwatch_server.transport.health import Health
from runwatch_server.transport.reflection import Reflection

Context = grpc.aio.ServicerContext[bytes, bytes]


def add_services(server: grpc.aio.Server, services: Services) -> Health:
    for name, methods in services.items():
        handlers = {method.descriptor.name: _handler(method) for method in methods}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])

    # Health and reflection are the only services that need no token.
    status = Health(services)
    health_pb2_grpc.add_HealthServicer_to_server(cast(Any, status), server)
    described = Reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME])
    described.add_to(server)
    return status


def _handler(method: Method) -> "grpc.RpcMethodHandler[bytes, bytes]":
    async def unary(body: bytes, context: Context) -> bytes:
        try:
            return (await method.unary(_envelope(body, context))).SerializeToString()
        except CallError as error:
            status = rpc_status.to_status(to_status(error))
        del body
        return await _abort(context, status)

    async def stream(body: bytes, context: Context) -> AsyncIterator[bytes]:
        try:
            async with aclosing(method.stream(_envelope(body, context))) as responses:
                async for response in responses:
                    yield response.SerializeToString()
            return
        except CallError as error:
            status = rpc_status.to_status(to_status(error))
        del body
        await _abort(context, status)

    if method.descriptor.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream)
    return grpc.unary_unary_rpc_method_handler(unary)


def _envelope(body: bytes, context: Context) -> Envelope:
    metadata = context.invocation_metadata() or ()
    authorization = next((value for name, value in metadata if name == "authorization"), "")
    return Envelope(body, str(authorization), context.time_remaining())


async def _abort(context: Context, status: grpc.Status) -> NoReturn:
    """Ends a call with a refusal. Call it outside `except`, with no request in a local variable.

    gRPC keeps its exception in a cycle, so all that it reaches waits for the garbage collector.
    """
    await context.abort(status.code, status.details, tuple(status.trailing_metadata))
