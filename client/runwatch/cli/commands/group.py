"""`runwatch group`."""

from typing import Annotated, Any

import typer

from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, option, switch, trimmed
from runwatch.cli.options import common
from runwatch.cli.views import details

commands = Commands("Looking")

_LIMITS = "Limits to change"
_CLEARABLE = {
    "max_parallel": "max_parallel",
    "budget": "budget_usd",
    "budget_usd": "budget_usd",
    "size": "size",
    "closed": "closed",
}


@commands.command()
def group(
    server: Server,
    id: Annotated[str, argument("GROUP", "The group's id.", callback=trimmed)],
    max_parallel: Annotated[
        int | None, option("N", "How many run at once.", _LIMITS, min=0)
    ] = None,
    pause: Annotated[bool, switch("--pause", "Start no further member.", _LIMITS)] = False,
    resume: Annotated[bool, switch("--resume", "Go on, within the same limits.", _LIMITS)] = False,
    budget: Annotated[
        str | None, option("USD", "Stop its work at this cost.", _LIMITS, parser=parsers.money)
    ] = None,
    size: Annotated[
        int | None, option("N", "It is not done with fewer members.", _LIMITS, min=1)
    ] = None,
    clear: Annotated[
        list[str] | None, option("LIMIT", "Remove max-parallel, budget, size or closed.", _LIMITS)
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Show a group's operations, cost and limits, or change its limits.

    list, watch, wait, cancel, rerun and cost take --group too.

    Examples:
      runwatch group sweep-7
      runwatch group sweep-7 --max-parallel 8 --budget 50
      runwatch group sweep-7 --pause
      runwatch group sweep-7 --clear budget
    """
    if pause and resume:
        raise typer.BadParameter("give --pause or --resume, and not both")
    given: dict[str, Any] = {
        "max_parallel": max_parallel,
        "budget_usd": budget,
        "size": size,
        "paused": pause if pause or resume else None,
    }
    cleared = [_limit(word) for word in parsers.split(clear or ())]
    if any(given.get(name) is not None for name in cleared):
        problem = "it names a limit that is also set; keep one"
        raise typer.BadParameter(problem, param_hint="--clear")
    with server.connect() as rw:
        if cleared or any(value is not None for value in given.values()):
            found = rw.set_group(id, **given, clear=cleared)
        else:
            found = rw.group(id)
    details.show_group(found.proto, as_json)


def _limit(word: str) -> str:
    if name := _CLEARABLE.get(word.strip(" -").lower().replace("-", "_")):
        return name
    problem = f"{word!r} is not max-parallel, budget, size or closed"
    raise typer.BadParameter(problem, param_hint="--clear")
