"""`runwatch account`."""

from itertools import chain
from typing import Annotated

import typer

from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, option, trimmed
from runwatch.cli.options import common
from runwatch.cli.views import details, ledger
from runwatch.cli.views.output import say_json_lines

commands = Commands("Money")

_LIMITS = "Limits to change"


@commands.command()
def account(
    server: Server,
    name: Annotated[
        str | None, argument("ACCOUNT", "Its name, or '*' for the default.", callback=trimmed)
    ] = None,
    max_parallel: Annotated[
        int | None, option("N", "How many run at once; 0 pauses it.", _LIMITS, min=0)
    ] = None,
    clear: Annotated[list[str] | None, option("LIMIT", "Remove max-parallel.", _LIMITS)] = None,
    as_json: common.Json = False,
) -> None:
    """List or change how much of each account's work may run at once.

    With no ACCOUNT, it lists those that have a limit or active work. For points, see credits.

    Examples:
      runwatch account
      runwatch account '*' --max-parallel 2
      runwatch account 'auth0|123' --max-parallel 10
      runwatch account 'auth0|123' --clear max-parallel
    """
    cleared = [_limit(word) for word in parsers.split(clear or ())]
    if cleared and max_parallel is not None:
        problem = "it names a limit that is also set; keep one"
        raise typer.BadParameter(problem, param_hint="--clear")
    changes = bool(cleared) or max_parallel is not None
    if changes and name is None:
        raise typer.BadParameter("name the account to change, or '*' for the default")
    with server.connect() as rw:
        if name is None:
            default = [one for one in rw.accounts("*") if one.has_own_limit]
            (say_json_lines if as_json else ledger.show_accounts)(chain(default, rw.accounts()))
            return
        if changes:
            found = rw.set_account(name, max_parallel=max_parallel, clear=cleared)
        else:
            (found,) = rw.accounts(name)
    details.show_account(found.proto, as_json)


def _limit(word: str) -> str:
    if (name := word.strip(" -").lower().replace("-", "_")) != "max_parallel":
        raise typer.BadParameter(f"{word!r} is not max-parallel", param_hint="--clear")
    return name
