"""Single options and arguments that several commands take, each declared once."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import typer

from runwatch.cli import durations

_Command = Callable[..., Any]

_SCREENFUL = 50


def option_groups(**groups: _Command) -> Callable[[_Command], _Command]:
    """Adds groups of options to a command, for which Typer has no means of its own.

    With `@option_groups(name=group)`, the parameters of `group` become options, and the command
    receives what `group` makes of their values as its argument `name`.
    """

    def decorate(command: _Command) -> _Command:
        members = {name: _parameters(group) for name, group in groups.items()}
        own = [parameter for parameter in _parameters(command) if parameter.name not in groups]
        parameters = own + [parameter for group in members.values() for parameter in group]

        @functools.wraps(command)
        def run(**values: Any) -> Any:
            for name, group in groups.items():
                values[name] = group(**{flag.name: values.pop(flag.name) for flag in members[name]})
            return command(**values)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameters(function: _Command) -> list[inspect.Parameter]:
    hints = get_type_hints(function, include_extras=True)
    return [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hints[name])
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def option(name: str, metavar: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(
        name, metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **more
    )


def duration(name: str, help: str, panel: str | None = None) -> Any:
    return option(name, "DURATION", help, panel, parser=durations.seconds)


def trimmed(text: str | None) -> Any:
    """Cleans an id, which may have been pasted with spaces or read with a BOM and CRLF."""
    if text is None:
        return None
    if not (cleaned := text.lstrip("\ufeff").strip()):
        # An unset shell variable must not widen a filter to everything.
        raise typer.BadParameter("it is empty")
    return cleaned


def split_ids(typed: list[str] | None) -> list[str] | None:
    """Returns the distinct ids. No id has a space or a comma, so one argument may hold a list."""
    lists = [re.findall(r"[^\s,\ufeff]+", text) for text in typed or ()]
    if not all(lists):
        raise typer.BadParameter("it is empty", param_hint="ID")
    return list(dict.fromkeys(id for ids in lists for id in ids)) or None


def screenful(limit: int | None, *, for_people: bool) -> int | None:
    """Returns how many rows to show if a terminal would otherwise get all of a list."""
    return _SCREENFUL if limit is None and for_people and sys.stdout.isatty() else None


def require_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, and not both")


Ids = Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Operations' ids.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The operation's id.", callback=trimmed)]
Json = Annotated[bool, typer.Option("--json", help="Print proto3 JSON.")]
JsonLines = Annotated[bool, typer.Option("--json", help="Print proto3 JSON, one object a line.")]
Limit = Annotated[
    int | None,
    option("--limit", "N", f"Default: {_SCREENFUL} on a terminal, otherwise all.", min=1),
]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")]
RequestId = Annotated[
    str | None,
    option("--request-id", "ID", "A payment's or ticket's id: it counts once.", callback=trimmed),
]
Reason = Annotated[str, option("--reason", "TEXT", "Why; it is kept with the operation.")]
OnBehalfOf = Annotated[str, option("--on-behalf-of", "WHO", "The person for whom you act.")]
Timeout = Annotated[
    float | None, duration("--timeout", "Give up, with exit code 124, after 90, 90s or 1h30m.")
]
