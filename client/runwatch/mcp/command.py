"""`runwatch mcp`. It loads the MCP SDK only when it runs."""

import asyncio
from importlib.util import find_spec
from typing import Annotated

import typer

from runwatch import AsyncClient, Error
from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.installation import has_server
from runwatch._frontend.options import Commands, option

commands = Commands("Operating")

# Agents commonly give a call a minute, and the default wait takes 50 seconds of that.
_RETRY_SECONDS = 5


@commands.command()
def mcp(
    server: Server,
    http: Annotated[
        str | None,
        option(
            "HOST:PORT", "Serve streamable HTTP at /mcp, where each caller brings its own token."
        ),
    ] = None,
    allow: Annotated[
        list[str] | None,
        option(
            "submit,approve",
            "Also offer the tools that start paid work, or the one that decides on approvals.",
        ),
    ] = None,
) -> None:
    """Let an MCP agent read and cancel work, by default on standard input and output.

    Examples:
      runwatch mcp --allow submit
      runwatch mcp --http 127.0.0.1:8000
    """
    allowed = frozenset(word.strip().lower() for word in parsers.split(allow or ()))
    if unknown := allowed - {"submit", "approve"}:
        raise typer.BadParameter(
            f"{min(unknown)!r} is neither submit nor approve; reading and cancelling are always "
            "offered, and a token can forbid cancelling",
            param_hint="--allow",
        )
    identity = (server.token, server.token_file, server.workspace, server.environment)
    if http is not None and any(identity):
        raise typer.BadParameter(
            "each caller brings its own token, so leave out --token, --token-file, --workspace "
            "and --environment",
            param_hint="--http",
        )
    if find_spec("mcp") is None:
        name, folder = ("runwatch", ".") if has_server() else ("runwatch-client", "./client")
        raise Error(
            f"MCP needs the extra {name}[mcp]; in the checkout, run pip install '{folder}[mcp]'"
        )
    from runwatch.mcp.http import serve_http
    from runwatch.mcp.server import serve_stdio

    keywords = server.keywords()
    if http is not None:
        keywords["token"] = ""
    client = AsyncClient(**keywords, retry_for=_RETRY_SECONDS)
    asyncio.run(serve_stdio(client, allowed) if http is None else serve_http(client, http, allowed))
