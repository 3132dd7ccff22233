"""Tells apart the kinds of function that users hand to a decorator."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def is_async(function: Callable[..., Any]) -> bool:
    return _is(inspect.iscoroutinefunction, function)


def require_function(function: Any, decorator: str) -> None:
    """Raises TypeError for anything that returns from a call before its work has been done."""
    if isinstance(function, staticmethod | classmethod | property):
        raise TypeError(f"put {decorator} below @{type(function).__name__}")
    if not callable(function):
        raise TypeError(f"{decorator} takes a function, not {function!r:.100}")
    if _is(inspect.isgeneratorfunction, function) or _is(inspect.isasyncgenfunction, function):
        raise TypeError(
            f"{decorator} cannot wrap a generator, whose code runs only after the call has returned"
        )


def _is(test: Callable[[Any], bool], function: Any) -> bool:
    """Applies one of `inspect`'s tests to a function, a partial or an object with `__call__`."""
    while isinstance(function, functools.partial):
        function = function.func
    return test(function) or (callable(function) and test(type(function).__call__))
