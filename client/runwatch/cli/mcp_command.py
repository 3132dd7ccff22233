"""`runwatch mcp`. It loads the MCP SDK only when it runs."""

import asyncio
from importlib.util import find_spec
from typing import Annotated

import typer

from runwatch._client import AsyncClient
from runwatch._errors import Error
from runwatch.cli import connecting, flags

commands = typer.Typer()

# Agents commonly give a call a minute, and the default wait takes 50 seconds of that.
_RETRY_SECONDS = 5


@commands.command(rich_help_panel="Operating")
@flags.with_flags(server=connecting.Server)
def mcp(
    server: connecting.Server,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Serve streamable HTTP at /mcp, where each caller brings its own token.",
        ),
    ] = None,
) -> None:
    """Offer the status tools to an MCP agent, by default on standard input and output.

    Example: runwatch mcp --http 127.0.0.1:8000
    """
    if http is not None and (server.token or server.workspace or server.environment):
        raise typer.BadParameter(
            "each caller brings its own token, so leave out --token, --workspace and --environment",
            param_hint="--http",
        )
    if find_spec("mcp") is None:
        raise Error("MCP needs the extra runwatch[mcp]; in the checkout, run pip install '.[mcp]'")
    from runwatch.mcp.http import serve_http
    from runwatch.mcp.server import serve_stdio

    client = AsyncClient(**server.options()).with_options(retry_for=_RETRY_SECONDS)
    asyncio.run(serve_stdio(client) if http is None else serve_http(client, http))
