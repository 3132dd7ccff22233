"""Names the argument at fault, where protobuf says only "bad argument type".

Arguments are compared with their annotations only after a call has failed, which keeps good calls
fast.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

from runwatch._values.scalars import require_unicode, wrong_type
from runwatch.shared.errors import too_much

F = TypeVar("F", bound=Callable[..., Any])

# An unsuitable argument shows as one of these, somewhere below the call.
_SYMPTOMS = (TypeError, ValueError, AttributeError)


class DecoratorError(TypeError):
    """A decorator is misapplied. Its message says how, so no argument is blamed in its place."""


class ExplainsArguments:
    """A base class that applies `explained` to the public methods of its subclasses."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, explained(member))


def explained(function: F) -> F:
    """Makes a function raise InvalidField or LimitExceeded for an argument that does not suit."""

    def plain(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except DecoratorError:
            raise
        except _SYMPTOMS:
            _blame(function, args, options)
            raise

    async def awaiting(*args: Any, **options: Any) -> Any:
        try:
            return await function(*args, **options)
        except _SYMPTOMS:
            _blame(function, args, options)
            raise

    wrapper = awaiting if inspect.iscoroutinefunction(function) else plain
    return cast(F, functools.wraps(function)(wrapper))


def _blame(function: Callable[..., Any], args: tuple[Any, ...], options: Mapping[str, Any]) -> None:
    """Raises InvalidField or LimitExceeded if an argument does not suit its parameter."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **options).arguments
    except TypeError:
        return
    given = [
        (name, value, _classes(parameter.annotation))
        for name, parameter in signature.parameters.items()
        if name in bound and parameter.kind != parameter.VAR_KEYWORD
        for value in (bound[name] if parameter.kind == parameter.VAR_POSITIONAL else [bound[name]])
        # Protobuf takes None as a field that was left out.
        if value is not None or parameter.default is parameter.empty
    ]
    for name, value, classes in given:
        if not isinstance(value, (*classes, int) if float in classes else classes):
            wanted = " or ".join(kind.__name__ for kind in classes if kind is not NoneType)
            raise wrong_type(name, value, wanted) from None
    for name, value, classes in given:
        if str in classes and isinstance(value, str):
            require_unicode(value, name)
        elif set(classes) <= {int, NoneType}:
            # A bool is an int to Python, but not to protobuf.
            if isinstance(value, bool):
                raise wrong_type(name, value, "int") from None
            if not -(2**31) <= (value or 0) < 2**31:
                raise too_much(name, "is out of range") from None


def _classes(annotation: Any) -> tuple[type, ...]:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return tuple(kind for member in get_args(annotation) for kind in _classes(member))
    # `list[int]` suits a parameter that takes a type, but is no instance of `type`.
    unchecked = origin in (Any, type, inspect.Parameter.empty) or getattr(
        origin, "_is_protocol", False
    )
    return (origin,) if isinstance(origin, type) and not unchecked else (object,)
