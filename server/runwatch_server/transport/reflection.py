"""Server reflection that keeps the protos' comments."""

from collections.abc import AsyncIterator, Collection
from importlib.resources import files
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from runwatch_server.transport.grpc_handlers import Handlers

# A response holds a file with all that it imports.
_CALL_BYTES = 256 * 1024


class _Pool:
    """Wraps the default pool, so that grpcurl can also decode a refusal's ErrorInfo."""

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> FileDescriptor:
        find = descriptor_pool.Default().FindFileContainingSymbol
        try:
            file: FileDescriptor = find(symbol)
        except KeyError:
            # protobuf knows a method only through its service.
            file = find(symbol.rpartition(".")[0])
        return file


class Reflection:
    def __init__(self, services: Collection[str]) -> None:
        pool: Any = _Pool()
        self._stock: Any = reflection.aio.ReflectionServicer(services, pool)
        contract = FileDescriptorSet.FromString(
            (files(__package__) / "contract.binpb").read_bytes()
        )
        self._commented = {file.name: file.SerializeToString() for file in contract.file}

    def add_to(self, server: grpc.aio.Server, handlers: Handlers) -> None:
        """Serves both versions of the protocol, whose messages are the same on the wire."""
        handler = handlers.public(ServerReflectionRequest, self._answer, _CALL_BYTES)
        for version in ("v1", "v1alpha"):
            name = f"grpc.reflection.{version}.ServerReflection"
            methods = {"ServerReflectionInfo": handler}
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])

    async def _answer(self, requests: Any, context: Any) -> AsyncIterator[ServerReflectionResponse]:
        async for response in self._stock.ServerReflectionInfo(requests, context):
            found = response.file_descriptor_response.file_descriptor_proto
            for position, file in enumerate(found):
                found[position] = self._commented.get(
                    FileDescriptorProto.FromString(file).name, file
                )
            yield response
