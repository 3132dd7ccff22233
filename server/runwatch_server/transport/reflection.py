"""Server reflection that keeps the protos' comments."""

from collections.abc import AsyncIterator, Callable, Collection
from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_reflection.v1alpha import reflection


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


def reflect(services: Collection[str]) -> Callable[[Any, Any], AsyncIterator[Any]]:
    """Returns what answers ServerReflectionInfo for these services."""
    pool: Any = _Pool()
    stock: Any = reflection.aio.ReflectionServicer([*services, reflection.SERVICE_NAME], pool)
    contract = FileDescriptorSet.FromString((files(__package__) / "contract.binpb").read_bytes())
    commented = {file.name: file.SerializeToString() for file in contract.file}

    async def answer(requests: Any, context: Any) -> AsyncIterator[Any]:
        async for response in stock.ServerReflectionInfo(requests, context):
            found = response.file_descriptor_response.file_descriptor_proto
            for position, file in enumerate(found):
                found[position] = commented.get(FileDescriptorProto.FromString(file).name, file)
            yield response

    return answer
