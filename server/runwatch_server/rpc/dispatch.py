"""What every call goes through on any transport: authentication, parsing, errors and metrics."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, NamedTuple, TypeVar

import structlog
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from runwatch.shared.errors import CallError, InvalidField, NotAllowed
from runwatch_server.common import bounds, telemetry, times
from runwatch_server.common.access import Actor, Permission
from runwatch_server.kernel.fair_queue import current_workspace, sheddable
from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.call import Backend, Call
from runwatch_server.rpc.memory import Reservation
from runwatch_server.rpc.threads import LARGE_REQUEST, VALIDATOR
from runwatch_server.rpc.tickets.calls import for_tickets
from runwatch_server.rpc.tickets.ticket import TicketHolder
from runwatch_server.rpc.validation import fields

Handler = TypeVar("Handler", bound=Callable[..., Any])
# Returns a request's body. It is called only once the caller has been admitted.
Read = Callable[[], Awaitable[bytes]]
# Encodes a response, given its size in protobuf's binary encoding.
Render = Callable[[Any, int], Awaitable[bytes]]

_log = structlog.get_logger()


def needs(permission: Permission) -> Callable[[Handler], Handler]:
    """Declares a handler's permission. A handler without one cannot be served."""

    def mark(handler: Handler) -> Handler:
        vars(handler)["permission"] = permission
        return handler

    return mark


def parse_binary(request_type: type[Message], body: bytes) -> Message:
    try:
        request = request_type.FromString(body)
    except DecodeError:
        raise InvalidField(
            f"the request is not a valid {request_type.DESCRIPTOR.name}: it is damaged, has "
            f"text that is not UTF-8, or is nested far over {bounds.JSON_DEPTH} deep"
        ) from None
    # Unknown fields have not been validated, so they must not be stored.
    request.DiscardUnknownFields()
    return request


class Envelope(NamedTuple):
    """A request as a transport offers it."""

    read: Read
    reservation: Reservation
    # The value of the authorization header, or an empty string.
    authorization: str
    # The seconds until the caller's deadline, if it set one.
    timeout: float | None
    # Without these two, the request and the response are in protobuf's binary encoding.
    parse: Callable[[type[Message], bytes], Awaitable[Message]] | None = None
    render: Render | None = None
    # The person whom a proxy says that it has signed in.
    person: str = ""


class Method:
    """One RPC with its handler. Whatever goes wrong in it is raised as a CallError."""

    def __init__(
        self,
        descriptor: MethodDescriptor,
        handler: Any,
        backend: Backend,
        authenticator: Authenticator,
    ) -> None:
        self.descriptor = descriptor
        self._handler = handler
        self._ticket_handler = for_tickets(descriptor, handler)
        self._permission: Permission = handler.permission
        self._writes = self._permission != Permission.READ
        self._request_type = GetMessageClass(descriptor.input_type)
        names = descriptor.input_type.fields_by_name
        self._scoped, self._batched = "scope" in names, "reports" in names
        self._backend = backend
        self._authenticator = authenticator
        self._succeeded = telemetry.CALLS.labels(descriptor.name, "OK")
        if not descriptor.server_streaming:
            self._seconds = telemetry.CALL_SECONDS.labels(descriptor.name)

    def reserve(self) -> Reservation:
        """Begins the account of one call's memory."""
        return Reservation(self._backend.memory)

    async def unary(self, envelope: Envelope) -> bytes:
        started = time.perf_counter()
        try:
            response = await self._encode(await (await self._begin(envelope)), envelope)
        except Exception as error:
            raise self._refusal(error) from None
        except BaseException:
            self._count("CANCELLED")
            raise
        finally:
            self._seconds.observe(time.perf_counter() - started)
        self._succeeded.inc()
        return response

    async def stream(self, envelope: Envelope) -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(await self._begin(envelope)) as responses:
                # No variable keeps a response, which would stay while the stream is idle.
                while True:
                    yield await self._encode(await anext(responses), envelope)
                    envelope.reservation.hold_response(0)
        except StopAsyncIteration:
            self._succeeded.inc()
        except Exception as error:
            raise self._refusal(error) from None
        except BaseException:
            self._count("CANCELLED")
            raise

    async def _begin(self, envelope: Envelope) -> Any:
        """Admits a call, and returns its handler's coroutine or generator."""
        reservation, timeout = envelope.reservation, envelope.timeout
        deadline = None if timeout is None else time.monotonic() + timeout
        self._backend.require_running()
        principal = await self._authenticator.identify(envelope.authorization)
        handler = self._ticket_handler if isinstance(principal, TicketHolder) else self._handler
        if handler is None:
            raise NotAllowed(f"a ticket may not call {self.descriptor.name}")
        principal.require(self._permission)
        # Only a token vouches for a person. Anyone may call without one, or hold a ticket.
        vouched = envelope.person and handler is self._handler and principal.name
        actor = Actor(
            principal.name, fields.label(envelope.person, "user header") if vouched else ""
        )
        # Until the request has named its workspace, it counts for the token's default one.
        current_workspace.set(principal.workspaces.or_default(""))
        reservation.assign(caller := f"{principal.name}/{current_workspace.get()}")
        reservation.hold_request(0)
        request, size = await self._read(envelope)
        # The request may have been long in coming.
        self._backend.require_running()
        principal.require_valid()
        current_workspace.set(principal.workspaces.or_default(self._named_workspace(request)))
        sheddable.set(True)
        reservation.assign(f"{caller}/{current_workspace.get()}")
        if self._writes:
            reservation.require_room_to_write()
        call = Call(self._backend, principal, actor, deadline, size, reservation)
        if advance := self._backend.store.clock.advance:
            await call.compute(lambda: times.shift_all(request, advance))
        if self._writes and actor.on_behalf_of and not self.descriptor.server_streaming:
            return self._logged(handler(request, call), actor)
        return handler(request, call)

    async def _logged(self, handling: Awaitable[Message], actor: Actor) -> Message:
        """Some changes, such as a purge or a new price, leave no record to name a person in."""
        # A call may take effect, wholly or in part, although it fails or its caller has gone.
        outcome = "UNKNOWN"
        try:
            response = await handling
            outcome = "OK"
            return response
        except CallError as error:
            outcome = error.reason
            raise
        finally:
            _log.info(
                "called for a person",
                method=self.descriptor.name,
                outcome=outcome,
                workspace=current_workspace.get(),
                actor=actor.name,
                on_behalf_of=actor.on_behalf_of,
            )

    async def _read(self, envelope: Envelope) -> tuple[Message, int]:
        """Returns the request, and its size in the binary encoding."""
        body = await envelope.read()
        envelope.reservation.hold_request(size := len(body))
        if envelope.parse:
            request = await envelope.parse(self._request_type, body)
            envelope.reservation.hold_request(size := request.ByteSize())
        elif size < LARGE_REQUEST:
            request = parse_binary(self._request_type, body)
        else:
            request = await VALIDATOR.parse(parse_binary, self._request_type, body)
        return request, size

    async def _encode(self, response: Message, envelope: Envelope) -> bytes:
        if envelope.render:
            envelope.reservation.hold_response(size := response.ByteSize(), written=self._writes)
            data = await envelope.render(response, size)
        else:
            data = response.SerializeToString()
        envelope.reservation.hold_response(len(data), written=self._writes)
        return data

    def _named_workspace(self, request: Any) -> str:
        if self._batched and request.reports:
            request = request.reports[0]
        elif not self._scoped:
            return ""
        workspace: str = request.scope.workspace
        return workspace

    def _refusal(self, error: Exception) -> CallError:
        """Logs and counts a failure. The copy that it returns keeps no request in memory."""
        name = self.descriptor.name
        if not isinstance(error, CallError):
            _log.error("a call failed", method=name, exc_info=error)
            error = CallError("the server failed; its log has the cause")
        # The message is not logged, since it may quote a token that was put in the wrong field.
        _log.debug("refused", method=name, reason=error.reason, field=error.field)
        self._count(error.reason)
        # The traceback's frames hold the request, and often the future that holds the error.
        error.__traceback__ = None
        return type(error)(error.message, field=error.field, metadata=error.metadata)

    def _count(self, reason: str) -> None:
        telemetry.CALLS.labels(self.descriptor.name, reason).inc()
