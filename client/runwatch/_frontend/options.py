"""The means to declare a command's options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import typer

from runwatch._frontend import durations

_Command = Callable[..., Any]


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
