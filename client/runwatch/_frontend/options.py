"""The means to declare commands and their options."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints

import typer

from runwatch.shared import durations

_Function = Callable[..., Any]


@dataclass(frozen=True)
class OptionGroup:
    """Marks a command's parameter as several options, for which Typer has no means of its own.

    The parameters of `read` become the options, and the command receives what `read` returns.
    """

    read: _Function


class Commands(typer.Typer):
    """Commands that stand under one heading of `--help`, and may take option groups."""

    def __init__(self, panel: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self._panel = panel

    def command(self, name: str | None = None, **settings: Any) -> Callable[[Any], Any]:
        register = super().command(name, rich_help_panel=self._panel, **settings)

        def decorate(function: _Function) -> _Function:
            register(_with_groups_expanded(function))
            return function

        return decorate

    def default(self, function: _Function) -> None:
        """Registers the command itself. It runs before a subcommand too, and should then return."""
        self.callback(invoke_without_command=True)(_with_groups_expanded(function))

    def subcommands(self, name: str, **settings: Any) -> "Commands":
        """Adds a command that has subcommands, and returns where to register those."""
        inner = Commands(**settings)
        self.add_typer(inner, name=name, rich_help_panel=self._panel)
        return inner


def _with_groups_expanded(command: _Function) -> _Function:
    groups = {
        parameter.name: marker.read
        for parameter in _parameters(command)
        for marker in get_args(parameter.annotation)
        if isinstance(marker, OptionGroup)
    }
    members = {name: _parameters(read) for name, read in groups.items()}
    own = [parameter for parameter in _parameters(command) if parameter.name not in groups]
    parameters = own + [parameter for group in members.values() for parameter in group]

    @functools.wraps(command)
    def run(**values: Any) -> Any:
        for name, read in groups.items():
            values[name] = read(**{flag.name: values.pop(flag.name) for flag in members[name]})
        return command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameters(function: _Function) -> list[inspect.Parameter]:
    hints = get_type_hints(function, include_extras=True)
    return [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hints[name])
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def option(metavar: str, help: str, panel: str | None = None, **more: Any) -> Any:
    """Returns an option that takes a value. The parameter `max_runtime` gives `--max-runtime`."""
    return typer.Option(
        metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **more
    )


def switch(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel)


def identifier(metavar: str, help: str, panel: str | None = None) -> Any:
    """Returns an option whose value is trimmed, and must not be empty."""
    return option(metavar, help, panel, callback=trimmed)


def argument(metavar: str, help: str, **more: Any) -> Any:
    return typer.Argument(metavar=metavar, help=help, **more)


def duration(help: str, panel: str | None = None) -> Any:
    return option("DURATION", help, panel, parser=durations.seconds)


def trimmed(text: str | None) -> Any:
    """Cleans an id, which may have been pasted with spaces or read with a BOM and CRLF."""
    if text is None:
        return None
    if not (cleaned := text.lstrip("\ufeff").strip()):
        # An unset shell variable must not widen a filter to everything.
        raise typer.BadParameter("it is empty")
    return cleaned
