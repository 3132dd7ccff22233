"""What every call goes through: who, whether allowed, parsing, and the one error mapping."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, NoReturn, TypeVar

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc_status import rpc_status

from runwatch._errors import CallError, InvalidField, to_status
from runwatch_server import limits, metrics
from runwatch_server.access import Permission
from runwatch_server.rpc.calls import Backend, Call
from runwatch_server.rpc.gate import Gate

Context = grpc.aio.ServicerContext[bytes, bytes]
Handler = TypeVar("Handler", bound=Callable[..., Any])

_log = structlog.get_logger()


def needs(permission: Permission) -> Callable[[Handler], Handler]:
    """A method without this cannot be served."""

    def mark(handler: Handler) -> Handler:
        vars(handler)["permission"] = permission
        return handler

    return mark


def add_service(
    server: grpc.aio.Server,
    service: ServiceDescriptor,
    servicer: object,
    backend: Backend,
    gate: Gate,
) -> None:
    """The servicer has a method `(request, call)` for each RPC, under the RPC's name."""
    handlers = {
        method.name: _Method(method, getattr(servicer, method.name), backend, gate).handler()
        for method in service.methods
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(service.full_name, handlers)]
    )


class _Method:
    """Bytes in and bytes out, so that a request that cannot be parsed gets a proper refusal."""

    def __init__(self, method: MethodDescriptor, handle: Any, backend: Backend, gate: Gate) -> None:
        self._method = method
        self._handle = handle
        self._permission: Permission = handle.permission
        self._request_type = GetMessageClass(method.input_type)
        self._backend = backend
        self._gate = gate
        self._succeeded = metrics.CALLS.labels(method.name, "OK")

    def handler(self) -> "grpc.RpcMethodHandler[bytes, bytes]":
        if self._method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._stream)
        self._seconds = metrics.CALL_SECONDS.labels(self._method.name)
        return grpc.unary_unary_rpc_method_handler(self._unary)

    async def _unary(self, data: bytes, context: Context) -> bytes:
        started = time.perf_counter()
        try:
            response: Message = await self._handle(*await self._admit(data, context))
        except Exception as error:
            status = self._refusal(error)
        except BaseException:
            self._count("CANCELLED")
            raise
        else:
            self._succeeded.inc()
            return response.SerializeToString()
        finally:
            self._seconds.observe(time.perf_counter() - started)
        del data
        return await _abort(context, status)

    async def _stream(self, data: bytes, context: Context) -> AsyncIterator[bytes]:
        try:
            async with aclosing(self._handle(*await self._admit(data, context))) as responses:
                async for response in responses:
                    yield response.SerializeToString()
        except Exception as error:
            status = self._refusal(error)
        except BaseException:
            self._count("CANCELLED")
            raise
        else:
            self._succeeded.inc()
            return
        del data
        await _abort(context, status)

    async def _admit(self, data: bytes, context: Context) -> tuple[Message, Call]:
        self._backend.require_running()
        caller = await self._gate.identify(context.invocation_metadata() or ())
        caller.require(self._permission)
        try:
            request = self._request_type.FromString(data)
        except DecodeError:
            raise InvalidField(
                f"the request is not a valid {self._method.input_type.name}: it is damaged, has "
                f"text that is not UTF-8, or is nested far over {limits.JSON_DEPTH} deep"
            ) from None
        # Nothing is stored that was not checked.
        request.DiscardUnknownFields()
        return request, Call(self._backend, caller, context, len(data))

    def _refusal(self, error: Exception) -> grpc.Status:
        if not isinstance(error, CallError):
            _log.error("a call failed", method=self._method.name, exc_info=error)
            error = CallError("the server failed; its log has the cause")
        # Not the message: it may quote a token that was put in the wrong field.
        _log.debug("refused", method=self._method.name, reason=error.reason, field=error.field)
        self._count(error.reason)
        # Its frames hold the request, and often the future that holds the error.
        error.__traceback__ = None
        return rpc_status.to_status(to_status(error))

    def _count(self, reason: str) -> None:
        metrics.CALLS.labels(self._method.name, reason).inc()


async def _abort(context: Context, status: grpc.Status) -> NoReturn:
    """Call it outside `except`, and with no request in a local variable.

    gRPC keeps its exception in a cycle, so all that it reaches waits for the garbage collector.
    """
    await context.abort(status.code, status.details, tuple(status.trailing_metadata))
