"""Stand-ins for the operator's commands, for when only `runwatch-client` is installed."""

import typer

from runwatch._frontend.installation import require_server
from runwatch._frontend.options import Commands

commands = Commands("Operating")

NAMES = ("serve", "token", "db", "receipts", "tickets")


def _refuse(context: typer.Context) -> None:
    """Needs the whole `runwatch` distribution."""
    require_server(f"`{context.command_path}`")


for _name in NAMES:
    commands.command(
        _name,
        add_help_option=False,
        context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    )(_refuse)
