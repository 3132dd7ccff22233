"""What a tool is: its listing, its arguments and the handler that answers it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar, get_type_hints

from mcp import types

from runwatch import AsyncClient, Kind, NotFound, Operation
from runwatch._frontend import shortages
from runwatch._transport.method import Response, Unary
from runwatch.mcp.arguments import Arguments
from runwatch.mcp.hints import READERS
from runwatch.mcp.progress import ProgressNotifier
from runwatch.mcp.schemas import Schema
from runwatch.mcp.values import Answer
from runwatch.v1.operation_pb2 import Scope

FREE = (
    "Reading is free, and never starts, retries or charges for anything. Cancelled work is no "
    "permission to start it again: a new try is paid for, so ask the user first."
)


class _Scoped(Protocol):
    @property
    def scope(self) -> Scope: ...


_Request = TypeVar("_Request", bound=_Scoped)


@dataclass(frozen=True)
class Call:
    """The context of one call, whose client acts as the caller and in the scope that it named."""

    client: AsyncClient
    progress: ProgressNotifier
    # These are the words of --allow.
    allowed: frozenset[str]

    async def find(self, kind: Kind, id: str) -> Operation:
        found = await self.client.get(id)
        if found.kind != kind:
            sibling = f", which {READERS[found.kind]} reads" if found.kind in READERS else ""
            raise NotFound(f"there is no {kind} {id}; that is the id of a {found.kind}{sibling}")
        return found

    async def shortage(self, operation: Operation) -> shortages.Shortage | None:
        return await shortages.find(self.client._caller, operation._message)

    async def rpc(self, method: Unary[_Request, Response], request: _Request) -> Response:
        request.scope.CopyFrom(self.client._caller.scope())
        return await self.client._caller.call(method, request)


_Handler = Callable[[Call, Any], Awaitable[Answer]]


@dataclass(frozen=True)
class Tool:
    listing: types.Tool
    takes: type[Arguments]
    handle: _Handler
    # The tool is offered only if --allow has this word.
    needs: str | None


def tool(
    title: str,
    gives: Schema,
    description: str,
    *,
    needs: Literal["submit", "approve"] | None = None,
    destructive: bool = False,
    idempotent: bool = True,
) -> Callable[[_Handler], Tool]:
    """Makes a handler a tool, whose arguments are the class of the handler's parameter `asked`.

    Each that writes is destructive, since it spends money or ends work. All that need a word of
    --allow do write.
    """
    destructive = destructive or needs is not None

    def describe(handle: _Handler) -> Tool:
        takes = get_type_hints(handle)["asked"]
        listing = types.Tool(
            name=handle.__name__,
            title=title,
            description=description,
            input_schema=takes.input_schema(),
            output_schema=gives,
            annotations=types.ToolAnnotations(
                # Hosts of the protocol of 2025-03-26 know only this place for the title.
                title=title,
                read_only_hint=not destructive,
                destructive_hint=destructive,
                idempotent_hint=idempotent,
                open_world_hint=False,
            ),
        )
        return Tool(listing, takes, handle, needs)

    return describe
