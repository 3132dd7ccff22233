"""The public Python names and the command line, as facts that can be compared.

`python -m tests.compat.surface` adds today's to those that must keep holding.
"""

import inspect
from pathlib import Path

import typer

import pytest_runwatch
import runwatch
import runwatch.testing
from runwatch._models.fields import Model
from runwatch.cli import app

RELEASED = Path(__file__).with_name("surface.txt")


def _parameters(name, function):
    """An argument may gain a default, but none may be lost, moved, or become required."""
    kind = "async def" if inspect.iscoroutinefunction(function) else "def"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{kind} {name}, requires ({', '.join(required)})"
    for position, parameter in enumerate(parameters):
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {position}"
        yield f"{name}({parameter.replace(annotation=parameter.empty)}{place})"


def _members(name, kind):
    for base in kind.__mro__[1:]:
        if base.__name__ in runwatch.__all__ or base is TimeoutError:
            yield f"class {name} is a {base.__name__}"
    ours = [base for base in kind.__mro__ if base.__module__.startswith("runwatch.")]
    if issubclass(kind, runwatch.CallError):
        yield f"{name} is {kind.code.name}, {kind.reason}"
        ours = [] if kind is not runwatch.CallError else ours
    for member in {member for base in ours for member in vars(base)}:
        if not member.startswith("_") or member in ("__call__", "__enter__", "__aenter__"):
            found = getattr(kind, member)
            if inspect.isfunction(found):
                yield from _parameters(f"{name}.{member}", found)
            else:
                yield f"{name}.{member}"


def _python():
    for module in (runwatch, runwatch.testing):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            if inspect.isclass(kind := getattr(module, name)):
                yield from _members(name, kind)
    # Callers read a model's attributes even if someone forgets to export its class.
    for kind in Model.__subclasses__():
        yield from _members(kind.__name__, kind)
    yield from (f"fixture {name}" for name in dir(pytest_runwatch) if name.startswith("runwatch_"))
    for made in (runwatch.Client, runwatch.AsyncClient, runwatch.Policy):
        yield from _parameters(made.__name__, made.__init__)


def _command_line(name, command):
    required = [parameter.name for parameter in command.params if parameter.required]
    yield f"$ {name}, requires ({', '.join(required)})"
    for parameter in command.params:
        for spelling in parameter.opts + parameter.secondary_opts:
            yield f"$ {name} {spelling}"
        if parameter.envvar:
            yield f"$ {name} reads {parameter.envvar}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command_line(f"{name} {word}", inner)


def today():
    return {*_python(), *_command_line("runwatch", typer.main.get_command(app))}


def released():
    return set(RELEASED.read_text().splitlines()) if RELEASED.exists() else set()


if __name__ == "__main__":
    RELEASED.write_text("".join(f"{fact}\n" for fact in sorted(released() | today())))
