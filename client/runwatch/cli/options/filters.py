"""The options that select operations."""

from typing import Annotated, Any

from runwatch._frontend import parsers
from runwatch._frontend.options import OptionGroup, identifier, option, switch
from runwatch.shared.enums import STATES

PANEL = "Filters (repeat one for several values)"


def filter_options(
    state: Annotated[list[str] | None, option("STATE", f"{', '.join(STATES)}.", PANEL)] = None,
    kind: Annotated[list[str] | None, option("KIND", "run, job or generation.", PANEL)] = None,
    name: Annotated[list[str] | None, option("NAME", "The exact name.", PANEL)] = None,
    group: Annotated[str | None, identifier("GROUP", "A group's id.", PANEL)] = None,
    tag: Annotated[list[str] | None, option("KEY=VALUE", "All must be present.", PANEL)] = None,
    account: Annotated[str | None, identifier("ACCOUNT", "A customer.", PANEL)] = None,
    parent: Annotated[str | None, identifier("ID", "Its children.", PANEL)] = None,
    root: Annotated[
        str | None, identifier("ID", "This top of a tree, and all below.", PANEL)
    ] = None,
    roots_only: Annotated[bool, switch("--roots-only", "Only work with no parent.", PANEL)] = False,
) -> dict[str, Any]:
    """Returns the keywords of the client's `list` and `watch`."""
    return {
        "states": parsers.states(state) if state else None,
        "kinds": parsers.kinds(kind) if kind else None,
        "names": name or None,
        "group": group,
        "tags": parsers.tags(tag) if tag else None,
        "account": account,
        "parent": parent,
        "root": root,
        "roots_only": roots_only,
    }


Filters = Annotated[dict[str, Any], OptionGroup(filter_options)]
