"""Names the argument at fault, where protobuf says only "bad argument type".

Arguments are held against their annotations after a call has failed, so a good call pays nothing.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from runwatch._errors import LimitExceeded
from runwatch._values import require_unicode, wrong_type

P = ParamSpec("P")
R = TypeVar("R")

# How an unsuitable argument shows, somewhere below the call.
SYMPTOMS = (TypeError, ValueError, AttributeError)


def explained(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def explaining(*args: P.args, **options: P.kwargs) -> R:
        try:
            return function(*args, **options)
        except SYMPTOMS:
            blame(function, args, options)
            raise

    return explaining


def blame(function: Callable[..., Any], args: tuple[Any, ...], options: Mapping[str, Any]) -> None:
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
        # To protobuf, None is a field left out.
        if value is not None or parameter.default is parameter.empty
    ]
    for name, value, classes in given:
        if not isinstance(value, (*classes, int) if float in classes else classes):
            wanted = " or ".join(kind.__name__ for kind in classes if kind is not NoneType)
            raise wrong_type(name, value, wanted) from None
    for name, value, classes in given:
        if str in classes and isinstance(value, str):
            require_unicode(value, name)
        elif set(classes) <= {int, NoneType} and not -(2**31) <= (value or 0) < 2**31:
            raise LimitExceeded(f"{name} is out of range", field=name) from None


def _classes(annotation: Any) -> tuple[type, ...]:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return tuple(kind for member in get_args(annotation) for kind in _classes(member))
    unchecked = origin in (Any, inspect.Parameter.empty) or getattr(origin, "_is_protocol", False)
    return (origin,) if isinstance(origin, type) and not unchecked else (object,)
