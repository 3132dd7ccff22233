"""The tools as an MCP server, and that server on standard input and output."""

import json
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from runwatch._client import AsyncClient
from runwatch._errors import CallError
from runwatch.mcp import refusals
from runwatch.mcp.progress import Progress
from runwatch.mcp.tools import TOOLS

Context = ServerRequestContext[Any]
_ClientFor = Callable[[Context], AbstractAsyncContextManager[AsyncClient]]


def build(client_for: _ClientFor) -> Server[Any]:
    """The SDK's low-level server, because its other one derives schemas and rewords errors."""

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.listing for tool in TOOLS.values()])

    async def call_tool(
        context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if not (tool := TOOLS.get(call.name)):
            message = f"there is no tool {call.name!r:.100}; use one of {', '.join(TOOLS)}"
            raise MCPError(types.INVALID_PARAMS, message)
        progress = Progress(context.session.report_progress)
        try:
            asked = tool.takes.read(call.arguments or {})
            async with client_for(context) as client:
                answer = await tool.handle(client, asked, progress)
        except CallError as error:
            text = refusals.explain(error, tool.takes.model_fields)
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        # Not every host shows its model the structured content.
        as_text = types.TextContent(text=json.dumps(answer, ensure_ascii=False))
        return types.CallToolResult(content=[as_text], structured_content=answer)

    return Server(
        "runwatch", version=version("runwatch"), on_list_tools=list_tools, on_call_tool=call_tool
    )


async def serve_stdio(client: AsyncClient) -> None:
    # The SDK reads in a thread that cannot be interrupted, so Ctrl-C would hang until a newline.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server = build(lambda _: nullcontext(client))
    async with client, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
