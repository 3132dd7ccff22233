"""The Python names and the command line, as facts that can be compared.

A fact is promised only if the manual shows the names that it is about.
`python -m tests.compat.surface` adds today's promises to those that must keep holding.
"""

import inspect
import re
from pathlib import Path

import typer

import pytest_runwatch
import runwatch
import runwatch.testing
from runwatch._models.fields import Model
from runwatch.cli import app

RELEASED = Path(__file__).with_name("surface.txt")
_ROOT = Path(__file__).parents[2]
# An example uses these methods without naming them.
_SPECIAL = ("__call__", "__enter__", "__aenter__")

# Each generator below yields a fact, followed by the names that it is about.


def _parameters(name, function):
    """An argument may gain a default, but none may be lost, moved, or become required."""
    kind = "async def" if inspect.iscoroutinefunction(function) else "def"
    called = name.rpartition(".")[2]
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{kind} {name}, requires ({', '.join(required)})", called
    for position, parameter in enumerate(parameters):
        bare = parameter.replace(annotation=parameter.empty)
        if parameter.kind is parameter.KEYWORD_ONLY:
            yield f"{name}({bare})", called, parameter.name
        else:
            # An example can pass this one without naming it.
            yield f"{name}({bare} at {position})", called


def _members(name, kind):
    for base in kind.__mro__[1:]:
        if base.__name__ in runwatch.__all__ or base is TimeoutError:
            yield f"class {name} is a {base.__name__}", name, base.__name__
    ours = [base for base in kind.__mro__ if base.__module__.startswith("runwatch.")]
    if issubclass(kind, runwatch.CallError):
        yield f"{name} is {kind.code.name}, {kind.reason}", name
        ours = [] if kind is not runwatch.CallError else ours
    for member in {member for base in ours for member in vars(base)}:
        if not member.startswith("_") or member in _SPECIAL:
            found = getattr(kind, member)
            if inspect.isfunction(found):
                yield from _parameters(f"{name}.{member}", found)
            else:
                yield f"{name}.{member}", member


def _python():
    for module in (runwatch, runwatch.testing):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", name
            if inspect.isclass(kind := getattr(module, name)):
                yield from _members(name, kind)
    # Callers read a model's attributes even if someone forgets to export its class.
    for kind in Model.__subclasses__():
        yield from _members(kind.__name__, kind)
    for name in dir(pytest_runwatch):
        if name.startswith("runwatch_"):
            yield f"fixture {name}", name
    for made in (runwatch.Client, runwatch.AsyncClient, runwatch.Policy):
        yield from _parameters(made.__name__, made.__init__)


def _command_line(name, command):
    words = name.split()
    required = [parameter.name for parameter in command.params if parameter.required]
    yield f"$ {name}, requires ({', '.join(required)})", *words
    for parameter in command.params:
        # No one types the name of a positional argument.
        if parameter.param_type_name == "option":
            for spelling in parameter.opts + parameter.secondary_opts:
                yield f"$ {name} {spelling}", *words, spelling
        if parameter.envvar:
            yield f"$ {name} reads {parameter.envvar}", *words, parameter.envvar
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command_line(f"{name} {word}", inner)


def _facts():
    return [*_python(), *_command_line("runwatch", typer.main.get_command(app))]


def _names_in_manual(root):
    """Returns the names and flags in the manual's code: inline, in blocks and in its examples."""
    code = [example.read_text() for example in root.glob("docs/examples/*.py")]
    for page in (root / "README.md", *root.glob("docs/*.md")):
        code += re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.DOTALL)
    text = "\n".join(code)
    # The manual promises a class for each model and each error's reason, without listing them.
    models = [kind.__name__ for kind in Model.__subclasses__()]
    errors = [reason.title().replace("_", "") for reason in re.findall(r"\b[A-Z_]+\b", text)]
    return {*re.findall(r"\w+", text), *re.findall(r"[\w-]+", text), *models, *errors}


def today():
    return {fact for fact, *_ in _facts()}


def promised(root=_ROOT):
    shown = _names_in_manual(root).union(_SPECIAL)
    return {fact for fact, *names in _facts() if shown.issuperset(names)}


def released():
    return set(RELEASED.read_text().splitlines()) if RELEASED.exists() else set()


if __name__ == "__main__":
    RELEASED.write_text("".join(f"{fact}\n" for fact in sorted(released() | promised())))
