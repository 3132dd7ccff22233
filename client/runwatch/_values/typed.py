"""Reads stored JSON as a program's own type, by pydantic if the type uses that, or by msgspec."""

import dataclasses
import json
import re
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from runwatch.shared.errors import InvalidField, invalid

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    # The default lets `Claim` stand without a parameter. Python itself has defaults from 3.13.
    Payload = TypeVar("Payload", default=Any)
else:
    Payload = typing.TypeVar("Payload")

Reader = Callable[[Any], Any]

_MOST_PROBLEMS, _LONGEST_PROBLEM = 5, 300
_SHORTEST_SECRET = 4
# The libraries' messages that begin like this describe the type, and never quote the value.
_ABOUT_THE_TYPE = re.compile(r"\w+ should |Expected `|Field required|Object missing ")


def reader(wanted: Any, argument: str, root: str) -> Reader:
    """Returns a function that reads JSON as `wanted`, or raises InvalidField for a part of `root`.

    An unusable type is refused here, as `argument`, before any work depends on it.
    """
    if wanted is None:
        return lambda value: value
    if not (isinstance(wanted, type) or typing.get_origin(wanted) or _aliased(wanted)):
        raise invalid(argument, "must be a type, such as a dataclass, a model or list[Model]")
    try:
        if "pydantic" in sys.modules and _uses_pydantic(wanted, set()):
            return _pydantic_reader(wanted, root)
        return _msgspec_reader(wanted, root)
    except (TypeError, NameError, RuntimeError) as error:
        raise invalid(argument, f"is a type that cannot be read from JSON: {error}") from None


def _aliased(wanted: Any) -> Any:
    """Returns what a `NewType` or a `type` statement stands for, or None for anything else."""
    return getattr(wanted, "__supertype__", None) or getattr(wanted, "__value__", None)


def _uses_pydantic(wanted: Any, seen: set[int]) -> bool:
    # Types may refer to themselves, and not all can be hashed.
    if id(wanted) in seen:
        return False
    if isinstance(wanted, type) or _aliased(wanted):
        seen.add(id(wanted))
    if hasattr(wanted, "__get_pydantic_core_schema__") or hasattr(wanted, "__pydantic_fields__"):
        return True
    if type(wanted).__module__.startswith(("pydantic", "annotated_types")):
        return True
    parts = [*typing.get_args(wanted), *filter(None, [typing.get_origin(wanted), _aliased(wanted)])]
    if isinstance(wanted, type) and (
        dataclasses.is_dataclass(wanted) or issubclass(wanted, dict | tuple)
    ):
        with suppress(NameError):
            parts += typing.get_type_hints(wanted, include_extras=True).values()
    return any(_uses_pydantic(part, seen) for part in parts)


def _pydantic_reader(wanted: Any, root: str) -> Reader:
    import pydantic

    validate = pydantic.TypeAdapter(wanted).validate_json
    if tuple(map(int, pydantic.VERSION.split(".")[:2])) >= (2, 11):
        # A field whose alias is a path or a choice is stored under its name.
        validate = partial(validate, by_name=True)

    def read(value: Any) -> Any:
        try:
            return validate(json.dumps(value))
        except pydantic.ValidationError as error:
            problems = [(root + path_of(one["loc"]), one["msg"]) for one in error.errors()]
        raise _mismatch(problems, value)

    return read


def _msgspec_reader(wanted: Any, root: str) -> Reader:
    import msgspec

    # A result's NaN or large integer is stored as text, which only the lax mode reads.
    decoder = msgspec.json.Decoder(wanted, strict=False, dec_hook=_build)

    def read(value: Any) -> Any:
        try:
            return decoder.decode(json.dumps(value))
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `")
        path = root + place.partition("$")[2].removesuffix("`")
        if missing := re.fullmatch("Object missing required field `(.+)`", problem):
            path, problem = f"{path}.{missing[1]}", "Field required"
        raise _mismatch([(path, problem)], value)

    return read


def _build(kind: type, value: Any) -> Any:
    if issubclass(kind, PurePath | complex):
        return kind(value)
    if isinstance(value, kind):
        return value
    raise TypeError(f"Expected `{kind.__name__}`, which cannot be read from JSON")


def path_of(location: tuple[int | str, ...]) -> str:
    """Writes pydantic's location of an error as in `.items[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)


def _mismatch(problems: list[tuple[str, str]], value: Any) -> InvalidField:
    """Describes the problems. Raise it outside `except`, as the libraries' errors quote values."""
    told = [
        f"{path}: {_without_values(problem, value)}"[:_LONGEST_PROBLEM]
        for path, problem in problems[:_MOST_PROBLEMS]
    ]
    if more := len(problems) - len(told):
        told.append(f"and {more} more")
    return InvalidField("; ".join(told), field=problems[0][0])


def _without_values(problem: str, value: Any) -> str:
    """A validator may quote a secret, and a failure reaches webhooks and end users' pages."""
    if not _ABOUT_THE_TYPE.match(problem):
        for text in sorted(_texts(value), key=len, reverse=True):
            if len(text) >= _SHORTEST_SECRET:
                problem = problem.replace(text, "***").replace(repr(text)[1:-1], "***")
    return problem.removeprefix("Value error, ")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)
