"""The operator's commands, which join `runwatch` through an entry point.

Every start of the command line imports this package, so the rest of the server is imported only
inside the commands.
"""

import typer

from runwatch_server.cli import databases, keys, serve, tokens

commands = typer.Typer()
commands.command(rich_help_panel="Operating")(serve.serve)
commands.add_typer(tokens.token, name="token", rich_help_panel="Operating")
commands.add_typer(databases.database, name="db", rich_help_panel="Operating")
commands.add_typer(keys.receipts, name="receipts", rich_help_panel="Operating")
commands.add_typer(keys.tickets, name="tickets", rich_help_panel="Operating")
