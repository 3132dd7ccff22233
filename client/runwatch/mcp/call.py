"""One call of a tool, and the work that it may reach. account.py narrows that to one account."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from runwatch import AsyncClient, Kind, NotFound, Operation
from runwatch._frontend import shortages
from runwatch._transport.method import Response, Unary
from runwatch.mcp.hints import READERS
from runwatch.mcp.offer import Offer
from runwatch.mcp.progress import ProgressNotifier
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import Group


class _Scoped(Protocol):
    @property
    def scope(self) -> pb.Scope: ...


_Request = TypeVar("_Request", bound=_Scoped)


@dataclass(frozen=True)
class Call:
    """Its client acts as the caller and in the scope that the call named, and sees every account.

    So a tool passes each id through `get` or `require`, and each operation through `shown`.
    """

    client: AsyncClient
    progress: ProgressNotifier
    offer: Offer

    async def rpc(self, method: Unary[_Request, Response], request: _Request) -> Response:
        request.scope.CopyFrom(self.client._caller.scope())
        return await self.client._caller.call(method, request)

    async def get(self, id: str) -> Operation:
        return await self.client.get(id)

    async def find(self, kind: Kind, id: str) -> Operation:
        found = await self.get(id)
        if found.kind != kind:
            reader = READERS.get(found.kind)
            sibling = f", which {reader} reads" if reader and not self.offer.lacks(reader) else ""
            raise NotFound(f"there is no {kind} {id}; that is the id of a {found.kind}{sibling}")
        return found

    async def require(self, *ids: str | None) -> None:
        """Refuses ids that are out of reach, before a request that does not go through `get`."""

    async def require_stoppable(self, operation: Operation) -> None:
        """Refuses if ending this work would end work that is out of reach."""

    async def all_shown(self, operations: Sequence[pb.Operation]) -> Sequence[pb.Operation]:
        """Returns the operations as the agent may see them."""
        return operations

    async def shown(self, operation: Operation) -> Operation:
        return Operation((await self.all_shown([operation._message]))[0])

    async def shortage(self, operation: Operation) -> shortages.Shortage | None:
        return await shortages.find(self.client._caller, operation._message)

    def group_name(self, id: str) -> str:
        """Returns what the agent calls the group that is stored under an id."""
        return id

    async def group_to_read(self, name: str) -> str:
        """Returns the id under which the group that the agent means is stored."""
        return name

    async def group_to_join(self, name: str) -> str:
        return name

    async def group(self, name: str, wait: int = 0) -> Group:
        return (await self.client.group(name, wait=wait)).proto

    async def cancel_group(self, name: str, reason: str) -> Group:
        return (await self.client.cancel_group(name, reason=reason)).proto
