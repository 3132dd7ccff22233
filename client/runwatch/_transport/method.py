"""A method of the contract, as a value whose type says what it takes and what it gives."""

from typing import Any, ClassVar, Generic, Protocol, TypeGuard, TypeVar, cast

import grpc
from google.protobuf.message import Message

from runwatch.v1.operation_pb2 import Scope

# These are not bound to Message, so that a function can ask for a protocol such as LongPoll.
Request = TypeVar("Request")
Response = TypeVar("Response")


class Method(Generic[Request, Response]):
    """A method is found by its request, which is named after it and is in its service's file."""

    _kind: ClassVar[str]

    def __init__(self, request: type[Request], response: type[Response]) -> None:
        self.request: Any = request
        self.response: Any = response
        descriptor = cast(type[Message], request).DESCRIPTOR
        (service,) = descriptor.file.services_by_name.values()
        self.service: str = service.full_name
        self.name: str = descriptor.name.removesuffix("Request")
        self.path = f"/{self.service}/{self.name}"

    def bind(self, channel: grpc.Channel | grpc.aio.Channel) -> Any:
        """Returns gRPC's callable for this method, made just as a generated stub makes it."""
        return getattr(channel, self._kind)(
            self.path,
            request_serializer=self.request.SerializeToString,
            response_deserializer=self.response.FromString,
            _registered_method=True,
        )


class Unary(Method[Request, Response]):
    _kind = "unary_unary"


class Streaming(Method[Request, Response]):
    _kind = "unary_stream"


class Scoped(Protocol):
    @property
    def scope(self) -> Scope: ...


class LongPoll(Protocol):
    """A request that the server may hold for up to `wait_seconds`, until it has an answer."""

    wait_seconds: int


def asks_to_wait(request: object) -> TypeGuard[LongPoll]:
    return bool(getattr(request, "wait_seconds", 0))
