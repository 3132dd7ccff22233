"""`runwatch mcp`. It loads the MCP SDK only when it runs."""

import asyncio
from importlib.util import find_spec
from typing import Annotated

import typer

from runwatch import AsyncClient, Error
from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.installation import has_server
from runwatch._frontend.options import Commands, identifier, option
from runwatch.mcp.offer import ALLOWANCES, SETS, Offer

commands = Commands("Operating")

# Agents commonly give a call a minute, and the default wait takes 50 seconds of that.
_RETRY_SECONDS = 5
_LONGEST_ACCOUNT = 256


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
    tools: Annotated[
        list[str] | None,
        option("jobs,runs,images", "Offer only these sets of tools. Default: all."),
    ] = None,
    account: Annotated[
        str | None, identifier("ACCOUNT", "See, start and cancel only this customer's work.")
    ] = None,
) -> None:
    """Let an MCP agent read and cancel work, by default on standard input and output.

    Examples:
      runwatch mcp --allow submit
      runwatch mcp --allow submit --tools images --account 'auth0|123'
      runwatch mcp --http 127.0.0.1:8000
    """
    offer = _offer(allow, tools, account)
    if account and http is None and server.many_scopes:
        raise typer.BadParameter(
            "an account belongs to one workspace and environment, so neither may be *",
            param_hint="--account",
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
    asyncio.run(serve_stdio(client, offer) if http is None else serve_http(client, http, offer))


def _offer(allow: list[str] | None, tools: list[str] | None, account: str | None) -> Offer:
    allowed, sets = _words(allow or []), _words(tools or list(SETS))
    if unknown := allowed - ALLOWANCES.keys():
        raise typer.BadParameter(
            f"{min(unknown)!r} is neither submit nor approve; reading and cancelling are always "
            "offered, and a token can forbid cancelling",
            param_hint="--allow",
        )
    if unknown := sets - SETS.keys():
        problem = f"{min(unknown)!r} is no set of tools" if min(unknown) else "a name is empty"
        raise typer.BadParameter(f"{problem}; use {', '.join(SETS)}", param_hint="--tools")
    if "approve" in allowed and "runs" not in sets:
        raise typer.BadParameter(
            "only runs have approvals, so add runs to --tools", param_hint="--allow approve"
        )
    if account == "*":
        raise typer.BadParameter(
            "* is no wildcard here; name one customer, or leave out --account to serve them all",
            param_hint="--account",
        )
    if account and (len(account) > _LONGEST_ACCOUNT or not account.isprintable()):
        raise typer.BadParameter(
            f"it must be at most {_LONGEST_ACCOUNT} printable characters", param_hint="--account"
        )
    return Offer(allowed, sets, account)


def _words(given: list[str]) -> frozenset[str]:
    return frozenset(word.strip().lower() for word in parsers.split(given))
