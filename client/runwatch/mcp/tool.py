"""What a tool is: its listing, its arguments and the handler that answers it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from mcp import types

from runwatch.mcp.arguments import Arguments
from runwatch.mcp.call import Call
from runwatch.mcp.offer import Offer
from runwatch.mcp.schemas import Schema
from runwatch.mcp.values import Answer

FREE = "Reading is free and starts nothing."
NO_RETRY = "A cancel does not permit a paid retry: ask the user first."

_Handler = Callable[[Call, Any], Awaitable[Answer]]


@dataclass(frozen=True)
class Tool:
    # This is the listing with everything offered.
    listing: types.Tool
    takes: type[Arguments]
    handle: _Handler

    def listed(self, offer: Offer) -> types.Tool:
        schema = self.takes.input_schema(offer.withheld_arguments(self.listing.name))
        description = offer.advice(self.listing.description)
        return self.listing.model_copy(update={"description": description, "input_schema": schema})


def tool(
    title: str,
    gives: Schema,
    description: str,
    *,
    destructive: bool = False,
    idempotent: bool = True,
) -> Callable[[_Handler], Tool]:
    """Makes a handler a tool, whose arguments are the class of the handler's parameter `asked`.

    Each that writes is destructive, since it spends money or ends work. A sentence of the
    description that names another tool is left out where that is not offered.
    """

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
        return Tool(listing, takes, handle)

    return describe
