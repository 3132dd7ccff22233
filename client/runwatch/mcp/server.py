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
from runwatch.mcp.progress import ProgressNotifier
from runwatch.mcp.tool import Call
from runwatch.mcp.tools import TOOLS, offered
from runwatch.shared.version import VERSION

Context = ServerRequestContext[Any]
_ClientFor = Callable[[Context], AbstractAsyncContextManager[AsyncClient]]


def build(client_for: _ClientFor, allowed: frozenset[str]) -> Server[Any]:
    """Builds the SDK's low-level server, since its other one derives schemas and rewords errors."""
    tools = offered(allowed)

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.listing for tool in tools.values()])

    async def call_tool(
        context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if not (tool := tools.get(call.name)):
            message = f"there is no tool {call.name!r:.100}; use one of {', '.join(tools)}"
            if withheld := TOOLS.get(call.name):
                message += f", or ask the user to run `runwatch mcp --allow {withheld.needs}`"
            raise MCPError(types.INVALID_PARAMS, message)
        progress = ProgressNotifier(context.session.report_progress)
        try:
            asked = tool.takes.read(call.arguments or {})
            async with client_for(context) as client:
                there = client.with_options(**asked.scope())
                answer = await tool.handle(Call(there, progress, allowed), asked)
        except CallError as error:
            text = refusals.explain(error, tool.takes.model_fields)
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        # Not every host shows its model the structured content.
        as_text = types.TextContent(text=pages.to_text(answer))
        return types.CallToolResult(content=[as_text], structured_content=answer)

    return Server("runwatch", version=VERSION, on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(client: AsyncClient, allowed: frozenset[str]) -> None:
    # The SDK reads in a thread that cannot be interrupted, so Ctrl-C would hang until a newline.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server = build(lambda _: nullcontext(client), allowed)
    async with client, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
