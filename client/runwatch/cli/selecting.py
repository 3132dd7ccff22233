"""The flags that choose operations."""

from typing import Annotated, Any

from runwatch.cli import inputs
from runwatch.cli.flags import option, trimmed

PANEL = "Filters (repeat one for several values)"


def filters(
    state: Annotated[
        list[str] | None, option("--state", "STATE", f"{', '.join(inputs.STATES)}.", PANEL)
    ] = None,
    kind: Annotated[
        list[str] | None, option("--kind", "KIND", "run, job or generation.", PANEL)
    ] = None,
    name: Annotated[list[str] | None, option("--name", "NAME", "The exact name.", PANEL)] = None,
    group: Annotated[
        str | None, option("--group", "GROUP", "A group's id.", PANEL, callback=trimmed)
    ] = None,
    tag: Annotated[
        list[str] | None, option("--tag", "KEY=VALUE", "All must be present.", PANEL)
    ] = None,
) -> dict[str, Any]:
    """The keywords of the client's `list` and `watch`."""
    return {
        "states": inputs.states(state or ()),
        "kinds": inputs.kinds(kind or ()),
        "names": name,
        "group": group,
        "tags": inputs.tags(tag or ()),
    }
