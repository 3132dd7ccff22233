"""`runwatch price`."""

from typing import Annotated

import typer

from runwatch import NotFound
from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, switch, trimmed
from runwatch.cli.options import common
from runwatch.cli.views import details, ledger
from runwatch.cli.views.output import say_json_lines
from runwatch.v1.credit_service_pb2 import Price

commands = Commands("Money")


@commands.command()
def price(
    server: Server,
    name: Annotated[
        str | None, argument("NAME", "The model: its tasks' name.", callback=trimmed)
    ] = None,
    points: Annotated[
        str | None, argument("POINTS", "The new price of one image.", parser=parsers.points)
    ] = None,
    remove: Annotated[bool, switch("--remove", "Let callers choose the price again.")] = False,
    as_json: common.Json = False,
) -> None:
    """List or change what generation tasks are charged.

    A task that states another price is refused. Tasks that exist keep theirs.

    Examples:
      runwatch price
      runwatch price flux 2.5
      runwatch price flux --remove
    """
    if remove and (name is None or points is not None):
        raise typer.BadParameter("it takes a NAME, and no POINTS", param_hint="--remove")
    with server.connect() as rw:
        if name is None:
            (say_json_lines if as_json else ledger.show_prices)(rw.prices())
            return
        if points is not None:
            found = rw.set_price(name, points_per_image=points).proto
        else:
            found = next((one.proto for one in rw.prices() if one.name == name), Price(name=name))
        if remove:
            if not found.points_per_image:
                raise NotFound(f"{name!r} has no price to remove; `runwatch price` lists them")
            found = rw.set_price(name, clear="points_per_image").proto
    details.show_price(found, as_json)
