"""Flags that several commands take, each declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import typer

from runwatch.cli import durations

_Command = Callable[..., Any]


def with_flags(**groups: _Command) -> Callable[[_Command], _Command]:
    """`@with_flags(name=group)` gives a command the flags that are `group`'s parameters, and
    passes it what `group` makes of them as `name`. Typer has no such thing of its own."""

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
    """Ids are pasted with spaces around them, and read from files with a BOM and CRLF."""
    if text is None:
        return None
    if not (cleaned := text.lstrip("\ufeff").strip()):
        # An unset shell variable must not widen a filter to everything.
        raise typer.BadParameter("it is empty")
    return cleaned


Id = Annotated[str, typer.Argument(metavar="ID", help="The operation's id.", callback=trimmed)]
Json = Annotated[bool, typer.Option("--json", help="Print proto3 JSON.")]
JsonLines = Annotated[bool, typer.Option("--json", help="Print proto3 JSON, one object a line.")]
Reason = Annotated[str, option("--reason", "TEXT", "Why; it is kept with the operation.")]
OnBehalfOf = Annotated[str, option("--on-behalf-of", "WHO", "The person for whom you act.")]
Timeout = Annotated[
    float | None, duration("--timeout", "Give up, with exit code 124, after 90, 90s or 1h30m.")
]
