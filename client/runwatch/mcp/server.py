"""The tools as an MCP server, and that server on standard input and output."""

import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from runwatch import AsyncClient, CallError
from runwatch.mcp import pages, refusals
from runwatch.mcp.account import AccountCall
from runwatch.mcp.call import Call
from runwatch.mcp.offer import Offer
from runwatch.mcp.progress import ProgressNotifier
from runwatch.mcp.tools import TOOLS
from runwatch.shared.version import VERSION

Context = ServerRequestContext[Any]
_ClientFor = Callable[[Context], AbstractAsyncContextManager[AsyncClient]]


def build(client_for: _ClientFor, offer: Offer) -> Server[Any]:
    """Builds the SDK's low-level server, since its other one derives schemas and rewords errors."""
    tools = {name: tool for name, tool in TOOLS.items() if not offer.lacks(name)}
    listings = [tool.listed(offer) for tool in tools.values()]

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listings)

    async def call_tool(
        context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if not (tool := tools.get(call.name)):
            message = f"there is no tool {call.name!r:.100}; use one of {', '.join(tools)}"
            if options := offer.lacks(call.name):
                message += f", or ask the user to run `runwatch mcp {' '.join(options)}`"
            raise MCPError(types.INVALID_PARAMS, message)
        progress = ProgressNotifier(context.session.report_progress)
        try:
            asked = tool.takes.read(call.arguments or {}, offer.withheld_arguments(call.name))
            async with client_for(context) as client:
                if offer.account is None:
                    reach = Call(client.with_options(**asked.scope()), progress, offer)
                else:
                    reach = AccountCall(client, progress, offer, offer.account)
                answer = await tool.handle(reach, asked)
        except CallError as error:
            text = refusals.explain(error, tool.takes.model_fields)
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        # Not every host shows its model the structured content.
        as_text = types.TextContent(text=pages.to_text(answer))
        return types.CallToolResult(content=[as_text], structured_content=answer)

    return Server("runwatch", version=VERSION, on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(client: AsyncClient, offer: Offer) -> None:
    # The SDK reads in a thread that cannot be interrupted, so Ctrl-C would hang until a newline.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server = build(lambda _: nullcontext(client), offer)
    async with client, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
